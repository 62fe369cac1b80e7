//! The options of pooling.

use core_graph::Sliding;

use crate::ops::window::axis::{PerAxis, Steps};

/// The options of [`Tensor::max_pool`](crate::Tensor::max_pool) and
/// [`Tensor::avg_pool`](crate::Tensor::avg_pool). Each list has one value for all spatial axes, or a
/// value for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pooling {
    pub(super) size: PerAxis<usize>,
    pub(super) steps: Steps,
    pub(super) ceil_mode: bool,
    pub(super) counts_padding: bool,
    pub(super) divisor: Option<i64>,
}

impl Pooling {
    /// Windows of `size`, with a stride of `size` and no padding.
    pub fn new(size: &[usize]) -> Self {
        let steps = Steps::new(size);
        Self { size: size.into(), steps, ceil_mode: false, counts_padding: true, divisor: None }
    }

    /// The distance between windows.
    pub fn stride(mut self, stride: &[usize]) -> Self {
        self.steps.stride = stride.into();
        self
    }

    /// The border on each side of the input, of up to half a window.
    pub fn padding(mut self, padding: &[usize]) -> Self {
        self.steps.padding = padding.into();
        self
    }

    /// The distance between the elements of a window.
    pub fn dilation(mut self, dilation: &[usize]) -> Self {
        self.steps.dilation = dilation.into();
        self
    }

    /// Whether a last window may hang over the end of the padding. At first it may not.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Whether a mean counts the padding in its window, as zeros. At first it does.
    pub fn count_include_pad(self, counts_padding: bool) -> Self {
        Self { counts_padding, ..self }
    }

    /// What a mean divides by, in place of the number of elements in its window.
    pub fn divisor(self, divisor: impl Into<Option<i64>>) -> Self {
        Self { divisor: divisor.into(), ..self }
    }
}

/// The options of 2-D pooling. Each pair is for the height and the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool2d {
    pub(super) size: [usize; 2],
    pub(super) sliding: Sliding,
}

impl Pool2d {
    /// Windows of `size`, with a stride of `size` and no padding.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, sliding: Sliding { stride: size, padding: [0; 2], dilation: [1; 2] } }
    }

    /// The distance between windows.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { sliding: Sliding { stride, ..self.sliding }, ..self }
    }

    /// The border on each side of the image, of up to half a window.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { sliding: Sliding { padding, ..self.sliding }, ..self }
    }
}
