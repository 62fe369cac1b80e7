//! Tensors as the channels-last images of `f32` that the kernels take.

use core_types::internal::Bytes;
use core_types::{Buffer, DType, Result};
use cpu_kernels::Images;

use crate::Tensor;

/// The tensor itself if it has `f32`, or else a copy that has.
pub(crate) fn as_f32(tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype() == DType::F32 { Ok(tensor.clone()) } else { tensor.cast(DType::F32) }
}

/// A tensor of `f32` whose last axis is contiguous, and whose other axes make at most three.
pub(crate) struct Pixels {
    buffer: Buffer,
    pub(crate) place: Place,
}

/// Where pixels lie in their buffer.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    offset: usize,
    strides: [isize; 3],
}

impl Place {
    /// The pixels, given the bytes of their buffer.
    pub(crate) fn images(self, bytes: Bytes) -> Images {
        let first = bytes.start().cast::<f32>().wrapping_add(self.offset);
        Images { first, strides: self.strides }
    }
}

impl Pixels {
    /// The images, rows, columns and channels. Any further leading axes are merged into the images.
    pub(crate) fn shape_of(tensor: &Tensor) -> [usize; 4] {
        let mut shape = [1; 4];
        for (from_end, size) in tensor.shape().iter().rev().enumerate() {
            shape[3 - from_end.min(3)] *= size;
        }
        shape
    }

    /// The tensor itself, if it suits the kernels. It is not empty.
    pub(crate) fn view(tensor: &Tensor) -> Result<Option<Self>> {
        let (shape, trimmed) = (Self::shape_of(tensor), tensor.trimmed()?);
        let layout = trimmed.layout().reshape(&shape)?.filter(|layout| {
            tensor.dtype() == DType::F32 && (shape[3] == 1 || layout.strides()[3] == 1)
        });
        Ok(layout.map(|layout| {
            let strides = [0, 1, 2].map(|axis| layout.strides()[axis]);
            let place = Place { offset: layout.offset(), strides };
            Self { buffer: trimmed.buffer().clone(), place }
        }))
    }

    /// The tensor, or else a copy of it.
    pub(crate) fn read(tensor: &Tensor) -> Result<Self> {
        if let Some(pixels) = Self::view(tensor)? {
            return Ok(pixels);
        }
        let (copy, pixels) = Self::scratch_like(tensor)?;
        tensor.cast_into(&copy)?;
        Ok(pixels)
    }

    /// Lets `fill` write the tensor, or else scratch that is then copied to it.
    pub(crate) fn write(tensor: &Tensor, fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if let Some(pixels) = Self::view(tensor)? {
            return fill(&pixels);
        }
        let (scratch, pixels) = Self::scratch_like(tensor)?;
        fill(&pixels)?;
        scratch.cast_into(tensor)
    }

    fn scratch_like(tensor: &Tensor) -> Result<(Tensor, Self)> {
        let scratch = Tensor::empty(tensor.shape(), DType::F32, tensor.queue())?;
        let pixels = Self::view(&scratch)?.expect("a contiguous tensor of f32 suits the kernels");
        Ok((scratch, pixels))
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}
