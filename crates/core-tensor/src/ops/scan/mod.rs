//! Cumulative sums.

mod cpu;
pub(super) mod gpu;

use core_graph::Op;
use core_types::Result;

use crate::{Tensor, ops};

impl Tensor {
    /// The sum of each element and those before it along `axis`. That of integers or of `bool` is
    /// an `i64`, which wraps.
    ///
    /// # Errors
    /// If the axis is out of bounds, or memory runs out.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        ops::apply(&Op::Cumsum(self.line_axis("cumsum", axis)?.0), &[self], None)
    }

    /// As [`cumsum`](Self::cumsum), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn cumsum_into(&self, axis: isize, destination: &Self) -> Result<()> {
        let op = Op::Cumsum(self.line_axis("cumsum", axis)?.0);
        ops::apply(&op, &[self], Some(destination)).map(drop)
    }
}

pub(super) fn run(axis: usize, source: &Tensor, result: &Tensor) -> Result<()> {
    if source.dtype().is_complex() {
        run(axis, &source.real()?, &result.real()?)?;
        return run(axis, &source.imag()?, &result.imag()?);
    }
    let run = if result.device().is_cpu() { cpu::run } else { gpu::run };
    run(axis, &source.as_lines()?, &result.as_lines()?)
}
