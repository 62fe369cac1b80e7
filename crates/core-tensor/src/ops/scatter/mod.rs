//! Writing or adding elements at the places that indices name.

mod cpu;
pub(super) mod gpu;

use core_graph::{Op, Scatter, compute_dtype};
use core_types::Result;

use super::copy::copy;
use super::indices::{Bounds, corner};
use crate::{Tensor, ops};

/// Indices are as for [`gather`](Self::gather). The result is the same on every run, even where
/// indices repeat.
impl Tensor {
    /// A copy of this tensor with elements of `source` in it. For axis 1, `result[i][indices[i][j]]`
    /// is `source[i][j]`. Of several that go to one place, the last wins.
    ///
    /// # Errors
    /// If the axis or an index is out of bounds, the ranks or the dtypes differ, the indices are
    /// longer than the source or, along another axis, than this tensor, or memory runs out.
    pub fn scatter(&self, axis: isize, indices: &Self, source: &Self) -> Result<Self> {
        self.scatter_to(false, axis, [indices, source], None)
    }

    /// As [`scatter`](Self::scatter), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn scatter_into(
        &self,
        axis: isize,
        indices: &Self,
        source: &Self,
        destination: &Self,
    ) -> Result<()> {
        self.scatter_to(false, axis, [indices, source], Some(destination)).map(drop)
    }

    /// As [`scatter`](Self::scatter), but each element is added to what is there, in the order of
    /// the axis. Integers wrap, and a sum of `bool` is their `or`.
    ///
    /// # Errors
    /// Those of `scatter`.
    pub fn scatter_add(&self, axis: isize, indices: &Self, source: &Self) -> Result<Self> {
        self.scatter_to(true, axis, [indices, source], None)
    }

    /// As [`scatter_add`](Self::scatter_add), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn scatter_add_into(
        &self,
        axis: isize,
        indices: &Self,
        source: &Self,
        destination: &Self,
    ) -> Result<()> {
        self.scatter_to(true, axis, [indices, source], Some(destination)).map(drop)
    }

    fn scatter_to(
        &self,
        adds: bool,
        axis: isize,
        [indices, source]: [&Self; 2],
        destination: Option<&Self>,
    ) -> Result<Self> {
        let operation = Scatter { axis: 0, adds }.name();
        let (axis, size) = self.line_axis(operation, axis)?;
        let op = Op::Scatter(Scatter { axis, adds });
        let result = ops::apply(&op, &[self, indices, source], destination)?;
        Bounds { operation, axis, size }.require_on_gpu(indices)?;
        Ok(result)
    }
}

/// The base may be the same view as the result, which is then changed in place.
pub(super) fn run(
    scatter: Scatter,
    [base, indices, source]: [&Tensor; 3],
    result: &Tensor,
) -> Result<()> {
    if indices.layout().is_empty() {
        return copy(scatter.name(), base, result);
    }
    let indices = indices.as_lines()?;
    let source = corner(&source.as_lines()?, indices.shape())?;
    let wide = compute_dtype(result.dtype());
    if scatter.adds && wide != result.dtype() {
        // Each sum is rounded once, at the end.
        let sums = base.cast(wide)?;
        update(scatter, &sums, &source.cast(wide)?, &indices)?;
        return copy(scatter.name(), &sums, result);
    }
    copy(scatter.name(), base, result)?;
    update(scatter, result, &source, &indices)
}

/// Changes `result` in place. Sums are in a compute dtype.
fn update(scatter: Scatter, result: &Tensor, source: &Tensor, indices: &Tensor) -> Result<()> {
    if result.dtype().is_complex() {
        update(scatter, &result.real()?, &source.real()?, indices)?;
        return update(scatter, &result.imag()?, &source.imag()?, indices);
    }
    let (result, source, Scatter { axis, adds }) = (result.as_lines()?, source.trimmed()?, scatter);
    let bounds = Bounds { operation: scatter.name(), axis, size: result.shape()[axis] };
    let run = if result.device().is_cpu() { cpu::run } else { gpu::run };
    run(bounds, adds, [&result, &source, indices])
}
