//! What the shape rules are built from.

use core_types::{DType, Error, Result};
use smallvec::{SmallVec, smallvec};

use crate::check_same_dtype;

/// The size of each axis.
pub type Shape = SmallVec<[usize; 5]>;

/// All that a shape rule knows about an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorType<'a> {
    /// The size of each axis.
    pub shape: &'a [usize],
    /// The type of the elements.
    pub dtype: DType,
}

/// The shape that an operation along one axis sees. As in PyTorch, a scalar has one axis of size 1.
pub fn with_an_axis(shape: &[usize]) -> &[usize] {
    if shape.is_empty() { &[1] } else { shape }
}

/// The sizes of an operand that must have rank `RANK`. `role` names the operand in the error.
///
/// # Errors
/// If it has another rank.
pub fn check_rank<const RANK: usize>(
    operation: &'static str,
    role: &str,
    shape: &[usize],
) -> Result<[usize; RANK]> {
    shape.try_into().map_err(|_| {
        Error::invalid(
            operation,
            format!("the {role} must have rank {RANK}, and has shape {shape:?}"),
        )
    })
}

/// Checks that two axes have the same size. Each argument is a shape and one of its axes.
pub(crate) fn check_same_size(
    operation: &'static str,
    (first, first_axis): (&[usize], usize),
    (second, second_axis): (&[usize], usize),
) -> Result<()> {
    let (ours, theirs) = (first[first_axis], second[second_axis]);
    let reason = match first_axis == second_axis {
        _ if ours == theirs => return Ok(()),
        true => format!("axis {first_axis} is {ours} and {theirs}"),
        false => format!(
            "axis {first_axis} of the first is {ours}, and axis {second_axis} of the second is {theirs}"
        ),
    };
    Err(mismatch(operation, [first, second], reason))
}

/// Checks that two operands can be joined: they have one dtype and one rank, and the same size
/// along every axis but `except`.
///
/// # Errors
/// If they do not.
pub fn check_joinable(
    operation: &'static str,
    [first, second]: [TensorType<'_>; 2],
    except: Option<usize>,
) -> Result<()> {
    check_same_dtype(operation, first.dtype, second.dtype)?;
    let (first, second) = (first.shape, second.shape);
    if first.len() != second.len() {
        let reason = format!("their ranks are {} and {}", first.len(), second.len());
        return Err(mismatch(operation, [first, second], reason));
    }
    ((0..first.len()).filter(|&axis| Some(axis) != except))
        .try_for_each(|axis| check_same_size(operation, (first, axis), (second, axis)))
}

pub(crate) fn mismatch(
    operation: &'static str,
    [first, second]: [&[usize]; 2],
    reason: String,
) -> Error {
    Error::invalid(operation, format!("shapes {first:?} and {second:?} do not fit: {reason}"))
}

/// The shape that both broadcast to, by NumPy's rule.
///
/// # Errors
/// If there is none.
pub fn broadcast(operation: &'static str, first: &[usize], second: &[usize]) -> Result<Shape> {
    let mut shape: Shape = smallvec![1; first.len().max(second.len())];
    for sizes in [first, second] {
        for ((axis, so_far), &size) in shape.iter_mut().enumerate().rev().zip(sizes.iter().rev()) {
            if *so_far == 1 {
                *so_far = size;
            } else if size != 1 && size != *so_far {
                let reason = format!(
                    "shapes {first:?} and {second:?} do not broadcast: axis {axis} is {so_far} and {size}"
                );
                return Err(Error::invalid(operation, reason));
            }
        }
    }
    Ok(shape)
}

/// Checks that an operand broadcasts to `target`. `role` names the operand in the error.
pub(crate) fn check_broadcasts_to(
    operation: &'static str,
    role: &str,
    shape: &[usize],
    target: &[usize],
) -> Result<()> {
    let mut sizes = shape.iter().rev().zip(target.iter().rev());
    if shape.len() <= target.len() && sizes.all(|(&size, &wanted)| size == 1 || size == wanted) {
        return Ok(());
    }
    let reason = format!("the {role} has shape {shape:?}, which does not broadcast to {target:?}");
    Err(Error::invalid(operation, reason))
}
