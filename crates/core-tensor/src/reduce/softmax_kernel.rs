//! Softmax on a GPU in one launch, for rows that fit the registers of a work group.

use core_types::internal::KernelSpec;
use core_types::{Argument, DType, KernelSource, Launch, ParameterType, Result};

use super::axes::AxisSet;
use super::kernel::COALESCED;
use crate::Tensor;
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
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

impl KernelSpec for Softmax {
    fn source(&self) -> KernelSource {
        let Self { dtype, per_thread, indexing } = *self;
        let name = format!("softmax_{per_thread}");
        let source = indexing.source(&name, framestride_shaders::SOFTMAX, &[dtype]);
        let source = (gpu::define_maths(gpu::in_groups(source), dtype, true))
            .define("PER_THREAD", per_thread)
            .parameter("flags", ParameterType::U32)
            .parameter("result", ParameterType::Output)
            .parameter("source", ParameterType::Input)
            .parameter("along", ParameterType::I32)
            .parameter("count", ParameterType::I32)
            .parameter("rows", ParameterType::Index)
            .array("steps", ParameterType::Index, 2);
        indexing.declare_walk(source, "", 2)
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
pub(super) fn run_if_rows_fit(reduced: AxisSet, source: &Tensor, result: &Tensor) -> Result<bool> {
    let (tensors, dtype) = ([source.trimmed()?, result.trimmed()?], source.dtype());
    let layouts = tensors.each_ref().map(Tensor::layout);
    let axes = |is_reduced: bool| {
        let all = source.shape().iter().copied().enumerate().rev();
        all.filter(move |&(axis, _)| reduced.has(axis) == is_reduced).map(|(axis, size)| Axis {
            size,
            strides: layouts.map(|layout| layout.strides()[axis]),
        })
    };
    let elements = Walk::new(axes(true), layouts.map(|layout| layout.offset() as isize));
    let rows = Walk::new(axes(false), elements.start);
    let [row] = elements.axes[..] else { return Ok(false) };
    let is_along_first = super::spacing(&row) <= super::spacing(&rows.axes[0]);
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
    let walk = WalkArguments::new(&rows, indexing);
    let own = [
        gpu::flags([is_along_first, is_packed]),
        tensors[1].buffer().into(),
        tensors[0].buffer().into(),
        Argument::I32(along as i32),
        Argument::I32(row.size as i32),
        gpu::index(rows.count()),
        Argument::Indices(&row.strides),
    ];
    let arguments: gpu::Arguments<'_> = own.into_iter().chain(walk.list()).collect();
    let launch = Launch::new(&threads).work_per_thread(64 * per_thread);
    // SAFETY: the kernel visits only the positions of the two layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { result.queue().launch(&kernel, &launch, &arguments) }.map(|_| true)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    gpu::sources(PER_THREAD.map(|per_thread| Softmax {
        dtype: DType::F32,
        per_thread,
        indexing: Indexing::USUAL,
    }))
}
