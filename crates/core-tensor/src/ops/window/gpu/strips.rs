//! Depthwise convolution and pooling on a GPU, for the small square windows that models use.

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments};

use super::{RANK, define_kind};
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::ops::window::{Kind, Plan, Windows};
use crate::walk::Walk;

/// Each window size and row stride needs a kernel of its own, so only the usual ones have one.
const WINDOW_SIZES: [usize; 4] = [2, 3, 5, 7];
const ROW_STRIDES: [isize; 2] = [1, 2];
/// How many vertically adjacent outputs one thread computes.
const STRIP: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Strips {
    kind: Kind,
    window_size: usize,
    row_stride: isize,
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
        /// The y at which the windows of the last output row start. The last strip may extend
        /// beyond that row.
        last_top: isize,
        /// The stride of a row in the result.
        result_row: isize,
        /// The strides of a row and a column in the image, and in the weights.
        source_strides: [isize; 2],
        weight_strides: [isize; 2],
        image: [isize; 2],
        /// Over the strips.
        walk: WalkArguments = (indexing, 6),
    }
}

impl KernelSpec for Strips {
    fn source(&self) -> KernelSource {
        let Self { kind, window_size, row_stride, dtype, indexing } = *self;
        let name = format!("{}_{window_size}x{window_size}_stride{row_stride}", kind.operation());
        let source = (indexing.source(&name, framestride_shaders::WINDOW_STRIP, &[dtype]))
            .define("WINDOW_SIZE", window_size)
            .define("ROW_STRIDE", row_stride)
            .define("STRIP", STRIP);
        Arguments::declare(define_kind(source, kind, dtype), "", indexing)
    }
}

/// Runs the operation if a strip kernel suits its window, and returns whether one did.
pub(in crate::ops::window) fn run_if_suited(
    Windows { result, source, weights, bias, plan }: &Windows,
) -> Result<bool> {
    let Plan { kind, geometry, batch, groups, outputs, pixels: [rows, columns], taps, .. } = plan;
    let (window_size, row_stride) = (geometry.window[0], geometry.stride[0]);
    let is_usual = taps.map(|tap| tap.size) == [1, window_size, window_size]
        && WINDOW_SIZES.contains(&window_size)
        && ROW_STRIDES.contains(&row_stride)
        && geometry.dilation == [1; 2];
    if !is_usual || rows.size < STRIP {
        return Ok(false);
    }
    let walk = Walk::new([*columns, rows.in_chunks(STRIP), *outputs, *groups, *batch], plan.start);
    let tensors = [Some(result), Some(source), weights.as_ref(), bias.as_ref()];
    let largest = walk.count().max(geometry.reach.saturating_add(STRIP * row_stride as usize));
    let indexing =
        Indexing { rank: RANK, ..Indexing::new(RANK, largest, tensors.into_iter().flatten()) };
    let (queue, dtype) = (result.queue(), result.dtype());
    let kernel =
        queue.device().kernel(&Strips { kind: *kind, window_size, row_stride, dtype, indexing })?;

    let nothing = queue.allocate(0)?;
    let arguments = Arguments {
        has_bias: bias.is_some().into(),
        result: Output(result.buffer()),
        source: Input(source.buffer()),
        weights: Input(weights.as_ref().map_or(&nothing, Tensor::buffer)),
        bias: Input(bias.as_ref().map_or(&nothing, Tensor::buffer)),
        last_top: rows.advance(plan.start, rows.size - 1)[4],
        result_row: rows.strides[0],
        source_strides: plan.image_strides,
        weight_strides: [taps[1].strides[2], taps[2].strides[2]],
        image: geometry.image,
        walk: WalkArguments::new(&walk, indexing),
    };
    let threads = [walk.count()];
    let launch = Launch::new(&threads).work_per_thread(8 * STRIP * plan.terms());
    // SAFETY: the kernel reads only pixels that are in the image, and one thread stores each output.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(|_| true)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    let indexing = Indexing { rank: RANK, is_wide: false };
    let usual = [(Kind::Convolution, 3, 1), (Kind::Convolution, 3, 2), (Kind::Maximum, 3, 2)];
    gpu::sources(usual.map(|(kind, window_size, row_stride)| Strips {
        kind,
        window_size,
        row_stride,
        dtype: DType::F32,
        indexing,
    }))
}
