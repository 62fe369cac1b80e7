//! The checks of an operation's destination, which it makes before it writes anything.

use core_graph::{TensorType, check_dtype};
use core_types::{DType, Device, Error, Result};

use crate::Tensor;

/// The shape, dtype and device of a tensor or a texture.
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

    pub(crate) fn tensor_type(&self) -> TensorType<'_> {
        self.describe().tensor_type()
    }
}

impl<'a> Description<'a> {
    /// Refuses a destination that is not what the operation produces.
    pub(crate) fn expect(self, operation: &'static str, actual: Self) -> Result<()> {
        if actual.shape != self.shape {
            let (expected, actual) = (self.shape.to_vec(), actual.shape.to_vec());
            return Err(Error::ShapeMismatch { operation, expected, actual });
        }
        check_dtype(operation, self.dtype, actual.dtype)?;
        self.device.expect_same(operation, actual.device)
    }

    pub(crate) fn tensor_type(self) -> TensorType<'a> {
        TensorType { shape: self.shape, dtype: self.dtype }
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
    Ok(a.buffer().overlaps(b.buffer()) && spanned(a)?.overlaps(&spanned(b)?))
}

/// The smallest part of a tensor's buffer that holds all its elements.
///
/// # Errors
/// Those of slicing the buffer.
pub fn spanned(tensor: &Tensor) -> Result<core_types::Buffer> {
    let (span, size) = (tensor.layout().span(), tensor.dtype().size());
    tensor.buffer().slice(span.start * size..span.end * size)
}

/// The address of the element at index zero.
pub fn origin(tensor: &Tensor) -> u64 {
    tensor.buffer().address() + (tensor.layout().offset() * tensor.dtype().size()) as u64
}
