//! Softmax and norms on a GPU in one launch, for rows that fit the registers of a work group.

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use super::{Plan, RowFunction};
use crate::gpu::{self, GROUP_THREADS, Indexing, NumberArgument, WalkArguments};
use crate::ops::reduce::gpu::COALESCED;
use crate::{Number, Tensor};

/// How many elements a thread may hold in registers. A thread computes on all of them even beyond
/// the end of its row, so short rows use the smaller number.
const PER_THREAD: [usize; 2] = [8, 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec {
    function: RowFunction,
    dtype: DType,
    per_thread: usize,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        /// Neighbouring threads share a row, because its elements have the smaller stride.
        /// Otherwise they take neighbouring rows.
        is_inner_reduction,
        /// Rows can be loaded and stored four elements at a time.
        is_vectorised,
        has_weight,
        has_bias,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing, dtype: DType) {
        flags: Flags,
        result: Output<'a>,
        source: Input<'a>,
        weight: Input<'a>,
        bias: Input<'a>,
        epsilon: NumberArgument = dtype,
        /// How many threads share a row.
        threads_per_row: i32,
        /// The elements of a row.
        count: i32,
        rows: usize,
        /// The stride along a row in each operand.
        strides: [isize; 4],
        /// Over the rows.
        walk: WalkArguments = (indexing, 4),
    }
}

impl KernelSpec for Spec {
    fn source(&self) -> KernelSource {
        use RowFunction::*;
        let Self { function, dtype, per_thread, indexing } = *self;
        let name = format!("{}_{per_thread}", function.name());
        let source = indexing.source(&name, framestride_shaders::ROWS, &[dtype]);
        let source = gpu::define_maths(gpu::in_groups(source), Some(dtype))
            .define("PER_THREAD", per_thread)
            .define("IS_NORM", u8::from(matches!(function, LayerNorm | RmsNorm)))
            .define("IS_CENTRED", u8::from(function == LayerNorm))
            .define("IS_LOG", u8::from(function == LogSoftmax));
        Arguments::declare(source, "", (indexing, dtype))
    }
}

/// How many threads share a row of `count` elements, and how many elements each holds; or `None` if
/// the row is too long. Unless `is_inner_reduction`, neighbouring threads must take neighbouring
/// rows.
fn divide_rows(rows: usize, count: usize, is_inner_reduction: bool) -> Option<(usize, usize)> {
    let side_by_side = if is_inner_reduction { 1 } else { rows.next_power_of_two().min(COALESCED) };
    let [few, many] = PER_THREAD;
    let per_thread =
        if count <= few * COALESCED.min(GROUP_THREADS / side_by_side) { few } else { many };
    let threads_per_row = count.div_ceil(per_thread).next_power_of_two();
    (threads_per_row * side_by_side <= GROUP_THREADS).then_some((threads_per_row, per_thread))
}

/// Runs the kernel if the rows fit, and returns whether they did.
pub(super) fn run_if_suited(plan: &Plan, tensors: &[Tensor; 4]) -> Result<bool> {
    let &Plan { function, epsilon, has_weight, has_bias, ref rows, ref elements } = plan;
    let (queue, dtype) = (tensors[1].queue(), tensors[1].dtype());
    let [row] = elements.axes[..] else { return Ok(false) };
    let is_inner_reduction = plan.elements_are_denser();
    let Some((threads_per_row, per_thread)) =
        divide_rows(rows.count(), row.size, is_inner_reduction)
    else {
        return Ok(false);
    };
    let moves_fours = |operand: usize| {
        let strides = rows.axes.iter().map(|axis| axis.strides[operand]).chain([row.size as isize]);
        gpu::moves_fours(
            tensors[operand].buffer().address(),
            dtype.size(),
            rows.start[operand],
            strides,
        )
    };
    let is_vectorised = row.strides[..2] == [1; 2] && moves_fours(0) && moves_fours(1);

    let threads = [rows.count().div_ceil(GROUP_THREADS / threads_per_row) * GROUP_THREADS];
    let indexing = Indexing::new(rows.axes.len(), threads[0], tensors);
    let kernel = queue.device().kernel(&Spec { function, dtype, per_thread, indexing })?;
    let arguments = Arguments {
        flags: Flags { is_inner_reduction, is_vectorised, has_weight, has_bias },
        result: Output(tensors[1].buffer()),
        source: Input(tensors[0].buffer()),
        weight: Input(tensors[2].buffer()),
        bias: Input(tensors[3].buffer()),
        epsilon: NumberArgument(Number::from(epsilon).for_arithmetic(function.name(), dtype)?),
        threads_per_row: threads_per_row as i32,
        count: row.size as i32,
        rows: rows.count(),
        strides: row.strides,
        walk: WalkArguments::new(rows, indexing),
    };
    let launch = Launch::new(&threads).work_per_thread(64 * per_thread);
    // SAFETY: the kernel visits only the positions of the layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(|_| true)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    use RowFunction::*;
    gpu::sources([Softmax, LogSoftmax, LayerNorm, RmsNorm].into_iter().flat_map(|function| {
        PER_THREAD.map(|per_thread| Spec {
            function,
            dtype: DType::F32,
            per_thread,
            indexing: Indexing::USUAL,
        })
    }))
}
