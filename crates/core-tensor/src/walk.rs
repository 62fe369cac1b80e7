//! Iterating over several strided operands of one shape together, with their axes sorted and
//! merged.

use std::ops::Range;
use std::{array, iter};

use core_types::Layout;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis<const OPERANDS: usize> {
    pub(crate) size: usize,
    pub(crate) strides: [isize; OPERANDS],
}

impl<const OPERANDS: usize> Axis<OPERANDS> {
    pub(crate) const SINGLE: Self = Self { size: 1, strides: [0; OPERANDS] };

    #[inline]
    pub(crate) fn advance(&self, from: [isize; OPERANDS], steps: usize) -> [isize; OPERANDS] {
        array::from_fn(|operand| from[operand] + self.strides[operand] * steps as isize)
    }

    /// A key that sorts axes by their stride in operand 0. Broadcast axes, and then those of size 1,
    /// come last.
    pub(crate) fn spacing(&self) -> (bool, bool, isize) {
        (self.size == 1, self.strides[0] == 0, self.strides[0])
    }

    /// The axis that steps over chunks of `length` along this one. The last chunk may be shorter.
    pub(crate) fn in_chunks(&self, length: usize) -> Self {
        let size = self.size.div_ceil(length);
        Self {
            size,
            strides: if size > 1 { self.advance([0; OPERANDS], length) } else { [0; OPERANDS] },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Walk<const OPERANDS: usize> {
    /// At least one, innermost first.
    pub(crate) axes: SmallVec<[Axis<OPERANDS>; 5]>,
    /// The position of the first element in each operand.
    pub(crate) start: [isize; OPERANDS],
}

impl<const OPERANDS: usize> Walk<OPERANDS> {
    /// Sorts and merges the axes, so that operand 0 is visited in the order of its memory. No size
    /// may be zero.
    pub(crate) fn new(
        axes: impl IntoIterator<Item = Axis<OPERANDS>>,
        mut start: [isize; OPERANDS],
    ) -> Self {
        let mut axes: SmallVec<[_; 5]> = axes.into_iter().filter(|axis| axis.size > 1).collect();
        for axis in axes.iter_mut().filter(|axis| axis.strides[0] < 0) {
            // Reversing an axis in every operand still pairs the same elements.
            start = axis.advance(start, axis.size - 1);
            axis.strides = axis.strides.map(|stride| -stride);
        }
        // A broadcast axis has stride 0, so it says nothing about the order in memory, and goes
        // outermost.
        axes.sort_by_key(|axis| (axis.strides[0] == 0, axis.strides[0]));
        axes.dedup_by(|outer, inner| {
            let continues = outer.strides == inner.advance([0; OPERANDS], inner.size);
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

    /// A walk over the shape of the first layout, to which the others broadcast. `None` has stride
    /// 0 on every axis.
    pub(crate) fn over(layouts: [Option<&Layout>; OPERANDS]) -> Self {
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

    /// The position of element `number` in each operand.
    #[inline]
    pub(crate) fn position(&self, mut number: usize) -> [isize; OPERANDS] {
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

    /// The elements with these `numbers`, as runs along the first axis: the position of each run's
    /// first element, and its length.
    #[inline]
    pub(crate) fn runs(
        &self,
        mut numbers: Range<usize>,
    ) -> impl Iterator<Item = ([isize; OPERANDS], usize)> {
        let (row, rows) = (self.axes[0], self.axes.get(1).copied().unwrap_or(Axis::SINGLE));
        let (mut at, mut rows_left) = (self.start, 0);
        iter::from_fn(move || {
            let (number, mut column) = (numbers.clone().next()?, 0);
            // Stepping along the second axis spares short rows the divisions of `position`.
            if rows_left > 0 {
                (at, rows_left) = (rows.advance(at, 1), rows_left - 1);
            } else {
                (at, column) = (self.position(number), number % row.size);
                if column == 0 {
                    rows_left = rows.size - 1 - number / row.size % rows.size;
                }
            }
            let len = (row.size - column).min(numbers.len());
            numbers.start += len;
            Some((at, len))
        })
    }

    /// The walk over the corners of tiles, which have `size` along the first axes.
    pub(crate) fn in_tiles(&self, size: &[usize]) -> Self {
        let mut tiles = self.clone();
        tiles.axes.iter_mut().zip(size).for_each(|(axis, &length)| *axis = axis.in_chunks(length));
        tiles
    }

    /// The outer axis on which `operand` has its smallest stride, if that is smaller than its
    /// stride on the first axis. The operand is then transposed relative to operand 0.
    pub(crate) fn denser_axis(&self, operand: usize) -> Option<usize> {
        let spacing = |at: usize| self.axes[at].strides[operand].unsigned_abs();
        let moving = (1..self.axes.len()).filter(|&at| spacing(at) != 0);
        moving.min_by_key(|&at| spacing(at)).filter(|&at| spacing(at) < spacing(0))
    }
}

/// The stride of axis `from_end`, counted from the last; or 0 if the layout is broadcast along that
/// axis.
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
    fn a_broadcast_operand_has_stride_0_along_the_axes_that_it_lacks() {
        let [images, bias] =
            [&[2, 3, 4, 5][..], &[3, 1, 1]].map(|shape| Layout::contiguous(shape).unwrap());
        let walk = Walk::over([Some(&images), Some(&bias), None]);
        let axes: Vec<_> = walk.axes.iter().map(|axis| (axis.size, axis.strides)).collect();
        assert_eq!(axes, [(20, [1, 0, 0]), (3, [20, 1, 0]), (2, [60, 0, 0])]);
        assert_eq!(walk.position(101), [101, 2, 0]);
    }
}
