//! Joining tensors along an axis.

use std::borrow::Borrow;

use core_graph::Shape;
use core_graph::shape::check_joinable;
use core_types::{Error, Result};

use crate::Tensor;
use crate::destination::resolve;
use crate::ops::copy::copy;

impl Tensor {
    /// The tensors one after another along `axis`, in the dim order of the first.
    ///
    /// # Errors
    /// If there are none, or they differ in dtype, device, rank or the size of another axis; or if
    /// memory runs out.
    pub fn concat(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        concat("concat", &borrowed(tensors), axis, None)
    }

    /// As [`concat`](Self::concat), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn concat_into(
        tensors: &[impl Borrow<Self>],
        axis: isize,
        destination: &Self,
    ) -> Result<()> {
        concat("concat", &borrowed(tensors), axis, Some(destination)).map(drop)
    }

    /// The tensors side by side along a new axis, which becomes `axis` of the result.
    ///
    /// # Errors
    /// If there are none, or they differ in dtype, device or shape; or if memory runs out.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        stack(&borrowed(tensors), axis, None)
    }

    /// As [`stack`](Self::stack), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn stack_into(
        tensors: &[impl Borrow<Self>],
        axis: isize,
        destination: &Self,
    ) -> Result<()> {
        stack(&borrowed(tensors), axis, Some(destination)).map(drop)
    }
}

fn borrowed(tensors: &[impl Borrow<Tensor>]) -> Vec<&Tensor> {
    tensors.iter().map(Borrow::borrow).collect()
}

fn check_alike(
    operation: &'static str,
    first: &Tensor,
    other: &Tensor,
    except: Option<usize>,
) -> Result<()> {
    check_joinable(operation, [first, other].map(Tensor::tensor_type), except)?;
    first.device().expect_same(operation, other.device())
}

fn stack(tensors: &[&Tensor], axis: isize, destination: Option<&Tensor>) -> Result<Tensor> {
    tensors.iter().try_for_each(|other| check_alike("stack", tensors[0], other, None))?;
    let slices = tensors.iter().map(|tensor| tensor.unsqueeze(axis)).collect::<Result<Vec<_>>>()?;
    concat("stack", &borrowed(&slices), axis, destination)
}

fn concat(
    operation: &'static str,
    tensors: &[&Tensor],
    axis: isize,
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    let first =
        tensors.first().ok_or_else(|| Error::invalid(operation, "it needs at least one tensor"))?;
    let joined = first.layout().axis(operation, axis)?;
    tensors.iter().try_for_each(|other| check_alike(operation, first, other, Some(joined)))?;
    let mut shape = Shape::from(first.shape());
    shape[joined] =
        tensors.iter().map(|tensor| tensor.shape()[joined]).fold(0, usize::saturating_add);
    let result = resolve(operation, destination, (&shape, first.dtype()), tensors)?;
    let mut start = 0;
    for tensor in tensors {
        let end = start + tensor.shape()[joined];
        copy(operation, tensor, &result.slice(axis, start..end, 1)?)?;
        start = end;
    }
    Ok(result)
}
