//! A merge sort on a GPU. Each pass merges several sorted runs into one, and keeps only as many of
//! its first elements as the result has.

use core_graph::Argsort;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::ops::lines::Lines;

/// How many single elements the first pass merges.
const FIRST_WAYS: usize = 64;
/// How many runs each later pass merges.
const WAYS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Sort {
    dtype: DType,
    indexing: Indexing,
}

impl Sort {
    fn key(self) -> DType {
        if self.dtype.size() == 8 { DType::I64 } else { DType::I32 }
    }

    fn index(self) -> DType {
        if self.indexing.is_wide { DType::I64 } else { DType::I32 }
    }
}

kernel_flags! {
    struct Flags {
        is_descending,
        is_first_pass,
        is_last_pass,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        /// In the first pass, the source.
        keys: Input<'a>,
        indices: Input<'a>,
        merged_keys: Output<'a>,
        /// In the last pass, the result.
        merged_indices: Output<'a>,
        flags: Flags,
        ways: i32,
        /// The length of a line.
        size: usize,
        runs: Runs = (),
        merged: Runs = (),
        /// The strides of the source and of the result along the axis.
        steps: [isize; 2],
        walk: WalkArguments = (indexing, 2),
    }
}

kernel_arguments! {
    /// The sorted runs of one line, which lie one after another in scratch.
    #[derive(Clone, Copy)]
    struct Runs() {
        count: usize,
        /// How many elements of the source each run but the last stands for.
        span: usize,
        /// How many of those it has room for.
        kept: usize,
    }
}

impl KernelSpec for Sort {
    fn source(&self) -> KernelSource {
        // Floats are compared by their bits, so no subnormal is flushed, and `f64` needs no support.
        let (word, infinity) = match self.dtype {
            DType::F16 => (DType::I16, Some("0x7c00")),
            DType::BF16 => (DType::I16, Some("0x7f80")),
            DType::F32 => (DType::I32, Some("0x7f800000")),
            DType::F64 => (DType::I64, Some("0x7ff0000000000000L")),
            other => (other, None),
        };
        let (name, dtypes) = (format!("sort_{}", self.dtype), [word, self.key(), self.index()]);
        let mut source = self.indexing.source(&name, framestride_shaders::SORT, &dtypes);
        if let Some(infinity) = infinity {
            let magnitude_bits = i64::MAX >> (64 - 8 * word.size());
            let suffix = if word == DType::I64 { "L" } else { "" };
            source = (source.define("INFINITY_BITS", infinity))
                .define("MAGNITUDE_BITS", format_args!("{magnitude_bits:#x}{suffix}"));
        }
        Arguments::declare(gpu::in_groups(source), "", self.indexing)
    }
}

/// The tensors are trimmed.
pub(super) fn run(
    argsort: Argsort,
    Lines { starts, along }: &Lines<2>,
    source: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let (queue, size) = (result.queue(), along.size);
    // The last run has room for as many elements as the others, so scratch can be twice the source.
    let largest = 2 * starts.count() * size;
    let indexing = Indexing::new(starts.axes.len(), largest, [source, result]);
    let sort = Sort { dtype: source.dtype(), indexing };
    let (kernel, nothing) = (queue.device().kernel(&sort)?, queue.allocate(0)?);

    let mut runs = Runs { count: size, span: 1, kept: 1 };
    let mut read = [source.buffer().clone(), nothing.clone()];
    loop {
        let is_first_pass = runs.span == 1;
        let ways = if is_first_pass { FIRST_WAYS } else { WAYS };
        let span = size.min(runs.span * ways);
        let merged = Runs { count: size.div_ceil(span), span, kept: span.min(argsort.count) };
        let is_last_pass = merged.count == 1;
        let written = if is_last_pass {
            [nothing.clone(), result.buffer().clone()]
        } else {
            let shape = [starts.count(), merged.count, merged.kept];
            let scratch =
                |dtype| Tensor::empty(&shape, dtype, queue).map(|new| new.buffer().clone());
            [scratch(sort.key())?, scratch(sort.index())?]
        };
        let arguments = Arguments {
            keys: Input(&read[0]),
            indices: Input(&read[1]),
            merged_keys: Output(&written[0]),
            merged_indices: Output(&written[1]),
            flags: Flags { is_descending: argsort.is_descending, is_first_pass, is_last_pass },
            ways: ways as i32,
            size,
            runs,
            merged,
            steps: along.strides,
            walk: WalkArguments::new(starts, indexing),
        };
        let threads = [starts.count() * runs.count * runs.kept];
        let launch = Launch::new(&threads).work_per_thread(32 * FIRST_WAYS);
        // SAFETY: the kernel reads only the runs of a thread's own line. Keys are totally ordered, so
        // each element gets a place of its own, and is stored only if the merged run has room for it.
        unsafe { queue.launch(&kernel, &launch, &arguments.list()) }?;
        if is_last_pass {
            return Ok(());
        }
        drop(arguments);
        (runs, read) = (merged, written);
    }
}

pub(in crate::ops) fn standard() -> Vec<KernelSource> {
    let dtypes = [DType::F32, DType::F16, DType::I64, DType::Bool];
    let usual = dtypes.map(|dtype| Sort { dtype, indexing: Indexing::USUAL });
    gpu::sources(usual.into_iter().chain([Sort { indexing: Indexing::LARGEST, ..usual[0] }]))
}
