//! Convolution on a GPU, as an implicit GEMM: a matrix multiplication that gathers the images'
//! patches as it loads them.

use core_types::{DimOrder, Result};

use crate::Tensor;
use crate::ops::matmul::gpu::fragments;
use crate::ops::matmul::gpu::tiled::{Patches, Tiled};
use crate::ops::window::Windows;
use crate::walk::{Axis, Walk};

/// Converts the images and the weights to channels-last, if that lets matrix units multiply them.
/// The copies take far less time than the matrix units save.
pub(super) fn arranged_for_matrix_units(operands: [&Tensor; 2]) -> Result<Option<[Tensor; 2]>> {
    let [images, weights] = operands;
    let has_units = fragments::units_for(images.device(), images.dtype()).is_some();
    // A broadcast operand may be far larger than its memory.
    let is_stored = |tensor: &Tensor| tensor.layout().element_count() <= tensor.buffer().len();
    if !has_units
        || !weights.shape()[1].is_multiple_of(fragments::VECTOR_ELEMENTS)
        || !operands.into_iter().all(is_stored)
    {
        return Ok(None);
    }
    let order = DimOrder::channels_last(4)?;
    let arranged = |tensor: &Tensor| match tensor.layout().is_channels_last() {
        true => Ok(tensor.clone()),
        false => tensor.to_dim_order(&order, None),
    };
    Ok(Some([arranged(images)?, arranged(weights)?]))
}

pub(super) fn convolve(Windows { result, source, weights, bias, plan }: &Windows) -> Result<()> {
    let (geometry, [channels, rows, columns]) = (&plan.geometry, plan.taps);
    let taps =
        if plan.is_channels_last() { [channels, columns, rows] } else { [columns, rows, channels] };
    let pixels = [plan.pixels[1], plan.pixels[0], plan.batch];
    let nearest_tap =
        taps.iter().find(|tap| tap.size > 1).map_or(isize::MAX, |tap| tap.strides[2].abs());
    let tiled = Tiled {
        operation: "conv2d",
        tensors: [result, weights.as_ref().expect("a convolution has weights"), source],
        bias: bias.as_ref(),
        batch: Walk::new(
            [as_matmul_axis(plan.groups)],
            as_matmul_axis(Axis { size: 1, strides: plan.start }).strides,
        ),
        rows: as_matmul_axis(plan.outputs),
        columns: pixels.map(as_matmul_axis).into(),
        k: taps.map(as_matmul_axis).into(),
        is_k_major: [nearest_tap < plan.outputs.strides[2].abs(), plan.is_channels_last()],
        patches: Some(Patches {
            taps: [4, 5].map(|y_or_x| taps.map(|tap| tap.strides[y_or_x])),
            stride: geometry.stride,
            padding: geometry.padding,
            image: geometry.image,
            image_strides: plan.image_strides,
            reach: geometry.reach,
        }),
    };
    // SAFETY: the axes are those of the tensors' own layouts, and the kernel skips the padding.
    unsafe { tiled.launch() }
}

/// Puts an axis's strides in the order of a matmul's operands, where the weights are the left
/// matrix.
fn as_matmul_axis(Axis { size, strides: [result, image, weights, bias, ..] }: Axis<6>) -> Axis<4> {
    Axis { size, strides: [result, weights, image, bias] }
}
