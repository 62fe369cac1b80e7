//! Gathering on a GPU.

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments};

use super::Plan;
use crate::Tensor;
use crate::gpu::{self, Indexing, WalkArguments};

/// How many elements a thread moves.
const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Gather {
    word: DType,
    indexing: Indexing,
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        result: Output<'a>,
        source: Input<'a>,
        indices: Input<'a>,
        index_bytes: i32,
        /// The source's size along the axis.
        size: usize,
        /// The source's stride along the axis.
        step: isize,
        walk: WalkArguments = (indexing, 3),
    }
}

impl KernelSpec for Gather {
    fn source(&self) -> KernelSource {
        let source = self.indexing.source("gather", framestride_shaders::GATHER, &[self.word]);
        Arguments::declare(gpu::in_groups(source).define("LANES", LANES), "", self.indexing)
    }
}

/// The tensors are trimmed, and an element has at most 8 bytes.
pub(super) fn run(Plan { walk, step, bounds }: &Plan, operands: &[Tensor; 3]) -> Result<()> {
    let ([result, source, indices], row) = (operands, walk.axes[0]);
    let indexing = Indexing::new(walk.axes.len(), bounds.size.max(walk.count() + LANES), operands);
    let word = gpu::integer_of_same_size(source.dtype());
    let kernel = result.device().kernel(&Gather { word, indexing })?;
    let arguments = Arguments {
        result: Output(result.buffer()),
        source: Input(source.buffer()),
        indices: Input(indices.buffer()),
        index_bytes: indices.dtype().size() as i32,
        size: bounds.size,
        step: *step,
        walk: WalkArguments::new(walk, indexing),
    };
    let threads = [walk.count() / row.size * row.size.div_ceil(LANES)];
    // SAFETY: the kernel visits the walk's positions, and follows only indices that are in bounds.
    // One thread stores each element.
    unsafe { result.queue().launch(&kernel, &Launch::new(&threads), &arguments.list()) }.map(drop)
}

pub(in crate::ops) fn standard() -> Vec<KernelSource> {
    let words = [DType::U8, DType::U16, DType::I32, DType::I64];
    let usual = words.map(|word| Gather { word, indexing: Indexing::USUAL });
    gpu::sources(usual.into_iter().chain([Gather { indexing: Indexing::LARGEST, ..usual[2] }]))
}
