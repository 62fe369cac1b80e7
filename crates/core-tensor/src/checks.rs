//! The checks that an operation makes before it writes anything.

use core_types::{DType, Device, Error, Result};

use crate::Tensor;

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
    if destination.shape() != shape {
        let (expected, actual) = (shape.to_vec(), destination.shape().to_vec());
        return Err(Error::ShapeMismatch { operation, expected, actual });
    }
    check_dtype(operation, dtype, destination)?;
    device.expect_same(operation, destination.device())?;
    if destination.layout().may_overlap_itself() {
        return Err(Error::Overlap { operation, with: "itself" });
    }
    Ok(())
}

pub(crate) fn check_dtype(operation: &'static str, expected: DType, tensor: &Tensor) -> Result<()> {
    if tensor.dtype() == expected {
        return Ok(());
    }
    Err(Error::DTypeMismatch { operation, expected, actual: tensor.dtype() })
}
