//! The options of a convolution.

use core_graph::Sliding;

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
