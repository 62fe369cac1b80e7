//! Visiting the elements of several layouts of one shape together, with the fewest axes.

use std::array;

use core_types::Layout;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis<const SIDES: usize> {
    pub(crate) size: usize,
    pub(crate) strides: [isize; SIDES],
}

impl<const SIDES: usize> Axis<SIDES> {
    pub(crate) const SINGLE: Self = Self { size: 1, strides: [0; SIDES] };

    #[inline]
    pub(crate) fn advance(&self, from: [isize; SIDES], steps: usize) -> [isize; SIDES] {
        array::from_fn(|side| from[side] + self.strides[side] * steps as isize)
    }

    /// The axis whose steps are `length` of this one's. The last may be cut short.
    pub(crate) fn in_pieces(&self, length: usize) -> Self {
        let size = self.size.div_ceil(length);
        Self { size, strides: if size > 1 { self.advance([0; SIDES], length) } else { [0; SIDES] } }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Walk<const SIDES: usize> {
    /// At least one, innermost first.
    pub(crate) axes: SmallVec<[Axis<SIDES>; 5]>,
    /// The positions of the first element.
    pub(crate) start: [isize; SIDES],
}

impl<const SIDES: usize> Walk<SIDES> {
    /// Goes through side 0 in the order of its memory. No size is zero.
    pub(crate) fn new(
        axes: impl IntoIterator<Item = Axis<SIDES>>,
        mut start: [isize; SIDES],
    ) -> Self {
        let mut axes: SmallVec<[_; 5]> = axes.into_iter().filter(|axis| axis.size > 1).collect();
        for axis in axes.iter_mut().filter(|axis| axis.strides[0] < 0) {
            // Walking all sides backwards pairs the same elements.
            start = axis.advance(start, axis.size - 1);
            axis.strides = axis.strides.map(|stride| -stride);
        }
        // An axis that repeats is in no hurry.
        axes.sort_by_key(|axis| (axis.strides[0] == 0, axis.strides[0]));
        axes.dedup_by(|outer, inner| {
            let continues = outer.strides == inner.advance([0; SIDES], inner.size);
            if continues {
                inner.size *= outer.size;
            }
            continues
        });
        if axes.is_empty() {
            axes.push(Axis::SINGLE);
        }
        Self { axes, start }
    }

    /// Over the shape of the first layout, to which the others broadcast. `None` stands still.
    pub(crate) fn over(layouts: [Option<&Layout>; SIDES]) -> Self {
        let shape = layouts[0].map_or(&[][..], Layout::shape);
        let axes = shape.iter().rev().enumerate().map(|(from_end, &size)| Axis {
            size,
            strides: layouts
                .map(|layout| layout.map_or(0, |layout| broadcast_stride(layout, from_end))),
        });
        Self::new(axes, layouts.map(|layout| layout.map_or(0, |layout| layout.offset() as isize)))
    }

    pub(crate) fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// The positions of element `number`.
    #[inline]
    pub(crate) fn position(&self, mut number: usize) -> [isize; SIDES] {
        self.axes.iter().fold(self.start, |at, axis| {
            let (rest, steps) = if number < axis.size {
                (0, number)
            } else {
                (number / axis.size, number % axis.size)
            };
            number = rest;
            axis.advance(at, steps)
        })
    }

    /// The same walk from tile to tile, each of `size` along the first axes.
    pub(crate) fn in_tiles(&self, size: &[usize]) -> Self {
        let mut tiles = self.clone();
        tiles.axes.iter_mut().zip(size).for_each(|(axis, &length)| *axis = axis.in_pieces(length));
        tiles
    }

    /// The outer axis along which `side` is densest, if it is denser there than along the first.
    pub(crate) fn denser_axis(&self, side: usize) -> Option<usize> {
        let spacing = |at: usize| self.axes[at].strides[side].unsigned_abs();
        let moving = (1..self.axes.len()).filter(|&at| spacing(at) != 0);
        moving.min_by_key(|&at| spacing(at)).filter(|&at| spacing(at) < spacing(0))
    }
}

/// The stride of the axis that has `from_end` after it; 0 if the layout repeats along it.
pub(crate) fn broadcast_stride(layout: &Layout, from_end: usize) -> isize {
    let axis = layout.rank().checked_sub(from_end + 1).filter(|&axis| layout.shape()[axis] > 1);
    axis.map_or(0, |axis| layout.strides()[axis])
}

#[cfg(test)]
mod tests {
    use core_types::DimOrder;

    use super::*;

    #[test]
    fn a_change_to_channels_last_is_a_batch_of_transposes() {
        let shape = [8, 3, 20, 30];
        let to = Layout::with_dim_order(&shape, &DimOrder::channels_last(4).unwrap()).unwrap();
        let walk = Walk::over([Some(&to), Some(&Layout::contiguous(&shape).unwrap())]);
        let axes: Vec<_> = walk.axes.iter().map(|axis| (axis.size, axis.strides)).collect();
        assert_eq!(axes, [(3, [1, 600]), (600, [3, 1]), (8, [1800, 1800])]);
    }

    #[test]
    fn a_broadcast_operand_stands_still_along_the_axes_that_it_lacks() {
        let [images, bias] =
            [&[2, 3, 4, 5][..], &[3, 1, 1]].map(|shape| Layout::contiguous(shape).unwrap());
        let walk = Walk::over([Some(&images), Some(&bias), None]);
        let axes: Vec<_> = walk.axes.iter().map(|axis| (axis.size, axis.strides)).collect();
        assert_eq!(axes, [(20, [1, 0, 0]), (3, [20, 1, 0]), (2, [60, 0, 0])]);
        assert_eq!(walk.position(101), [101, 2, 0]);
    }
}
