//! Resampling on a GPU, with a thread for each output.

use core_graph::{Resample, ResampleKind, compute_dtype};
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments};

use super::Pass;
use crate::gpu::{self, Indexing, WalkArguments};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Resampling {
    kind: ResampleKind,
    result: DType,
    source: DType,
    indexing: Indexing,
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        result: Output<'a>,
        source: Input<'a>,
        spans: Input<'a>,
        /// The weights, the divisors, or the positions of an argmax.
        third: Input<'a>,
        taps: usize,
        tap_step: usize,
        index_scale: usize,
        /// Those of the resampled axis, in the source and in the positions.
        strides: [isize; 2],
        /// Over the outputs.
        walk: WalkArguments = (indexing, 4),
    }
}

impl KernelSpec for Resampling {
    fn source(&self) -> KernelSource {
        let Self { kind, result, source, indexing } = *self;
        let name = format!("resample_{kind:?}").to_lowercase();
        let (dtypes, is_float) = ([result, source, compute_dtype(source)], source.is_float());
        let source = gpu::in_groups(indexing.source(&name, framestride_shaders::RESAMPLE, &dtypes))
            .define("WEIGHTED", u8::from(kind == ResampleKind::Weighted))
            .define("MEAN", u8::from(kind == ResampleKind::Mean))
            .define("ARGMAX", u8::from(kind == ResampleKind::ArgMax))
            .define("FRACTION_BITS", if is_float { 0 } else { Resample::FRACTION_BITS })
            .define("IS_NAN(value)", if is_float { "isnan(value)" } else { "false" });
        Arguments::declare(source, "", indexing)
    }
}

pub(super) fn run(Pass { op, result, source, spans, third, plan }: &Pass) -> Result<()> {
    let (walk, queue) = (plan.walk(), result.queue());
    gpu::check_loops(op.name, queue.device(), op.taps, op.taps + 1)?;
    let largest = walk.count().max(source.shape()[op.axis].saturating_mul(op.index_scale.max(1)));
    let indexing = Indexing::new(walk.axes.len(), largest, [result, source, spans, third]);
    let spec =
        Resampling { kind: op.kind, result: result.dtype(), source: source.dtype(), indexing };
    let kernel = queue.device().kernel(&spec)?;
    let arguments = Arguments {
        result: Output(result.buffer()),
        source: Input(source.buffer()),
        spans: Input(spans.buffer()),
        third: Input(third.buffer()),
        taps: op.taps,
        tap_step: op.step,
        index_scale: op.index_scale,
        strides: plan.strides,
        walk: WalkArguments::new(&walk, indexing),
    };
    let threads = [walk.count()];
    let launch =
        Launch::new(&threads).work_per_thread(op.taps.saturating_mul(8).saturating_add(64));
    // SAFETY: every tap of a table is within the source, and one thread stores each output.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(drop)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    let usual = [
        (ResampleKind::Weighted, DType::F32, DType::F32),
        (ResampleKind::Weighted, DType::U8, DType::U8),
        (ResampleKind::Mean, DType::F32, DType::F32),
        (ResampleKind::Maximum, DType::F32, DType::F32),
        (ResampleKind::ArgMax, DType::I64, DType::F32),
    ];
    let indexing = Indexing::USUAL;
    gpu::sources(usual.map(|(kind, result, source)| Resampling { kind, result, source, indexing }))
}
