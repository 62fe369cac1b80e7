//! Pooling, and convolutions with few outputs in a group, on a GPU.

pub(crate) mod strips;

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments};

use super::{Kind, Plan, Windows};
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::walk::Walk;

/// The walk has the batch, the groups, their outputs, the rows and the columns.
const RANK: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Direct {
    kind: Kind,
    dtype: DType,
    indexing: Indexing,
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        has_bias: u32,
        result: Output<'a>,
        source: Input<'a>,
        weights: Input<'a>,
        bias: Input<'a>,
        /// The channels, rows and columns of a window.
        window: [isize; 3],
        /// The strides along those three axes in the image, and in the weights.
        source_strides: [isize; 3],
        weight_strides: [isize; 3],
        dilation: [isize; 2],
        image: [isize; 2],
        /// Over the outputs.
        walk: WalkArguments = (indexing, 6),
    }
}

impl KernelSpec for Direct {
    fn source(&self) -> KernelSource {
        let Self { kind, dtype, indexing } = *self;
        let source = indexing.source(
            &format!("direct_{}", kind.operation()),
            framestride_shaders::WINDOW,
            &[dtype],
        );
        Arguments::declare(define_kind(source, kind, dtype), "", indexing)
    }
}

/// Adds the definitions that both `window.c` and `window_strip.c` need.
fn define_kind(source: KernelSource, kind: Kind, dtype: DType) -> KernelSource {
    (gpu::in_groups(source).define("MAXIMUM", u8::from(kind == Kind::Maximum)))
        .define("AVERAGE", u8::from(kind == Kind::Average))
        .define("IS_NAN(value)", if dtype.is_float() { "isnan(value)" } else { "false" })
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

    let nothing = queue.allocate(0)?;
    let arguments = Arguments {
        has_bias: bias.is_some().into(),
        result: Output(result.buffer()),
        source: Input(source.buffer()),
        weights: Input(weights.as_ref().map_or(&nothing, Tensor::buffer)),
        bias: Input(bias.as_ref().map_or(&nothing, Tensor::buffer)),
        window: taps.map(|tap| tap.size as isize),
        source_strides: [taps[0].strides[1], image_strides[0], image_strides[1]],
        weight_strides: taps.map(|tap| tap.strides[2]),
        dilation: geometry.dilation,
        image: geometry.image,
        walk: WalkArguments::new(walk, indexing),
    };
    let threads = [walk.count()];
    let launch = Launch::new(&threads).work_per_thread(plan.terms().saturating_mul(16));
    // SAFETY: the kernel reads only pixels that are in the image, and one thread stores each output.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(drop)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    let indexing = Indexing { rank: RANK, is_wide: false };
    gpu::sources([Kind::Maximum, Kind::Average, Kind::Convolution].map(|kind| Direct {
        kind,
        dtype: DType::F32,
        indexing,
    }))
}
