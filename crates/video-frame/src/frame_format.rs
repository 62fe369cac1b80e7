//! What frames should look like in the tensor.

use core_types::{DType, Error, Result};

/// The order of a batch's axes: frames, channels, height and width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FrameLayout {
    /// Each channel is a plane, as PyTorch's models take it.
    #[default]
    Nchw,
    /// The channels of a pixel are together, as image libraries have them.
    Nhwc,
}

/// The size, dtype, normalisation and layout of decoded frames.
///
/// ```
/// use video_frame::{DType, FrameFormat};
///
/// let format = FrameFormat::rgb().size(224, 224).dtype(DType::F16).normalize_imagenet();
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct FrameFormat {
    pub(crate) size: Option<[usize; 2]>,
    pub(crate) dtype: DType,
    /// The mean and the standard deviation of each channel.
    pub(crate) normalization: Option<[[f32; 3]; 2]>,
    pub(crate) layout: FrameLayout,
}

impl FrameFormat {
    /// RGB at the video's own size, as `u8`, in [`FrameLayout::Nchw`].
    pub fn rgb() -> Self {
        Self { size: None, dtype: DType::U8, normalization: None, layout: FrameLayout::Nchw }
    }

    /// Resizes with an antialiased bilinear filter, as PyTorch's `interpolate` does.
    pub fn size(self, width: usize, height: usize) -> Self {
        Self { size: Some([width, height]), ..self }
    }

    /// `u8` in 0 to 255, or `f16` or `f32` in 0 to 1 before normalisation.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Gives `(value - mean) / deviation` in each channel. It needs a floating-point dtype.
    pub fn normalize(self, mean: [f32; 3], deviation: [f32; 3]) -> Self {
        Self { normalization: Some([mean, deviation]), ..self }
    }

    /// Normalises with the statistics of ImageNet.
    pub fn normalize_imagenet(self) -> Self {
        self.normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    }

    /// Sets the order of the axes.
    pub fn layout(self, layout: FrameLayout) -> Self {
        Self { layout, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let refuse = |reason| Err(Error::invalid("frames", reason));
        if !matches!(self.dtype, DType::U8 | DType::F16 | DType::F32) {
            return refuse(format!("the dtype must be u8, f16 or f32, not {}", self.dtype));
        }
        if let Some([width, height]) = self.size.filter(|size| size.contains(&0)) {
            return refuse(format!("size {width}x{height} has no pixels"));
        }
        match self.normalization {
            Some(_) if !self.dtype.is_float() => {
                refuse(format!("normalisation needs dtype f16 or f32, not {}", self.dtype))
            }
            Some([mean, deviation])
                if !(mean.iter().all(|m| m.is_finite())
                    && deviation.iter().all(|d| d.is_normal())) =>
            {
                refuse(format!("cannot normalise by mean {mean:?} and deviation {deviation:?}"))
            }
            _ => Ok(()),
        }
    }
}
