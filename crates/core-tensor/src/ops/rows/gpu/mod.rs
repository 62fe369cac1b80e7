//! Softmax and norms on a GPU in one launch.

mod variants;

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use self::variants::RowsProblem;
use super::{Plan, RowFunction};
use crate::gpu::variants::{Variant, choose};
use crate::gpu::{self, GROUP_THREADS, Indexing, NumberArgument, WalkArguments};
use crate::ops::reduce::gpu::COALESCED;
use crate::{Number, Tensor};

/// How many elements a thread may hold in registers. A thread computes on all of them even beyond
/// the end of its row, so short rows use the smaller number.
const PER_THREAD: [usize; 2] = [8, 32];
/// How many elements a thread takes at a time from a streamed row.
const PER_THREAD_STREAMED: usize = 16;
/// The longest row that is streamed. In a longer one a thread's chain of additions would lose
/// accuracy.
const MAX_STREAMED: usize = 1 << 18;

/// How a kernel reads a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Method {
    /// Once, into registers.
    Held { per_thread: usize },
    /// In chunks, several times. A row that `is_grouped` is several channels, as in a group norm.
    Streamed { is_grouped: bool },
}

impl Method {
    const GROUPED: Self = Self::Streamed { is_grouped: true };

    fn per_thread(self) -> usize {
        match self {
            Self::Held { per_thread } => per_thread,
            Self::Streamed { .. } => PER_THREAD_STREAMED,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec {
    function: RowFunction,
    dtype: DType,
    method: Method,
    on_subgroups: bool,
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
    struct Arguments<'a>(indexing: Indexing, dtype: DType, is_grouped: bool) {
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
        group: Option<GroupArguments> = is_grouped.then_some(()),
        /// Over the rows.
        walk: WalkArguments = (indexing, 4),
    }
}

kernel_arguments! {
    struct GroupArguments() {
        channel_length: i32,
        /// The stride from one channel to the next, in the weight and in the bias.
        channel_strides: [isize; 2],
    }
}

impl KernelSpec for Spec {
    fn source(&self) -> KernelSource {
        use RowFunction::*;
        let Self { function, dtype, method, on_subgroups, indexing } = *self;
        let (label, text) = match method {
            Method::Held { per_thread } => (per_thread.to_string(), framestride_shaders::ROWS),
            Method::GROUPED => ("grouped".into(), framestride_shaders::STREAMED_ROWS),
            Method::Streamed { .. } => ("streamed".into(), framestride_shaders::STREAMED_ROWS),
        };
        let suffix = if on_subgroups { "_subgroups" } else { "" };
        let name = format!("{}_{label}{suffix}", function.name());
        let source = indexing.source(&name, text, &[dtype]).uses_subgroups(on_subgroups);
        let source = gpu::define_maths(gpu::in_groups(source), Some(dtype))
            .define("PER_THREAD", method.per_thread())
            .define("IS_GROUPED", u8::from(method == Method::GROUPED))
            .define("IS_NORM", u8::from(matches!(function, LayerNorm | RmsNorm)))
            .define("IS_CENTRED", u8::from(function == LayerNorm))
            .define("IS_LOG", u8::from(function == LogSoftmax));
        Arguments::declare(source, "", (indexing, dtype, method == Method::GROUPED))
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

/// How a launch covers the rows.
#[derive(Clone, Copy)]
struct Division {
    method: Method,
    threads_per_row: usize,
    threads: usize,
    indexing: Indexing,
}

impl Division {
    /// `None` if no kernel can read the rows.
    fn of(plan: &Plan, tensors: &[Tensor; 4]) -> Option<Self> {
        let (rows, count) = (plan.rows.count(), plan.elements.count());
        let is_grouped = match plan.elements.axes[..] {
            [_] => false,
            // The row must still be one run in the source and in the result.
            [inner, outer] if outer.strides[..2] == inner.advance([0; 4], inner.size)[..2] => true,
            _ => return None,
        };
        let (threads_per_row, method) = match divide_rows(rows, count, plan.elements_are_denser()) {
            Some((threads, per_thread)) if !is_grouped => (threads, Method::Held { per_thread }),
            _ if count <= MAX_STREAMED => {
                let threads = count.div_ceil(PER_THREAD_STREAMED).next_power_of_two();
                (threads.min(GROUP_THREADS), Method::Streamed { is_grouped })
            }
            _ => return None,
        };
        let threads = rows.div_ceil(GROUP_THREADS / threads_per_row) * GROUP_THREADS;
        let indexing = Indexing::new(plan.rows.axes.len(), threads, tensors);
        Some(Self { method, threads_per_row, threads, indexing })
    }
}

/// Runs a kernel if one suits the rows, and returns whether one did.
pub(super) fn run_if_suited(plan: &Plan, tensors: &[Tensor; 4]) -> Result<bool> {
    let Some(division) = Division::of(plan, tensors) else { return Ok(false) };
    let problem = RowsProblem::of(plan, division, &tensors[1]);
    let variant =
        problem.map_or(Ok(Variant::Plain), |problem| choose(tensors[1].device(), problem))?;
    run_as(variant, division, plan, tensors)
}

/// Returns whether a kernel ran. The plain way to do what the streaming kernel does is a sequence of
/// reductions and maps, which is left to the caller.
fn run_as(
    variant: Variant,
    division: Division,
    plan: &Plan,
    tensors: &[Tensor; 4],
) -> Result<bool> {
    let Division { method, threads_per_row, threads, indexing } = division;
    let on_subgroups = variant != Variant::Plain;
    if !on_subgroups && matches!(method, Method::Streamed { .. }) {
        return Ok(false);
    }
    let &Plan { function, epsilon, has_weight, has_bias, ref rows, ref elements } = plan;
    let (queue, dtype) = (tensors[1].queue(), tensors[1].dtype());
    let (row, count, is_inner_reduction) =
        (elements.axes[0], elements.count(), plan.elements_are_denser());
    let moves_fours = |operand: usize| {
        let strides = rows.axes.iter().map(|axis| axis.strides[operand]).chain([count as isize]);
        gpu::moves_fours(
            tensors[operand].buffer().address(),
            dtype.size(),
            rows.start[operand],
            strides,
        )
    };
    let is_vectorised = row.strides[..2] == [1; 2] && moves_fours(0) && moves_fours(1);

    let kernel =
        queue.device().kernel(&Spec { function, dtype, method, on_subgroups, indexing })?;
    let arguments = Arguments {
        flags: Flags { is_inner_reduction, is_vectorised, has_weight, has_bias },
        result: Output(tensors[1].buffer()),
        source: Input(tensors[0].buffer()),
        weight: Input(tensors[2].buffer()),
        bias: Input(tensors[3].buffer()),
        epsilon: NumberArgument(Number::from(epsilon).for_arithmetic(function.name(), dtype)?),
        threads_per_row: threads_per_row as i32,
        count: count as i32,
        rows: rows.count(),
        strides: row.strides,
        group: elements.axes.get(1).map(|channels| GroupArguments {
            channel_length: row.size as i32,
            channel_strides: [channels.strides[2], channels.strides[3]],
        }),
        walk: WalkArguments::new(rows, indexing),
    };
    let (threads, own) = ([threads], count.div_ceil(threads_per_row).max(method.per_thread()));
    let launch = Launch::new(&threads).work_per_thread(64 * own);
    // SAFETY: the kernel visits only the positions of the layouts, which lie in their buffers,
    // and one thread stores each element.
    unsafe { queue.launch(&kernel, &launch, &arguments.list()) }.map(|_| true)
}

pub(crate) fn standard() -> Vec<KernelSource> {
    use RowFunction::*;
    let held = PER_THREAD.map(|per_thread| Method::Held { per_thread });
    let kinds = (held.into_iter().flat_map(|method| [(method, false), (method, true)]))
        .chain([(Method::Streamed { is_grouped: false }, true)]);
    let functions = [Softmax, LogSoftmax, LayerNorm, RmsNorm].into_iter();
    let all = functions.flat_map(|function| kinds.clone().map(move |kind| (function, kind)));
    gpu::sources(all.chain([(LayerNorm, (Method::GROUPED, true))]).map(
        |(function, (method, on_subgroups))| Spec {
            function,
            dtype: DType::F32,
            method,
            on_subgroups,
            indexing: Indexing::USUAL,
        },
    ))
}
