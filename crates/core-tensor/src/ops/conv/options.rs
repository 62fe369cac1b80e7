//! The options of a convolution.

use core_graph::Sliding;

use crate::ops::window::axis::{PerAxis, Steps};

/// The options of [`Tensor::conv`](crate::Tensor::conv) and
/// [`Tensor::conv_transpose`](crate::Tensor::conv_transpose). Each list has one value for all
/// spatial axes, or a value for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Convolution {
    pub(super) steps: Steps,
    pub(super) output_padding: PerAxis<usize>,
    pub(super) groups: usize,
    pub(super) is_channels_last: bool,
}

impl Default for Convolution {
    fn default() -> Self {
        Self::new()
    }
}

impl Convolution {
    /// A stride and a dilation of 1, no padding, and one group.
    pub fn new() -> Self {
        let output_padding = PerAxis::from_slice(&[0]);
        Self { steps: Steps::new(&[1]), output_padding, groups: 1, is_channels_last: false }
    }

    /// The distance between windows.
    pub fn stride(mut self, stride: &[usize]) -> Self {
        self.steps.stride = stride.into();
        self
    }

    /// The zeros on each side of the input. A transposed convolution cuts this much from each side
    /// of its result.
    pub fn padding(mut self, padding: &[usize]) -> Self {
        self.steps.padding = padding.into();
        self
    }

    /// The distance between the elements of a window.
    pub fn dilation(mut self, dilation: &[usize]) -> Self {
        self.steps.dilation = dilation.into();
        self
    }

    /// Lengthens the result of a transposed convolution at its end, by less than the stride or the
    /// dilation.
    pub fn output_padding(self, output_padding: &[usize]) -> Self {
        Self { output_padding: output_padding.into(), ..self }
    }

    /// Splits the input and output channels into this many independent groups.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Gives a new result its channels innermost in memory, whatever the input's dim order is.
    pub fn channels_last(self) -> Self {
        Self { is_channels_last: true, ..self }
    }
}

/// The options of [`Tensor::conv2d`](crate::Tensor::conv2d). Each pair is for the height and the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Conv2d {
    pub(super) sliding: Sliding,
    pub(super) groups: usize,
}

impl Default for Conv2d {
    fn default() -> Self {
        Self::new()
    }
}

impl Conv2d {
    /// A stride and a dilation of 1, no padding, and one group.
    pub fn new() -> Self {
        Self { sliding: Sliding { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }, groups: 1 }
    }

    /// The distance between windows.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { sliding: Sliding { stride, ..self.sliding }, ..self }
    }

    /// The zeros on each side of the image.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { sliding: Sliding { padding, ..self.sliding }, ..self }
    }

    /// The distance between the pixels of a window.
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { sliding: Sliding { dilation, ..self.sliding }, ..self }
    }

    /// Splits the input and output channels into this many independent groups.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}
