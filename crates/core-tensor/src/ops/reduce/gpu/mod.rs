//! Reductions on a GPU, in passes that each leave one partial result for thousands of elements.

mod variants;

use core_graph::compute_dtype;
use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{DType, KernelSource, Launch, Result, kernel_arguments, kernel_flags};

use self::variants::ReduceProblem;
use super::plan::{Kind, Plan};
use crate::Tensor;
use crate::gpu::variants::{Variant, choose};
use crate::gpu::{self, GROUP_THREADS, Indexing, WalkArguments};
use crate::walk::{Axis, Walk};

const PER_THREAD: usize = 32;
/// The most elements that a work group takes at once.
const GROUP_ELEMENTS: usize = GROUP_THREADS * PER_THREAD;
/// This many threads read adjacent elements together, so that their loads coalesce.
pub(in crate::ops) const COALESCED: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Family {
    Sum,
    Prod,
    Exponentials,
    Products,
    Extreme,
    IndexOfExtreme,
}

impl Family {
    fn is_extreme(self) -> bool {
        matches!(self, Self::Extreme | Self::IndexOfExtreme)
    }

    fn total(self, from: DType) -> DType {
        if self.is_extreme() || from.is_float() { compute_dtype(from) } else { DType::I64 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Reduce {
    family: Family,
    from: DType,
    to: DType,
    on_subgroups: bool,
    indexing: Indexing,
}

kernel_flags! {
    struct Flags {
        finds_least,
        reads_indices,
        writes_values,
        writes_indices,
        /// Neighbouring threads share an output, because the reduced axis has the smaller stride.
        /// Otherwise they take neighbouring outputs.
        is_inner_reduction,
        /// An output's elements can be read four at a time.
        is_vectorised,
    }
}

kernel_arguments! {
    struct Arguments<'a>(indexing: Indexing) {
        flags: Flags,
        /// How many threads share an output.
        threads_per_output: i32,
        /// How many times a thread takes [`PER_THREAD`] elements. It is 1 for the plain kernel.
        chunks: i32,
        result: Output<'a>,
        result_indices: Output<'a>,
        source: Input<'a>,
        source_indices: Input<'a>,
        shifts: Input<'a>,
        outputs: usize,
        /// How many elements each output reduces.
        count: usize,
        /// How many partial results this pass leaves for each output.
        splits: usize,
        divisor: usize,
        /// Over the outputs.
        walk: WalkArguments = (indexing, 3),
        /// Over the elements of one output.
        inner: WalkArguments = (indexing, 2),
    }
}

impl KernelSpec for Reduce {
    fn source(&self) -> KernelSource {
        let Self { family, from, to, on_subgroups, indexing } = *self;
        let suffix = if on_subgroups { "_subgroups" } else { "" };
        let name = format!("reduce_{family:?}{suffix}").to_lowercase();
        let shifts = if family == Family::Products { from } else { compute_dtype(from) };
        let source = indexing.source(&name, framestride_shaders::REDUCE, &[to, from, shifts]);
        let source = gpu::define_maths(
            gpu::in_groups(source).uses_subgroups(on_subgroups),
            (family == Family::Exponentials).then_some(from),
        )
        .define("Total", family.total(from))
        .define("PER_THREAD", PER_THREAD)
        .define("IS_FLOAT", u8::from(from.is_float()))
        .define("IS_EXTREME", u8::from(family.is_extreme()))
        .define("IS_PROD", u8::from(family == Family::Prod))
        .define("FINDS_INDEX", u8::from(family == Family::IndexOfExtreme))
        .define("SUMS_PRODUCTS", u8::from(family == Family::Products))
        .define("CAN_VECTORISE", u8::from(from.size() <= 4))
        .define("LOADS_IN_FLIGHT", if from.size() < 4 { 16 } else { 8 })
        .define("SUMS_EXPONENTIALS", u8::from(family == Family::Exponentials));
        Arguments::declare(source, "", indexing)
    }
}

/// What a pass writes: values, indices or both.
struct Partials {
    values: Option<Tensor>,
    indices: Option<Tensor>,
}

/// The tensors are trimmed.
pub(super) fn run(
    plan: Plan,
    source: &Tensor,
    result: &Tensor,
    shifts: Option<&Tensor>,
) -> Result<()> {
    let problem = ReduceProblem::of(&plan, source, result, shifts);
    let variant = problem.map_or(Ok(Variant::Plain), |problem| choose(result.device(), problem))?;
    run_as(variant, plan, source, result, shifts)
}

fn run_as(
    mut variant: Variant,
    mut plan: Plan,
    source: &Tensor,
    result: &Tensor,
    mut shifts: Option<&Tensor>,
) -> Result<()> {
    let (kind, divisor, queue) = (plan.kind, plan.divisor(), result.queue());
    let (nothing, outputs) = (queue.allocate(0)?, plan.outputs.count());
    let (mut values, mut indices) = (source.clone(), None);
    loop {
        let family = match shifts {
            _ if kind.gives_index() => Family::IndexOfExtreme,
            _ if kind.is_extreme() => Family::Extreme,
            _ if kind == Kind::Prod => Family::Prod,
            Some(_) if kind == Kind::SumOfProducts => Family::Products,
            Some(_) => Family::Exponentials,
            None => Family::Sum,
        };
        let (count, is_inner_reduction, from) =
            (plan.elements.count(), plan.elements_are_denser(), values.dtype());
        let threads_per_output = threads_for_each_output(outputs, count, is_inner_reduction);
        let all_chunks = count.div_ceil(threads_per_output * PER_THREAD);
        let (splits, chunks) =
            if variant == Variant::OneLaunch { (1, all_chunks) } else { (all_chunks, 1) };
        let (mut walk, is_last) = (plan.outputs.clone(), splits == 1);
        let written = if is_last {
            Partials {
                values: (!kind.gives_index()).then(|| result.clone()),
                indices: kind.gives_index().then(|| result.clone()),
            }
        } else {
            make_dense(&mut walk, 1, splits);
            let scratch = |dtype| Tensor::empty(&[outputs, splits], dtype, queue);
            let indices = kind.gives_index().then(|| scratch(DType::I64)).transpose()?;
            Partials { values: Some(scratch(family.total(from))?), indices }
        };

        let threads =
            [outputs.div_ceil(GROUP_THREADS / threads_per_output) * splits * GROUP_THREADS];
        let rank = walk.axes.len().max(plan.elements.axes.len());
        let largest = threads[0]
            .max(divisor)
            .max(count + threads_per_output * PER_THREAD)
            .max(source.layout().element_count());
        let indexing = Indexing::new(rank, largest, [&values, result].into_iter().chain(shifts));
        let to = written.values.as_ref().map_or(family.total(from), Tensor::dtype);
        let on_subgroups = variant != Variant::Plain;
        let kernel = queue.device().kernel(&Reduce { family, from, to, on_subgroups, indexing })?;
        let buffer = |tensor| Option::map_or(tensor, &nothing, Tensor::buffer);
        let arguments = Arguments {
            flags: Flags {
                finds_least: matches!(kind, Kind::Min | Kind::ArgMin),
                reads_indices: indices.is_some(),
                writes_values: written.values.is_some(),
                writes_indices: written.indices.is_some(),
                is_inner_reduction,
                is_vectorised: is_inner_reduction && is_vectorised(&plan, &values),
            },
            threads_per_output: threads_per_output as i32,
            chunks: chunks as i32,
            result: Output(buffer(written.values.as_ref())),
            result_indices: Output(buffer(written.indices.as_ref())),
            source: Input(values.buffer()),
            source_indices: Input(buffer(indices.as_ref())),
            shifts: Input(buffer(shifts)),
            outputs,
            count,
            splits,
            divisor: if is_last { divisor } else { 1 },
            walk: WalkArguments::new(&walk, indexing),
            inner: WalkArguments::new(&plan.elements, indexing),
        };
        let launch = Launch::new(&threads).work_per_thread(64 * PER_THREAD * chunks);
        // SAFETY: the kernel visits only the walks' positions, which lie in the buffers, and one
        // thread stores each result.
        unsafe { queue.launch(&kernel, &launch, &arguments.list()) }?;
        if is_last {
            return Ok(());
        }
        // The later passes have thousands of times less work, and so need no variant.
        variant = Variant::Plain;
        make_dense(&mut plan.outputs, 0, splits);
        plan.elements = Walk::new([Axis { size: splits, strides: [1, 0] }], [0; 2]);
        (values, indices, shifts) =
            (written.values.expect("partials have values"), written.indices, None);
    }
}

/// Whether each output's elements can be read four at a time.
fn is_vectorised(Plan { outputs, elements, .. }: &Plan, source: &Tensor) -> bool {
    let (start, steps) =
        (outputs.start[0] + elements.start[0], outputs.axes.iter().map(|axis| axis.strides[0]));
    matches!(elements.axes[..], [Axis { strides: [1, _], .. }])
        && gpu::moves_fours(source.buffer().address(), source.dtype().size(), start, steps)
}

fn threads_for_each_output(outputs: usize, count: usize, is_inner_reduction: bool) -> usize {
    let needed = count.div_ceil(PER_THREAD).next_power_of_two();
    if is_inner_reduction {
        needed.max(count.next_power_of_two().min(COALESCED)).min(GROUP_THREADS)
    } else {
        needed.min(GROUP_THREADS / outputs.next_power_of_two().min(COALESCED))
    }
}

/// Gives `operand` a dense layout in the walk's order, with `stride` between consecutive elements.
fn make_dense(walk: &mut Walk<3>, operand: usize, mut stride: usize) {
    walk.start[operand] = 0;
    for axis in &mut walk.axes {
        axis.strides[operand] = stride as isize;
        stride *= axis.size;
    }
}

pub(crate) fn standard() -> Vec<KernelSource> {
    use DType::*;
    use Family::*;
    let usual = [
        (Sum, F32, F32),
        (Exponentials, F32, F32),
        (IndexOfExtreme, F32, F32),
        (Extreme, F32, F32),
        (Products, F32, F32),
        (Prod, F32, F32),
        (Extreme, Bool, Bool),
        (Sum, U8, I64),
        (Sum, I64, I64),
    ];
    let indexing = Indexing::USUAL;
    let plain =
        usual.map(|(family, from, to)| Reduce { family, from, to, on_subgroups: false, indexing });
    let with_variants = plain.into_iter().filter(|spec| spec.from == F32 && spec.family != Prod);
    let variants = with_variants.map(|spec| Reduce { on_subgroups: true, ..spec });
    let largest = Reduce { indexing: Indexing::LARGEST, ..plain[2] };
    gpu::sources(plain.into_iter().chain(variants).chain([largest]))
}
