//! The checks that an operation makes before it writes anything.

use core_types::{DType, Device, Error, Result};
use smallvec::{SmallVec, smallvec};

use crate::Tensor;

pub(crate) type Shape = SmallVec<[usize; 5]>;

/// What tensors and textures both have.
#[derive(Clone, Copy)]
pub(crate) struct Description<'a> {
    pub(crate) shape: &'a [usize],
    pub(crate) dtype: DType,
    pub(crate) device: &'a Device,
}

impl Tensor {
    pub(crate) fn describe(&self) -> Description<'_> {
        Description { shape: self.shape(), dtype: self.dtype(), device: self.device() }
    }
}

impl Description<'_> {
    /// Refuses a destination that is not what the operation produces.
    pub(crate) fn expect(self, operation: &'static str, actual: Self) -> Result<()> {
        if actual.shape != self.shape {
            let (expected, actual) = (self.shape.to_vec(), actual.shape.to_vec());
            return Err(Error::ShapeMismatch { operation, expected, actual });
        }
        check_dtype(operation, self.dtype, actual.dtype)?;
        self.device.expect_same(operation, actual.device)
    }

    /// Refuses an operand of another dtype or device.
    pub(crate) fn expect_alike(self, operation: &'static str, other: Self) -> Result<()> {
        if self.dtype != other.dtype {
            return Err(Error::MixedDTypes { operation, first: self.dtype, second: other.dtype });
        }
        self.device.expect_same(operation, other.device)
    }
}

/// Refuses a destination that is not what the operation produces, or that overlaps itself.
///
/// # Errors
/// One that gives what was expected and what was found.
pub fn check_destination(
    operation: &'static str,
    destination: &Tensor,
    shape: &[usize],
    dtype: DType,
    device: &Device,
) -> Result<()> {
    Description { shape, dtype, device }.expect(operation, destination.describe())?;
    if destination.layout().may_overlap_itself() {
        return Err(Error::Overlap { operation, with: "itself" });
    }
    if destination.buffer().is_read_only() {
        return Err(Error::invalid(operation, "the destination is read-only"));
    }
    Ok(())
}

/// Refuses a source whose span shares memory with the destination's.
pub(crate) fn check_apart(
    operation: &'static str,
    destination: &Tensor,
    source: &Tensor,
) -> Result<()> {
    if overlap(destination, source)? {
        return Err(Error::Overlap { operation, with: "the source" });
    }
    Ok(())
}

/// Whether the spans of two tensors share a byte.
///
/// # Errors
/// Those of slicing their buffers.
pub fn overlap(a: &Tensor, b: &Tensor) -> Result<bool> {
    Ok(a.buffer().overlaps(b.buffer()) && a.trimmed()?.buffer().overlaps(b.trimmed()?.buffer()))
}

/// The address of the element at index zero.
pub fn origin(tensor: &Tensor) -> u64 {
    tensor.buffer().address() + (tensor.layout().offset() * tensor.dtype().size()) as u64
}

pub(crate) fn check_dtype(operation: &'static str, expected: DType, actual: DType) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    Err(Error::DTypeMismatch { operation, expected, actual })
}

/// A set of kinds of dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takes {
    Any,
    Numbers,
    Reals,
    /// Reals and `bool`.
    Ordered,
    /// Integers and `bool`.
    Bits,
    Floats,
    /// Floats and complex numbers.
    Inexact,
    Complex,
}

impl Takes {
    pub(crate) fn has(self, dtype: DType) -> bool {
        match self {
            Self::Any => true,
            Self::Numbers => dtype != DType::Bool,
            Self::Reals => dtype.is_integer() || dtype.is_float(),
            Self::Ordered => !dtype.is_complex(),
            Self::Bits => !dtype.real().is_float(),
            Self::Floats => dtype.is_float(),
            Self::Inexact => dtype.real().is_float(),
            Self::Complex => dtype.is_complex(),
        }
    }

    pub(crate) fn check(self, operation: &'static str, dtype: DType) -> Result<()> {
        let wanted = match self {
            _ if self.has(dtype) => return Ok(()),
            Self::Any | Self::Numbers => "numbers",
            Self::Reals | Self::Ordered => "real numbers",
            Self::Bits => "integers or bool",
            Self::Floats | Self::Inexact => "floats",
            Self::Complex => "complex numbers",
        };
        let advice = if dtype.is_complex() && self != Self::Bits {
            "; take its real part or its magnitude first".into()
        } else {
            self.advise_cast(dtype)
        };
        Err(Error::invalid(operation, format!("it takes {wanted}, and got {dtype}{advice}")))
    }

    /// The end of a message that names a cast from `dtype` into this set, if one keeps every value.
    pub(crate) fn advise_cast(self, dtype: DType) -> String {
        [DType::F32, DType::F64, DType::ComplexF32, DType::ComplexF64]
            .into_iter()
            .find(|&wide| self.has(wide) && wide.holds(dtype))
            .map_or_else(String::new, |wide| format!("; cast it, as in x.cast(DType::{wide:?})"))
    }
}

/// The sizes of an operand that must have this rank.
pub(crate) fn check_rank<const RANK: usize>(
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

pub(crate) fn check_same_rank(
    operation: &'static str,
    first: &[usize],
    second: &[usize],
) -> Result<()> {
    if first.len() == second.len() {
        return Ok(());
    }
    Err(misfit(
        operation,
        [first, second],
        format!("their ranks are {} and {}", first.len(), second.len()),
    ))
}

/// Each operand is a shape and one of its axes.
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
    Err(misfit(operation, [first, second], reason))
}

pub(crate) fn misfit(
    operation: &'static str,
    [first, second]: [&[usize]; 2],
    reason: String,
) -> Error {
    Error::invalid(operation, format!("shapes {first:?} and {second:?} do not fit: {reason}"))
}

/// NumPy's rule.
pub(crate) fn broadcast(
    operation: &'static str,
    first: &[usize],
    second: &[usize],
) -> Result<Shape> {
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
