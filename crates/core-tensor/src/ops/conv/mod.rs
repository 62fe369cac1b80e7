//! Convolution, on images of shape `[batch, channels, height, width]`.
//!
//! Most convolutions run as a matmul of the weights by the im2col matrix of the images. If a group
//! has too few output channels for that, the kernels in `window` compute each output directly.

mod cpu;
mod gpu;
mod options;
mod spatial;
mod transposed;
mod volumes;

use core_graph::{Conv, Op};
use core_types::{DType, Result};

pub use self::options::{Conv2d, Convolution};
use super::window::{Kind, Windows};
use crate::{Tensor, ops};

/// With fewer output channels in a group than this, im2col would cost more than the matmul itself.
const MIN_MATMUL_ROWS: usize = 4;
/// With fewer output channels in a group than this, the packed kernels leave too much of each vector
/// empty to repay copying the images.
const MIN_PACKED_OUTPUTS: usize = 16;
/// With fewer channels than this, a depthwise convolution is faster with vectors along the rows.
const MIN_DEPTHWISE_CHANNELS: usize = 12;
/// A sum of more terms than this is left to a matmul, which accumulates in blocks and so has a
/// smaller rounding error.
const MAX_DIRECT_TERMS: usize = 512;

impl Tensor {
    /// Slides `weights`, of shape `[outputs, channels / groups, height, width]`, over these images of
    /// floats, and adds a `bias` for each output. It computes what PyTorch's `conv2d` does.
    ///
    /// The result has the images' dim order. The CPU is fastest on channels-last images.
    ///
    /// # Errors
    /// If the operands do not fit each other or the options, or memory runs out.
    pub fn conv2d(&self, weights: &Self, bias: Option<&Self>, options: Conv2d) -> Result<Self> {
        self.convolve(weights, bias, options, None)
    }

    /// As [`conv2d`](Self::conv2d), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn conv2d_into(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        options: Conv2d,
        destination: &Self,
    ) -> Result<()> {
        self.convolve(weights, bias, options, Some(destination)).map(drop)
    }

    fn convolve(
        &self,
        weights: &Self,
        bias: Option<&Self>,
        Conv2d { sliding, groups }: Conv2d,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let op = Op::Conv(Conv { sliding, groups });
        match bias {
            Some(bias) => ops::apply(&op, &[self, weights, bias], destination),
            None => ops::apply(&op, &[self, weights], destination),
        }
    }
}

pub(super) fn run(
    Conv { sliding, groups }: Conv,
    given @ [images, weights]: [&Tensor; 2],
    bias: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    if images.layout().is_empty() {
        let Some(bias) = bias else { return result.fill(0) };
        return bias.unsqueeze(1)?.unsqueeze(1)?.expand(result.shape())?.copy_into(result);
    }
    let [image, window] = given.map(|tensor| [tensor.shape()[2], tensor.shape()[3]]);
    let geometry = sliding.geometry("conv2d", image, window)?;
    let windows = |[images, weights]: [&Tensor; 2]| {
        Windows::new(Kind::Convolution, geometry, groups, result, images, Some(weights), bias)
    };
    let (outputs, terms) = (weights.shape()[0], weights.shape()[1..].iter().product::<usize>());
    if result.device().is_cpu() && suits_packing(groups, given) {
        ops::layer::convolve(Conv { sliding, groups }, given, bias, result)
    } else if outputs / groups < MIN_MATMUL_ROWS && terms <= MAX_DIRECT_TERMS {
        windows(given)?.run_directly()
    } else if result.device().is_cpu() {
        cpu::convolve(&windows(given)?)
    } else {
        let arranged = gpu::arranged_for_matrix_units(given)?;
        gpu::convolve(&windows(arranged.as_ref().map_or(given, |both| both.each_ref()))?)
    }
}

/// Whether the CPU's kernels for layers are the fastest. They pack the weights, and take channels-last
/// copies of other images and results.
fn suits_packing(groups: usize, [images, weights]: [&Tensor; 2]) -> bool {
    let (&[outputs, channels, rows, columns], layout) = (weights.shape(), images.layout()) else {
        return false;
    };
    let is_channels_last = layout.shape()[1] > 1 && layout.strides()[1] == 1;
    let is_suited = if outputs / groups < MIN_MATMUL_ROWS {
        is_channels_last && channels == 1 && outputs == groups && groups >= MIN_DEPTHWISE_CHANNELS
    } else {
        is_channels_last || rows * columns > 1 && outputs / groups >= MIN_PACKED_OUTPUTS
    };
    // A copy of broadcast images could be far larger than the result.
    is_suited && images.dtype() != DType::F64 && !layout.may_overlap_itself()
}
