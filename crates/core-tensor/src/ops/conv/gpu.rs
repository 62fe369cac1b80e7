//! Convolution on a GPU, as an implicit GEMM: a matrix multiplication that gathers the images'
//! patches as it loads them.

use core_graph::Sliding;
use core_types::{DType, DimOrder, Layout, Result};

use crate::Tensor;
use crate::gpu::variants::{self, Problem, Variant, Variants};
use crate::ops::matmul::gpu::fragments;
use crate::ops::matmul::gpu::tiled::{OnMatrixUnits, Patches, Tiled};
use crate::ops::matmul::gpu::variants::{CHECKED_SIZE, size_class};
use crate::ops::window::{Kind, Windows};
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

pub(super) fn convolve(windows: &Windows) -> Result<()> {
    let (tiled, device) = (as_matmul(windows), windows.result.device());
    let mut matrix_units = tiled.on_matrix_units().filter(|_| tiled.is_k_major == [true; 2]);
    if let Some(units) = matrix_units {
        let problem = ConvProblem {
            dtype: windows.result.dtype(),
            sizes: size_class(device.info().class(), tiled.sizes()),
            is_result_channels_last: tiled.is_column_major(),
            matrix_units: units,
        };
        if variants::choose(device, problem)? == Variant::Plain {
            matrix_units = None;
        }
    }
    // SAFETY: the axes are those of the tensors' own layouts, the kernel skips the padding, and
    // `matrix_units` was made for these tensors.
    unsafe { tiled.launch(matrix_units) }
}

fn as_matmul(Windows { result, source, weights, bias, plan }: &Windows) -> Tiled<'_> {
    let (geometry, [channels, rows, columns]) = (&plan.geometry, plan.taps);
    let taps =
        if plan.is_channels_last() { [channels, columns, rows] } else { [columns, rows, channels] };
    let pixels = [plan.pixels[1], plan.pixels[0], plan.batch];
    let nearest_tap =
        taps.iter().find(|tap| tap.size > 1).map_or(isize::MAX, |tap| tap.strides[2].abs());
    Tiled {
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
    }
}

/// Puts an axis's strides in the order of a matmul's operands, where the weights are the left
/// matrix.
fn as_matmul_axis(Axis { size, strides: [result, image, weights, bias, ..] }: Axis<6>) -> Axis<4> {
    Axis { size, strides: [result, weights, image, bias] }
}

/// A class of convolutions of channels-last images and weights. Its sample has a padded window of 3
/// by 3, and a bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ConvProblem {
    dtype: DType,
    /// The number of groups, and then M, N and K of the implicit GEMM.
    sizes: [usize; 4],
    is_result_channels_last: bool,
    matrix_units: OnMatrixUnits,
}

impl ConvProblem {
    const IMAGE: [usize; 2] = [6, 8];
    const WINDOW: [usize; 2] = [3, 3];
}

impl Problem for ConvProblem {
    fn variants(&self) -> Variants {
        [Variant::MatrixUnits][..].into()
    }

    fn for_check(self) -> Self {
        Self { sizes: [1, CHECKED_SIZE, CHECKED_SIZE, CHECKED_SIZE], ..self }
    }

    fn operands(&self) -> Result<Vec<(Layout, DType)>> {
        let ([height, width], [rows, columns]) = (Self::IMAGE, Self::WINDOW);
        let [groups, outputs, pixels, k] = self.sizes;
        let batch = (groups * pixels).div_ceil(height * width);
        let channels = k.div_ceil(rows * columns).next_multiple_of(fragments::VECTOR_ELEMENTS);
        let (last, result) = (DimOrder::channels_last(4)?, [batch, outputs, height, width]);
        let layouts = [
            match self.is_result_channels_last {
                true => Layout::with_dim_order(&result, &last)?,
                false => Layout::contiguous(&result)?,
            },
            Layout::with_dim_order(&[batch, channels, height, width], &last)?,
            Layout::with_dim_order(&[outputs, channels, rows, columns], &last)?,
            Layout::contiguous(&[outputs])?,
        ];
        Ok(layouts.map(|layout| (layout, self.dtype)).into())
    }

    fn run(&self, variant: Variant, tensors: &[Tensor]) -> Result<()> {
        let sliding = Sliding { stride: [1; 2], padding: [1; 2], dilation: [1; 2] };
        let geometry = sliding.geometry("conv2d", Self::IMAGE, Self::WINDOW)?;
        let (result, images, weights, bias) =
            (&tensors[0], &tensors[1], tensors.get(2), tensors.get(3));
        let windows = Windows::new(Kind::Convolution, geometry, 1, result, images, weights, bias)?;
        let matrix_units = (variant == Variant::MatrixUnits).then_some(self.matrix_units);
        // SAFETY: the axes are those of the tensors' own layouts, which are dense and have the
        // orders that `matrix_units` was made for. The channels are a multiple of a vector.
        unsafe { as_matmul(&windows).launch(matrix_units) }
    }
}
