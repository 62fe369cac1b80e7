//! Reading the elements that indices name.

mod cpu;
pub(super) mod gpu;

use core_graph::{Gather, Op};
use core_types::{Error, Result};

use super::indices::Bounds;
use crate::walk::{Axis, Walk};
use crate::{Tensor, ops};

/// Indices are `i64` or `i32`, and a negative one counts from the end. On a GPU these methods wait
/// for the check that each is in bounds; a graph makes that check after each run.
impl Tensor {
    /// A tensor of the indices' shape. For axis 1, `result[i][j]` is `self[i][indices[i][j]]`.
    ///
    /// # Errors
    /// If the axis or an index is out of bounds, the indices have another rank or are longer than
    /// this tensor along another axis, or memory runs out.
    pub fn gather(&self, axis: isize, indices: &Self) -> Result<Self> {
        self.gather_to("gather", axis, indices, None)
    }

    /// As [`gather`](Self::gather), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn gather_into(&self, axis: isize, indices: &Self, destination: &Self) -> Result<()> {
        self.gather_to("gather", axis, indices, Some(destination)).map(drop)
    }

    /// The slices along `axis` that a list of indices names, such as the rows of an embedding.
    ///
    /// # Errors
    /// If the axis or an index is out of bounds, the indices have more than one axis, or memory runs
    /// out.
    pub fn index_select(&self, axis: isize, indices: &Self) -> Result<Self> {
        self.gather_to("index_select", axis, &self.for_each_line(axis, indices)?, None)
    }

    /// As [`index_select`](Self::index_select), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn index_select_into(&self, axis: isize, indices: &Self, destination: &Self) -> Result<()> {
        let indices = self.for_each_line(axis, indices)?;
        self.gather_to("index_select", axis, &indices, Some(destination)).map(drop)
    }

    /// A view that repeats a list of indices for each of this tensor's lines along `axis`.
    fn for_each_line(&self, axis: isize, list: &Self) -> Result<Self> {
        let (axis, _) = self.line_axis("index_select", axis)?;
        let (rank, count) = (self.shape().len(), list.layout().element_count());
        if list.shape().len() > 1 || rank == 0 && count != 1 {
            let wanted = if rank == 0 { "one index into a scalar" } else { "a list of indices" };
            let reason = format!("it takes {wanted}, and got shape {:?}", list.shape());
            return Err(Error::invalid("index_select", reason));
        }
        let shape = |others: &[usize]| {
            Vec::from_iter((0..rank).map(|at| if at == axis { count } else { others[at] }))
        };
        list.reshape(&shape(&vec![1; rank]))?.expand(&shape(self.shape()))
    }

    fn gather_to(
        &self,
        name: &'static str,
        axis: isize,
        indices: &Self,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let (axis, size) = self.line_axis(name, axis)?;
        let result = ops::apply(&Op::Gather(Gather { name, axis }), &[self, indices], destination)?;
        Bounds { operation: name, axis, size }.require_on_gpu(indices)?;
        Ok(result)
    }
}

struct Plan {
    /// Positions in the result, in the source at index 0, and in the indices.
    walk: Walk<3>,
    /// The source's stride along the axis.
    step: isize,
    bounds: Bounds,
}

pub(super) fn run(
    gather: Gather,
    source: &Tensor,
    indices: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let is_cpu = result.device().is_cpu();
    if !is_cpu && source.dtype().size() > size_of::<i64>() {
        // A kernel's widest word is half of such an element.
        run(gather, &source.real()?, indices, &result.real()?)?;
        return run(gather, &source.imag()?, indices, &result.imag()?);
    }
    let Gather { name, axis } = gather;
    let operands = [result.as_lines()?, source.as_lines()?, indices.as_lines()?];
    let [result, source, _] = &operands;
    let axes = result.shape().iter().enumerate().rev().map(|(at, &size)| {
        let [to, from, index] = operands.each_ref().map(|operand| operand.strides()[at]);
        Axis { size, strides: [to, if at == axis { 0 } else { from }, index] }
    });
    let plan = Plan {
        walk: Walk::new(
            axes,
            operands.each_ref().map(|operand| operand.layout().offset() as isize),
        ),
        step: source.strides()[axis],
        bounds: Bounds { operation: name, axis, size: source.shape()[axis] },
    };
    if is_cpu { cpu::run(plan, &operands) } else { gpu::run(&plan, &operands) }
}
