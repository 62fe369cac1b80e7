//! Cumulative sums on a GPU.
//!
//! Each thread takes a short chunk of a line. One pass sums the chunks, those totals are scanned in
//! the same way, and a second pass starts each chunk from the total before it. No chain of
//! additions is long, so the rounding error stays small.

use core_graph::compute_dtype;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use crate::Tensor;
use crate::destination::layout_like;
use crate::gpu::{self, Indexing};
use crate::ops::lines::{LineArguments, Lines};

const CHUNK: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Scan {
    from: DType,
    to: DType,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        /// The result is the total of each chunk, in the compute dtype.
        writes_totals,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        source: Input<'a>,
        result: Output<'a>,
        /// The sum of each line up to the end of each chunk.
        carries: Input<'a>,
        flags: Flags,
        /// The length of a line.
        size: usize,
        /// The stride of each of the three buffers along the axis.
        steps: [isize; 3],
        lines: LineArguments = (indexing, 3),
    }
}

impl KernelSpec for Scan {
    fn source(&self) -> KernelSource {
        let Self { from, to, indexing } = *self;
        let source =
            indexing.source("cumsum", framestride_shaders::SCAN, &[from, to, compute_dtype(to)]);
        let source = gpu::in_groups(source)
            .define("CHUNK", CHUNK)
            .define("IS_FLOAT", u8::from(to.is_float()));
        Arguments::declare(source, "", indexing)
    }
}

/// The tensors are trimmed and real.
pub(super) fn run(axis: usize, source: &Tensor, result: &Tensor) -> Result<()> {
    let (queue, size, to) = (result.queue(), source.shape()[axis], result.dtype());
    let (chunks, nothing) = (size.div_ceil(CHUNK), queue.allocate(0)?);
    let pass = |written: &Tensor, carries: Option<&Tensor>, writes_totals| {
        let operands = [source, written, carries.unwrap_or(written)];
        let lines = Lines::new(source.shape(), axis, operands);
        let largest = source.layout().element_count() + CHUNK;
        let indexing = Indexing::new(lines.starts.axes.len(), largest, operands);
        let kernel = queue.device().kernel(&Scan { from: source.dtype(), to, indexing })?;
        let arguments = Arguments {
            source: Input(source.buffer()),
            result: Output(written.buffer()),
            carries: Input(carries.map_or(&nothing, Tensor::buffer)),
            flags: Flags { writes_totals },
            size,
            steps: lines.along.strides,
            lines: LineArguments::new(&lines, chunks, indexing),
        };
        let threads = [lines.starts.count() * chunks];
        let launch = Launch::new(&threads).work_per_thread(32 * CHUNK);
        // SAFETY: each thread stays in its own chunk of a line, and reads a carry only if there is a
        // chunk before that.
        unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(drop)
    };
    if chunks == 1 {
        return pass(result, None, false);
    }
    let mut shape = source.shape().to_vec();
    shape[axis] = chunks;
    let scratch =
        || Tensor::allocate(layout_like(&shape, source.layout())?, compute_dtype(to), queue);
    let (totals, carries) = (scratch()?, scratch()?);
    pass(&totals, None, true)?;
    run(axis, &totals, &carries)?;
    pass(result, Some(&carries), false)
}

pub(in crate::ops) fn standard() -> Vec<KernelSource> {
    use DType::*;
    let usual = [(F32, F32), (F16, F16), (Bool, I64), (I32, I64), (I64, I64)];
    let usual = usual.map(|(from, to)| Scan { from, to, indexing: Indexing::USUAL });
    gpu::sources(usual.into_iter().chain([Scan { indexing: Indexing::LARGEST, ..usual[0] }]))
}
