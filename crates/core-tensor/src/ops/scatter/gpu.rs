//! Scattering on a GPU, with no atomics.
//!
//! One thread takes a whole line if that is short. A longer line's indices are sorted first, so that
//! the elements which go to one place are neighbours, and one thread can take them all.

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use crate::gpu::{self, Indexing};
use crate::ops::indices::{Bounds, without_repeats};
use crate::ops::lines::{LineArguments, Lines};
use crate::{Order, Tensor};

/// The longest line that is not sorted.
const MAX_UNSORTED: usize = 32;
/// One launch adds at most this many elements of each line. They may all go to one place, and a
/// thread's loop must stay short.
const MAX_TERMS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Scatter {
    dtype: DType,
    adds: bool,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        is_sorted,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        source: Input<'a>,
        result: Output<'a>,
        indices: Input<'a>,
        /// What sorts the indices.
        order: Input<'a>,
        flags: Flags,
        index_bytes: i32,
        /// The result's size along the axis.
        size: usize,
        /// This launch takes the elements of each line from `first` up to `end`.
        first: usize,
        end: usize,
        /// The stride of each of the four buffers along the axis.
        steps: [isize; 4],
        lines: LineArguments = (indexing, 4),
    }
}

impl KernelSpec for Scatter {
    fn source(&self) -> KernelSource {
        let Self { dtype, adds, indexing } = *self;
        let name = if adds { "scatter_add" } else { "scatter" };
        let source = gpu::in_groups(indexing.source(name, framestride_shaders::SCATTER, &[dtype]))
            .define("ADDS", u8::from(adds))
            .define("IS_FLOAT", u8::from(dtype.is_float()));
        Arguments::declare(source, "", indexing)
    }
}

/// The tensors are trimmed and real.
pub(super) fn run(
    bounds: Bounds,
    adds: bool,
    [result, source, indices]: [&Tensor; 3],
) -> Result<()> {
    let (shape, axis) = (indices.shape(), bounds.axis);
    let (len, is_sorted) = (shape[axis], shape[axis] > MAX_UNSORTED);
    let order = if is_sorted {
        let places = bounds.count_from_start(&without_repeats(indices, Some(axis))?)?;
        places.argsort(axis as isize, Order::Ascending)?.expand(shape)?
    } else {
        indices.clone()
    };
    let operands = [source, result, indices, &order];
    let lines = Lines::new(shape, axis, operands);
    let largest = bounds.size.max(indices.layout().element_count());
    let indexing = Indexing::new(lines.starts.axes.len(), largest, operands);
    let dtype = if adds { result.dtype() } else { gpu::integer_of_same_size(result.dtype()) };
    let kernel = result.device().kernel(&Scatter { dtype, adds, indexing })?;

    let per_launch = if adds { MAX_TERMS } else { len };
    for first in (0..len).step_by(per_launch) {
        let end = len.min(first + per_launch);
        let threads_per_line = if is_sorted { end - first } else { 1 };
        let arguments = Arguments {
            source: Input(source.buffer()),
            result: Output(result.buffer()),
            indices: Input(indices.buffer()),
            order: Input(order.buffer()),
            flags: Flags { is_sorted },
            index_bytes: indices.dtype().size() as i32,
            size: bounds.size,
            first,
            end,
            steps: lines.along.strides,
            lines: LineArguments::new(&lines, threads_per_line, indexing),
        };
        let threads = [lines.starts.count() * threads_per_line];
        let launch = Launch::new(&threads).work_per_thread(32 * MAX_UNSORTED);
        // SAFETY: the kernel stays in the lines, since it follows only indices that are in bounds,
        // and the order is a permutation of each line. One thread writes each place.
        unsafe { result.queue().launch(&kernel, &launch, &arguments.list()) }?;
    }
    Ok(())
}

pub(in crate::ops) fn standard() -> Vec<KernelSource> {
    use DType::*;
    let usual = [(F32, true), (I64, true), (U8, false), (U16, false), (I32, false), (I64, false)];
    let usual = usual.map(|(dtype, adds)| Scatter { dtype, adds, indexing: Indexing::USUAL });
    gpu::sources(usual.into_iter().chain([Scatter { indexing: Indexing::LARGEST, ..usual[0] }]))
}
