//! Convolution over three axes, as 2-D convolutions.

use core_graph::compute_dtype;
use core_types::{DType, Layout, Result};

use super::spatial::Operands;
use crate::Tensor;
use crate::ops::window::axis::{WindowAxis, channels_last};

/// The input and the result are not empty.
pub(super) fn convolve(
    operands: Operands<'_>,
    [depth, height, width]: [WindowAxis; 3],
    result: &Tensor,
) -> Result<()> {
    let Operands { input, weights, groups, .. } = operands;
    if height.is_identity() && width.is_identity() {
        let (weights, pixels) = (&weights.squeeze(4)?, height.input * width.input);
        let axes = [depth, WindowAxis::identity(pixels)];
        as_images(Operands { weights, ..operands }, Merge::Pixels, axes, result)
    } else if (depth.window, depth.padding) == (1, 0) {
        let (input, weights) = (&frames(input, depth, 0, depth.output)?, &weights.squeeze(2)?);
        as_images(Operands { input, weights, ..operands }, Merge::Frames, [height, width], result)
    } else if groups > 1 && weights.shape()[1] == 1 {
        sum_over_depth(operands, [depth, height, width], result)
    } else {
        unfold_depth(operands, [depth, height, width], result)
    }
}

/// Which two axes become one, so that volumes become images.
#[derive(Clone, Copy)]
enum Merge {
    /// The batch and the depth.
    Frames,
    /// The height and the width.
    Pixels,
}

impl Merge {
    /// The images, if the strides allow a view. Those of a channels-last tensor do.
    fn view(self, volumes: &Tensor) -> Result<Option<Tensor>> {
        let [batch, channels, depth, height, width] = std::array::from_fn(|at| volumes.shape()[at]);
        let layout = match self {
            Self::Pixels => volumes.layout().reshape(&[batch, channels, depth, height * width]),
            Self::Frames => (volumes.layout().permute(&[0, 2, 1, 3, 4])?).reshape(&[
                batch * depth,
                channels,
                height,
                width,
            ]),
        };
        layout?.map(|layout| volumes.view(layout)).transpose()
    }
}

/// Runs one 2-D convolution, whose weights have rank 4, on volumes.
fn as_images(
    operands: Operands<'_>,
    merge: Merge,
    axes: [WindowAxis; 2],
    result: &Tensor,
) -> Result<()> {
    match (merge.view(operands.input)?, merge.view(result)?) {
        (Some(input), Some(result)) => {
            Operands { input: &input, ..operands }.convolve(&axes, &result)
        }
        (None, _) => {
            let input = &operands.input.to_dim_order(&channels_last(5)?, None)?;
            as_images(Operands { input, ..operands }, merge, axes, result)
        }
        (_, None) => {
            let dense = new_volumes(result.shape(), result.dtype(), result)?;
            as_images(operands, merge, axes, &dense)?;
            dense.copy_into(result)
        }
    }
}

/// Gives each output frame all the input frames of its window as channels.
fn unfold_depth(
    operands: Operands<'_>,
    [depth, height, width]: [WindowAxis; 3],
    result: &Tensor,
) -> Result<()> {
    let Operands { input, weights, groups, .. } = operands;
    let (batch, outputs, channels) = (input.shape()[0], weights.shape()[0], weights.shape()[1]);
    let (terms, volume) = (depth.window * channels, [depth.output, height.input, width.input]);
    let shape = [&[batch, groups * terms][..], &volume].concat();
    let unfolded = new_volumes(&shape, input.dtype(), result)?;
    // Splitting an axis always gives a view.
    let by_tap =
        unfolded.reshape(&[&[batch, groups, depth.window, channels][..], &volume].concat())?;
    let grouped = input.reshape(&[&[batch, groups, channels], &input.shape()[2..]].concat())?;
    for tap in 0..depth.window {
        copy_frames(&grouped, depth, tap, &by_tap.select(2, tap)?)?;
    }
    let weights =
        &weights.transpose(1, 2)?.reshape(&[outputs, terms, height.window, width.window])?;
    let operands = Operands { input: &unfolded, weights, ..operands };
    as_images(operands, Merge::Frames, [height, width], result)
}

/// Adds a 2-D convolution for each tap of the depth. Unfolding would make a depthwise convolution a
/// grouped one, which is far slower.
fn sum_over_depth(
    Operands { input, weights, bias, groups }: Operands<'_>,
    [depth, height, width]: [WindowAxis; 3],
    result: &Tensor,
) -> Result<()> {
    let dtype = compute_dtype(input.dtype());
    let (weights, bias) = (weights.cast(dtype)?, bias.map(|bias| bias.cast(dtype)).transpose()?);
    let shape = [input.shape()[0], groups, depth.output, height.input, width.input];
    let term = |tap: usize| {
        let frames = new_volumes(&shape, dtype, result)?;
        copy_frames(input, depth, tap, &frames)?;
        let (weights, bias) = (&weights.select(2, tap)?, bias.as_ref().filter(|_| tap == 0));
        let term = new_volumes(result.shape(), dtype, result)?;
        let operands = Operands { input: &frames, weights, bias, groups };
        as_images(operands, Merge::Frames, [height, width], &term).map(|()| term)
    };
    (1..depth.window).try_fold(term(0)?, |total, tap| total.add(term(tap)?))?.cast_into(result)
}

/// A new channels-last tensor on the queue of `beside`.
fn new_volumes(shape: &[usize], dtype: DType, beside: &Tensor) -> Result<Tensor> {
    Tensor::allocate(Layout::with_dim_order(shape, &channels_last(5)?)?, dtype, beside.queue())
}

/// A view of `count` frames, a stride apart from frame `first` on.
fn frames(input: &Tensor, depth: WindowAxis, first: usize, count: usize) -> Result<Tensor> {
    input.slice(-3, first.., depth.stride.min(depth.input) as isize)?.slice(-3, ..count, 1)
}

/// For each output frame, copies the input frame that lies under `tap`, or zeros for padding.
fn copy_frames(input: &Tensor, depth: WindowAxis, tap: usize, to: &Tensor) -> Result<()> {
    let inside = depth.inside(depth.position(0, tap), depth.stride, depth.output);
    to.slice(-3, ..inside.start, 1)?.fill(0)?;
    to.slice(-3, inside.end.., 1)?.fill(0)?;
    if inside.is_empty() {
        return Ok(());
    }
    let first = depth.position(inside.start, tap) as usize;
    frames(input, depth, first, inside.len())?.cast_into(&to.slice(-3, inside, 1)?)
}
