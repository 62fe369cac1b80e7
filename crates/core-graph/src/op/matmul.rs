//! The shape rule of matrix multiplication.

use core_types::{DType, Error, Result};

use crate::shape::{broadcast, check_same_size};
use crate::{DTypeSet, Shape, TensorType, check_same_dtype};

pub(super) fn infer(left: TensorType<'_>, right: TensorType<'_>) -> Result<(Shape, DType)> {
    check_same_dtype("matmul", left.dtype, right.dtype)?;
    DTypeSet::Float.check("matmul", left.dtype)?;
    let (dtype, left, right) = (left.dtype, left.shape, right.shape);
    if left.is_empty() || right.is_empty() {
        let reason = format!("shapes {left:?} and {right:?} include a scalar; use mul() for that");
        return Err(Error::invalid("matmul", reason));
    }
    // An operand of rank 1 has no batch axes, and gives the result no rows or no columns.
    let [left_batch, right_batch] = [left, right].map(|shape| shape.len().saturating_sub(2));
    check_same_size("matmul", (left, left.len() - 1), (right, right_batch))?;
    let mut shape = broadcast("matmul", &left[..left_batch], &right[..right_batch])?;
    shape.extend_from_slice(&left[left_batch..left.len() - 1]);
    shape.extend_from_slice(&right[right_batch + 1..]);
    Ok((shape, dtype))
}
