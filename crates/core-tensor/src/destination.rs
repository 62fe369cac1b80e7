//! Where an operation's result goes: into a new tensor, or into the caller's.

use core_types::{DType, Layout, Result};

use crate::Tensor;
use crate::checks::{check_apart, check_destination};

/// The result of an operation on `operands`, of which there is at least one.
///
/// It is `given` if that passes the checks. Otherwise it is new, on the first operand's queue and
/// in its dim order.
pub(crate) fn resolve(
    operation: &'static str,
    given: Option<&Tensor>,
    (shape, dtype): (&[usize], DType),
    operands: &[&Tensor],
) -> Result<Tensor> {
    let Some(given) = given else {
        return Tensor::allocate(
            layout_like(shape, operands[0].layout())?,
            dtype,
            operands[0].queue(),
        );
    };
    check_destination(operation, given, shape, dtype, operands[0].device())?;
    operands.iter().try_for_each(|operand| check_apart(operation, given, operand))?;
    Ok(given.clone())
}

/// A dense layout in the dim order of `model`. It is row-major if `model` has another rank or is
/// broadcast.
pub(crate) fn layout_like(shape: &[usize], model: &Layout) -> Result<Layout> {
    if model.rank() != shape.len() || model.is_contiguous() || model.may_overlap_itself() {
        return Layout::contiguous(shape);
    }
    Layout::with_dim_order(shape, &model.dim_order())
}
