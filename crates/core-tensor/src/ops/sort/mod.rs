//! Sorting along one axis.

mod cpu;
pub(super) mod gpu;

use core_graph::{Argsort, Gather, Op};
use core_types::Result;

use super::lines::Lines;
use crate::{Tensor, ops};

/// The direction of a sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The least value comes first.
    Ascending,
    /// The greatest value comes first.
    Descending,
}

/// Every sort is stable: equal values keep their order, in either direction. NaN is the greatest
/// value, and the two zeros are equal.
impl Tensor {
    /// The indices, as `i64`, that sort each line along `axis`.
    ///
    /// # Errors
    /// If the axis is out of bounds, the dtype is complex, or memory runs out.
    pub fn argsort(&self, axis: isize, order: Order) -> Result<Self> {
        ops::apply(&Op::Argsort(self.plan_sort("argsort", axis, order)?), &[self], None)
    }

    /// As [`argsort`](Self::argsort), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn argsort_into(&self, axis: isize, order: Order, destination: &Self) -> Result<()> {
        let op = Op::Argsort(self.plan_sort("argsort", axis, order)?);
        ops::apply(&op, &[self], Some(destination)).map(drop)
    }

    /// The sorted values of each line along `axis`, and their indices.
    ///
    /// # Errors
    /// Those of [`argsort`](Self::argsort).
    pub fn sort(&self, axis: isize, order: Order) -> Result<(Self, Self)> {
        self.values_and_indices(self.plan_sort("sort", axis, order)?)
    }

    /// The first `k` values and indices that [`sort`](Self::sort) would give, with less work.
    /// [`Order::Descending`] gives the greatest.
    ///
    /// # Errors
    /// Also if the axis has fewer than `k` elements.
    pub fn top_k(&self, k: usize, axis: isize, order: Order) -> Result<(Self, Self)> {
        self.values_and_indices(Argsort { count: k, ..self.plan_sort("top_k", axis, order)? })
    }

    fn plan_sort(&self, name: &'static str, axis: isize, order: Order) -> Result<Argsort> {
        let (axis, count) = self.line_axis(name, axis)?;
        Ok(Argsort { name, axis, is_descending: order == Order::Descending, count })
    }

    fn values_and_indices(&self, argsort: Argsort) -> Result<(Self, Self)> {
        let indices = ops::apply(&Op::Argsort(argsort), &[self], None)?;
        // These indices are in bounds, so a GPU need not wait for a check of them.
        let gather = Gather { name: argsort.name, axis: argsort.axis };
        Ok((ops::apply(&Op::Gather(gather), &[self, &indices], None)?, indices))
    }
}

pub(super) fn run(argsort: Argsort, source: &Tensor, result: &Tensor) -> Result<()> {
    let (source, result) = (source.as_lines()?, result.as_lines()?);
    let lines = Lines::new(source.shape(), argsort.axis, [&source, &result]);
    if lines.along.size == 1 {
        result.fill(0)
    } else if result.device().is_cpu() {
        cpu::run(argsort, lines, &source, &result)
    } else {
        gpu::run(argsort, &lines, &source, &result)
    }
}
