//! Softmax on a GPU in one launch, for rows that fit the registers of a work group.

use core_graph::AxisSet;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use super::COALESCED;
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
use crate::ops::reduce::plan::spacing;
use crate::walk::{Axis, Walk};

/// How many elements a thread may hold in registers. A thread computes on all of them even beyond
/// the end of its row, so short rows use the smaller number.
const PER_THREAD: [usize; 2] = [8, 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Softmax {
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
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        flags: Flags,
        result: Output<'a>,
        source: Input<'a>,
        /// How many threads share a row.
        threads_per_row: i32,
        /// The elements of a row.
        count: i32,
        rows: usize,
        /// The stride along a row in the source, and in the result.
        strides: [isize; 2],
        /// Over the rows.
        walk: WalkArguments = (indexing, 2),
    }
}

impl KernelSpec for Softmax {
    fn source(&self) -> KernelSource {
        let Self { dtype, per_thread, indexing } = *self;
        let name = format!("softmax_{per_thread}");
        let source = indexing.source(&name, framestride_shaders::SOFTMAX, &[dtype]);
        let source = gpu::define_maths(gpu::in_groups(source), Some(dtype));
        Arguments::declare(source.define("PER_THREAD", per_thread), "", indexing)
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

/// Runs softmax if its rows fit, and returns whether they did. The tensors have one shape, which is
/// not empty.
pub(in crate::ops::reduce) fn run_if_rows_fit(
    reduced: AxisSet,
    source: &Tensor,
    result: &Tensor,
) -> Result<bool> {
    let (tensors, dtype) = ([source.trimmed()?, result.trimmed()?], source.dtype());
    let layouts = tensors.each_ref().map(Tensor::layout);
    let axes = |is_reduced: bool| {
        let all = source.shape().iter().copied().enumerate().rev();
        all.filter(move |&(axis, _)| reduced.contains(axis) == is_reduced).map(|(axis, size)| {
            Axis { size, strides: layouts.map(|layout| layout.strides()[axis]) }
        })
    };
    let elements = Walk::new(axes(true), layouts.map(|layout| layout.offset() as isize));
    let rows = Walk::new(axes(false), elements.start);
    let [row] = elements.axes[..] else { return Ok(false) };
    let is_inner_reduction = spacing(&row) <= spacing(&rows.axes[0]);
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
    let is_vectorised = row.strides == [1; 2] && moves_fours(0) && moves_fours(1);

    let threads = [rows.count().div_ceil(GROUP_THREADS / threads_per_row) * GROUP_THREADS];
    let indexing = Indexing::new(rows.axes.len(), threads[0], &tensors);
    let kernel = result.device().kernel(&Softmax { dtype, per_thread, indexing })?;
    let arguments = Arguments {
        flags: Flags { is_inner_reduction, is_vectorised },
        result: Output(tensors[1].buffer()),
        source: Input(tensors[0].buffer()),
        threads_per_row: threads_per_row as i32,
        count: row.size as i32,
        rows: rows.count(),
        strides: row.strides,
        walk: WalkArguments::new(&rows, indexing),
    };
    let launch = Launch::new(&threads).work_per_thread(64 * per_thread);
    // SAFETY: the kernel visits only the positions of the two layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { result.queue().launch(&kernel, &launch, &arguments.list()) }.map(|_| true)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    gpu::sources(PER_THREAD.map(|per_thread| Softmax {
        dtype: DType::F32,
        per_thread,
        indexing: Indexing::USUAL,
    }))
}
