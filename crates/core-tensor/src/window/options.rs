//! How a window moves over an image. Each pair is for the height and the width.

use core_types::{Error, Result};

/// The options of [`Tensor::conv2d`](crate::Tensor::conv2d). Each pair is for the height and the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Conv2d {
    pub(super) movement: Movement,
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
        Self { movement: Movement { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }, groups: 1 }
    }

    /// The distance between windows.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { movement: Movement { stride, ..self.movement }, ..self }
    }

    /// The zeros on each side of the image.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { movement: Movement { padding, ..self.movement }, ..self }
    }

    /// The distance between the pixels of a window.
    pub fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { movement: Movement { dilation, ..self.movement }, ..self }
    }

    /// Cuts the input and output channels into this many independent parts.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

/// The options of pooling. Each pair is for the height and the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pool2d {
    pub(super) size: [usize; 2],
    pub(super) movement: Movement,
}

impl Pool2d {
    /// Windows of `size` that touch each other, with no padding.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, movement: Movement { stride: size, padding: [0; 2], dilation: [1; 2] } }
    }

    /// The distance between windows.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self { movement: Movement { stride, ..self.movement }, ..self }
    }

    /// The border on each side of the image, of up to half a window.
    pub fn padding(self, padding: [usize; 2]) -> Self {
        Self { movement: Movement { padding, ..self.movement }, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Movement {
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
    dilation: [usize; 2],
}

/// A window that fits its padded image. No coordinate is beyond that, so none overflows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    pub(super) image: [isize; 2],
    pub(super) window: [usize; 2],
    pub(super) output: [usize; 2],
    pub(super) stride: [isize; 2],
    pub(super) padding: [isize; 2],
    pub(super) dilation: [isize; 2],
    /// The longer side of the padded image.
    pub(super) reach: usize,
}

impl Movement {
    pub(super) fn over(
        self,
        operation: &'static str,
        image: [usize; 2],
        window: [usize; 2],
    ) -> Result<Geometry> {
        let Self { stride, padding, dilation } = self;
        let refuse = |reason: String| Err(Error::invalid(operation, reason));
        for (name, pair) in [("window", window), ("stride", stride), ("dilation", dilation)] {
            if pair.contains(&0) {
                return refuse(format!("the {name} must be at least 1, and is {pair:?}"));
            }
        }
        let padded = [0, 1].map(|axis| image[axis].saturating_add(padding[axis].saturating_mul(2)));
        let covered =
            [0, 1].map(|axis| (window[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1));
        let reach = padded[0].max(padded[1]);
        if reach > isize::MAX as usize / 4 {
            return refuse(format!("the padding {padding:?} is too large"));
        }
        if covered[0] > padded[0] || covered[1] > padded[1] {
            return refuse(format!(
                "the window covers {covered:?}, and the padded image is only {padded:?}"
            ));
        }
        let within = |pair: [usize; 2]| [0, 1].map(|axis| pair[axis].min(padded[axis]) as isize);
        Ok(Geometry {
            image: within(image),
            window,
            output: [0, 1].map(|axis| (padded[axis] - covered[axis]) / stride[axis] + 1),
            stride: within(stride),
            padding: within(padding),
            dilation: within(dilation),
            reach,
        })
    }
}
