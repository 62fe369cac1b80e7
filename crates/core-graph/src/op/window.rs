//! Convolution and pooling, which slide a window over images of `[batch, channels, height, width]`.
//!
//! Each pair is for the height and the width.

use core_types::{DType, Error, Result};

use crate::shape::{check_rank, check_same_size, mismatch};
use crate::{DTypeSet, Shape, TensorType, check_same_dtype};

/// Pooling accepts padding up to the image's own size, or up to this if that is more.
const ALWAYS_ACCEPTED_PADDING: usize = 1024;

/// How a window slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sliding {
    /// The distance between windows.
    pub stride: [usize; 2],
    /// The border on each side of the image.
    pub padding: [usize; 2],
    /// The distance between the pixels of a window.
    pub dilation: [usize; 2],
}

/// A window that is known to fit its padded image. No length here is longer than the padded image,
/// so kernels can compute coordinates without overflow.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "`Sliding` describes the rest")]
pub struct Geometry {
    pub image: [isize; 2],
    pub window: [usize; 2],
    pub output: [usize; 2],
    pub stride: [isize; 2],
    pub padding: [isize; 2],
    pub dilation: [isize; 2],
    /// The longer side of the padded image.
    pub reach: usize,
}

impl Sliding {
    /// Places a `window` on an `image`.
    ///
    /// # Errors
    /// If the window, the stride or the dilation is zero, or the window does not fit.
    pub fn geometry(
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

/// A convolution. Its weights are `[outputs, channels / groups, height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv {
    /// How the weights slide over the images.
    pub sliding: Sliding,
    /// The input and output channels are split into this many independent groups.
    pub groups: usize,
}

impl Conv {
    pub(super) fn infer(
        self,
        images: TensorType<'_>,
        weights: TensorType<'_>,
        bias: Option<TensorType<'_>>,
    ) -> Result<(Shape, DType)> {
        let [batch, _, height, width] = check_rank("conv2d", "input", images.shape)?;
        let [outputs, _, rows, columns] = check_rank("conv2d", "weights", weights.shape)?;
        Self::check_channels("conv2d", self.groups, images, weights, bias)?;
        let Geometry { output, .. } =
            self.sliding.geometry("conv2d", [height, width], [rows, columns])?;
        Ok(([batch, outputs, output[0], output[1]][..].into(), images.dtype))
    }

    /// Checks the dtypes and the channels of a convolution over any number of axes. The images and
    /// the weights have at least two axes.
    ///
    /// # Errors
    /// If they do not fit each other or the groups.
    pub fn check_channels(
        operation: &'static str,
        groups: usize,
        images: TensorType<'_>,
        weights: TensorType<'_>,
        bias: Option<TensorType<'_>>,
    ) -> Result<()> {
        for other in [weights].into_iter().chain(bias) {
            check_same_dtype(operation, images.dtype, other.dtype)?;
        }
        DTypeSet::Float.check(operation, images.dtype)?;
        let (channels, outputs, group_channels) =
            (images.shape[1], weights.shape[0], weights.shape[1]);
        if groups == 0
            || group_channels.checked_mul(groups) != Some(channels)
            || outputs % groups != 0
        {
            let reason = format!(
                "{channels} channels and {outputs} outputs are not {groups} equal groups of {group_channels} channels"
            );
            return Err(mismatch(operation, [images.shape, weights.shape], reason));
        }
        if let Some(bias) = bias {
            check_rank::<1>(operation, "bias", bias.shape)?;
            check_same_size(operation, (weights.shape, 0), (bias.shape, 0))?;
        }
        Ok(())
    }
}

/// What pooling computes from each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    /// The greatest element, which is never padding.
    Max,
    /// The mean, in which padding counts as zeros.
    Average,
}

impl PoolKind {
    /// The name of its method.
    pub fn name(self) -> &'static str {
        match self {
            Self::Max => "max_pool2d",
            Self::Average => "avg_pool2d",
        }
    }
}

/// Pooling of each channel on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// What it computes.
    pub kind: PoolKind,
    /// The size of a window.
    pub size: [usize; 2],
    /// How the window slides over the images.
    pub sliding: Sliding,
}

impl Pool {
    pub(super) fn infer(
        self,
        TensorType { shape, dtype }: TensorType<'_>,
    ) -> Result<(Shape, DType)> {
        let (Self { kind, size, sliding }, operation) = (self, self.kind.name());
        let accepted = if kind == PoolKind::Max { DTypeSet::Ordered } else { DTypeSet::Float };
        accepted.check(operation, dtype)?;
        let [batch, channels, height, width] = check_rank(operation, "input", shape)?;
        let Geometry { output, .. } = sliding.geometry(operation, [height, width], size)?;
        let padding = sliding.padding;
        if height.min(width) == 0 || padding[0] > size[0] / 2 || padding[1] > size[1] / 2 {
            let reason = format!(
                "a window of {size:?} needs an image that is not empty and padding of at most half its \
                 size, and got shape {shape:?} with padding {padding:?}"
            );
            return Err(Error::invalid(operation, reason));
        }
        // The time that pooling takes grows with the padding, so that must not dwarf the image.
        if padding[0] > height.max(ALWAYS_ACCEPTED_PADDING)
            || padding[1] > width.max(ALWAYS_ACCEPTED_PADDING)
        {
            let reason = format!("padding {padding:?} is far more than shape {shape:?}");
            return Err(Error::invalid(operation, reason));
        }
        Ok(([batch, channels, output[0], output[1]][..].into(), dtype))
    }
}
