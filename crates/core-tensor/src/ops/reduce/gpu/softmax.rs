//! Softmax on a GPU in one launch, for rows that fit the registers of a work group.

use core_graph::AxisSet;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use super::COALESCED;
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
use crate::ops::reduce::plan::spacing;
use crate::walk::{Axis, Walk};

/// The numbers of elements that a thread may hold. A thread works on all of its places even where the
/// row has ended, so a short row takes the lower.
const PER_THREAD: [usize; 2] = [8, 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Softmax {
    dtype: DType,
    per_thread: usize,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        /// Neighbouring threads share a row, rather than take neighbouring rows.
        is_along_first,
        /// A row can be moved four elements at a time.
        is_packed,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        flags: Flags,
        result: Output<'a>,
        source: Input<'a>,
        /// How many threads share a row.
        along: i32,
        /// The elements of a row.
        count: i32,
        rows: usize,
        /// The stride along a row in the source, and in the result.
        steps: [isize; 2],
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

/// How many threads share a row of `count` elements, and how many each holds; or `None` if it is too
/// long. Unless `is_along_first`, neighbouring threads must take neighbouring rows.
fn division(rows: usize, count: usize, is_along_first: bool) -> Option<(usize, usize)> {
    let side_by_side = if is_along_first { 1 } else { rows.next_power_of_two().min(COALESCED) };
    let [few, many] = PER_THREAD;
    let per_thread =
        if count <= few * COALESCED.min(GROUP_THREADS / side_by_side) { few } else { many };
    let along = count.div_ceil(per_thread).next_power_of_two();
    (along * side_by_side <= GROUP_THREADS).then_some((along, per_thread))
}

/// Returns whether it has run. The tensors have one shape, which is not empty.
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
    let is_along_first = spacing(&row) <= spacing(&rows.axes[0]);
    let Some((along, per_thread)) = division(rows.count(), row.size, is_along_first) else {
        return Ok(false);
    };
    let moves_fours = |side: usize| {
        let steps = rows.axes.iter().map(|axis| axis.strides[side]).chain([row.size as isize]);
        gpu::moves_fours(tensors[side].buffer().address(), dtype.size(), rows.start[side], steps)
    };
    let is_packed = row.strides == [1; 2] && moves_fours(0) && moves_fours(1);

    let threads = [rows.count().div_ceil(GROUP_THREADS / along) * GROUP_THREADS];
    let indexing = Indexing::new(rows.axes.len(), threads[0], &tensors);
    let kernel = result.device().kernel(&Softmax { dtype, per_thread, indexing })?;
    let arguments = Arguments {
        flags: Flags { is_along_first, is_packed },
        result: Output(tensors[1].buffer()),
        source: Input(tensors[0].buffer()),
        along: along as i32,
        count: row.size as i32,
        rows: rows.count(),
        steps: row.strides,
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
