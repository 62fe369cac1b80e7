//! Reduces a copy between two layouts to the fewest axes.

use core_types::Layout;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub(super) size: usize,
    pub(super) source_stride: isize,
    /// Positive.
    pub(super) destination_stride: isize,
}

impl Axis {
    pub(super) const SINGLE: Self = Self { size: 1, source_stride: 1, destination_stride: 1 };
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct CopyPlan {
    /// At least one, by rising stride in the destination.
    pub(super) axes: SmallVec<[Axis; 5]>,
    pub(super) source_offset: isize,
    pub(super) destination_offset: isize,
}

impl CopyPlan {
    /// The layouts have one shape, which is not empty.
    pub(super) fn new(source: &Layout, destination: &Layout) -> Self {
        let mut plan = Self {
            axes: SmallVec::new(),
            source_offset: source.offset() as isize,
            destination_offset: destination.offset() as isize,
        };
        for (axis, &size) in source.shape().iter().enumerate().filter(|&(_, &size)| size > 1) {
            let (mut from, mut to) = (source.strides()[axis], destination.strides()[axis]);
            if to < 0 {
                // Walking both backwards pairs the same elements.
                plan.source_offset += from * (size as isize - 1);
                plan.destination_offset += to * (size as isize - 1);
                (from, to) = (-from, -to);
            }
            plan.axes.push(Axis { size, source_stride: from, destination_stride: to });
        }
        plan.axes.sort_by_key(|axis| axis.destination_stride);
        plan.axes.dedup_by(|outer, inner| {
            let size = inner.size as isize;
            let continues = outer.source_stride == inner.source_stride * size
                && outer.destination_stride == inner.destination_stride * size;
            if continues {
                inner.size *= outer.size;
            }
            continues
        });
        if plan.axes.is_empty() {
            plan.axes.push(Axis::SINGLE);
        }
        plan
    }

    /// The same copy, of the two parts of each complex number.
    pub(super) fn of_parts(mut self) -> Self {
        for axis in &mut self.axes {
            (axis.source_stride, axis.destination_stride) =
                (2 * axis.source_stride, 2 * axis.destination_stride);
        }
        match self.axes[0] {
            Axis { size, source_stride: 2, destination_stride: 2 } => {
                self.axes[0] = Axis { size: 2 * size, ..Axis::SINGLE }
            }
            _ => self.axes.insert(0, Axis { size: 2, ..Axis::SINGLE }),
        }
        Self {
            source_offset: 2 * self.source_offset,
            destination_offset: 2 * self.destination_offset,
            ..self
        }
    }

    /// Whether both sides are one run of neighbouring elements.
    pub(super) fn is_linear(&self) -> bool {
        matches!(self.axes[..], [Axis { source_stride: 1, destination_stride: 1, .. }])
    }

    /// Whether each element has the same position on both sides.
    pub(super) fn moves_nothing(&self) -> bool {
        self.source_offset == self.destination_offset
            && self.axes.iter().all(|axis| axis.source_stride == axis.destination_stride)
    }
}

#[cfg(test)]
mod tests {
    use core_types::DimOrder;

    use super::*;

    #[test]
    fn a_change_to_channels_last_is_a_batch_of_transposes() {
        let shape = [8, 3, 20, 30];
        let channels_last =
            Layout::with_dim_order(&shape, &DimOrder::new(&[0, 2, 3, 1]).unwrap()).unwrap();
        let plan = CopyPlan::new(&Layout::contiguous(&shape).unwrap(), &channels_last);
        let axes: Vec<_> =
            plan.axes.iter().map(|a| (a.size, a.source_stride, a.destination_stride)).collect();
        assert_eq!(axes, [(3, 600, 1), (600, 1, 3), (8, 1800, 1800)]);
    }

    #[test]
    fn equal_dense_layouts_are_linear_however_they_are_turned() {
        let turned =
            Layout::contiguous(&[4, 1, 5]).unwrap().permute(&[2, 1, 0]).unwrap().flip(0).unwrap();
        assert!(CopyPlan::new(&turned, &turned).is_linear());
        assert!(!CopyPlan::new(&turned, &turned.flip(2).unwrap()).is_linear());
    }
}
