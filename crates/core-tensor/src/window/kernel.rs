//! Convolution and pooling on a GPU.

use core_types::internal::KernelSpec;
use core_types::{Argument, DType, DimOrder, KernelSource, Launch, ParameterType, Result};

use super::{Kind, Plan, Windows};
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::product::fragments;
use crate::product::kernel::{Patches, Tiled};
use crate::walk::{Axis, Walk};

/// The walk has the batch, the groups, their outputs, the rows and the columns.
pub(super) const RANK: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Direct {
    kind: Kind,
    dtype: DType,
    indexing: Indexing,
}

impl KernelSpec for Direct {
    fn source(&self) -> KernelSource {
        let Self { kind, dtype, indexing } = *self;
        let source = indexing.source(
            &format!("direct_{}", kind.operation()),
            framestride_shaders::WINDOW,
            &[dtype],
        );
        let source = declare_window(source, kind, dtype);
        let source = gpu::declare_arrays(source, 3, &["window", "steps", "weight_steps"]);
        indexing.declare_walk(gpu::declare_arrays(source, 2, &["dilation", "image"]), "", 6)
    }
}

/// Adds the definitions and the first parameters of a kernel that computes windows directly.
pub(super) fn declare_window(source: KernelSource, kind: Kind, dtype: DType) -> KernelSource {
    let source = (gpu::in_groups(source).define("MAXIMUM", u8::from(kind == Kind::Maximum)))
        .define("AVERAGE", u8::from(kind == Kind::Average))
        .define("IS_NAN(value)", if dtype.is_float() { "isnan(value)" } else { "false" })
        .parameter("has_bias", ParameterType::U32)
        .parameter("result", ParameterType::Output);
    gpu::declare(source, ParameterType::Input, &["source", "weights", "bias"])
}

pub(super) fn run(
    Windows { result, source, weights, bias, plan }: &Windows,
    walk: &Walk<6>,
) -> Result<()> {
    let (Plan { kind, geometry, taps, image_strides, .. }, queue) = (plan, result.queue());
    let iterations = taps
        .iter()
        .rev()
        .fold(0, |inner: usize, tap| (inner + 1).saturating_mul(tap.size).min(usize::MAX / 2) + 1);
    gpu::check_loops(kind.operation(), queue.device(), plan.terms(), iterations)?;
    let tensors = [Some(result), Some(source), weights.as_ref(), bias.as_ref()];
    let largest = walk.count().max(geometry.reach).max(plan.terms());
    let indexing =
        Indexing { rank: RANK, ..Indexing::new(RANK, largest, tensors.into_iter().flatten()) };
    let kernel = queue.device().kernel(&Direct { kind: *kind, dtype: result.dtype(), indexing })?;

    let steps = [taps[0].strides[1], image_strides[0], image_strides[1]];
    let arrays: [&[isize]; 5] = [
        &taps.map(|tap| tap.size as isize),
        &steps,
        &taps.map(|tap| tap.strides[2]),
        &geometry.dilation,
        &geometry.image,
    ];
    let (walk_arguments, nothing) = (WalkArguments::new(walk, indexing), queue.allocate(0)?);
    let arguments: gpu::Arguments<'_> = [gpu::flags([bias.is_some()])]
        .into_iter()
        .chain(tensors.map(|tensor| tensor.map_or(&nothing, Tensor::buffer).into()))
        .chain(arrays.map(Argument::Indices))
        .chain(walk_arguments.list())
        .collect();
    let threads = [walk.count()];
    let launch = Launch::new(&threads).work_per_thread(plan.terms().saturating_mul(16));
    // SAFETY: the kernel reads only pixels that are in the image, and one thread stores each output.
    unsafe { queue.launch(&kernel, &launch, &arguments) }.map(drop)
}

/// The images and the weights with their channels innermost, if that lets matrix units multiply them.
/// The copies take far less time than the units save.
pub(super) fn arranged_for_matrix_units(operands: [&Tensor; 2]) -> Result<Option<[Tensor; 2]>> {
    let [images, weights] = operands;
    let has_units = fragments::units_for(images.device(), images.dtype()).is_some();
    // A broadcast operand may be far larger than its memory.
    let is_stored = |tensor: &Tensor| tensor.layout().element_count() <= tensor.buffer().len();
    if !has_units
        || !weights.shape()[1].is_multiple_of(fragments::RUN)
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

/// As a product of matrices.
pub(super) fn convolve(Windows { result, source, weights, bias, plan }: &Windows) -> Result<()> {
    let (geometry, [channels, rows, columns]) = (&plan.geometry, plan.taps);
    let taps = if plan.has_channels_inside() {
        [channels, columns, rows]
    } else {
        [columns, rows, channels]
    };
    let pixels = [plan.pixels[1], plan.pixels[0], plan.batch];
    let nearest_tap =
        taps.iter().find(|tap| tap.size > 1).map_or(isize::MAX, |tap| tap.strides[2].abs());
    let tiled = Tiled {
        operation: "conv2d",
        tensors: [result, weights.as_ref().expect("a convolution has weights"), source],
        bias: bias.as_ref(),
        batch: Walk::new(
            [as_product(plan.groups)],
            as_product(Axis { size: 1, strides: plan.start }).strides,
        ),
        rows: as_product(plan.outputs),
        columns: pixels.map(as_product).into(),
        depth: taps.map(as_product).into(),
        is_by_depth: [nearest_tap < plan.outputs.strides[2].abs(), plan.has_channels_inside()],
        patches: Some(Patches {
            taps: [4, 5].map(|side| taps.map(|tap| tap.strides[side])),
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

/// The weights are the left matrix.
fn as_product(Axis { size, strides: [result, image, weights, bias, ..] }: Axis<6>) -> Axis<4> {
    Axis { size, strides: [result, weights, image, bias] }
}

pub(crate) fn standard() -> Vec<KernelSource> {
    let indexing = Indexing { rank: RANK, is_wide: false };
    gpu::sources([Kind::Maximum, Kind::Average, Kind::Convolution].map(|kind| Direct {
        kind,
        dtype: DType::F32,
        indexing,
    }))
}
