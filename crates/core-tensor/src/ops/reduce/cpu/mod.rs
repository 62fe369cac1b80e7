//! Reductions on the CPU.
//!
//! SIMD lanes run along one output's elements or across neighbouring outputs, whichever has the
//! smaller stride. How the work is split depends on the layout alone, so the number of threads
//! never changes a result.

pub(super) mod folds;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use core_graph::compute_dtype;
use core_types::internal::{Bytes, for_each, with_scratch};
use core_types::{DType, Element, Result};

use self::folds::{Exponentials, Extreme, Fold, IndexOfExtreme, Product, Sum};
use super::plan::{Kind, Plan};
use crate::Tensor;
use crate::cpu::block::{Block, LINE_ELEMENTS, LineScratch, Strided};
use crate::cpu::{TASK_ELEMENTS, in_parallel, with_vectors};
use crate::walk::Walk;

const LANES: usize = 32;
/// With fewer groups of outputs than this, the reduced elements are split among the threads too.
const MIN_TASKS: usize = 64;

pub(super) fn run(
    plan: Plan,
    source: &Tensor,
    result: &Tensor,
    shifts: Option<&Tensor>,
) -> Result<()> {
    macro_rules! for_values {
        ($($dtype:ident $value:ty),*) => {
            match (plan.kind, compute_dtype(source.dtype())) {
                (Kind::SumOfExponentials, DType::F32) => reduce::<Exponentials<Sum<f32>>>,
                (Kind::SumOfExponentials, _) => reduce::<Exponentials<Sum<f64>>>,
                (Kind::SumOfProducts, _) => unreachable!("the CPU has a routine for products"),
                $(
                    (Kind::Sum | Kind::Mean, DType::$dtype) => reduce::<Sum<$value>>,
                    (Kind::Prod, DType::$dtype) => reduce::<Product<$value>>,
                    (Kind::Min, DType::$dtype) => reduce::<Extreme<$value, true>>,
                    (Kind::Max, DType::$dtype) => reduce::<Extreme<$value, false>>,
                    (Kind::ArgMin, DType::$dtype) => reduce::<IndexOfExtreme<$value, true>>,
                    (Kind::ArgMax, DType::$dtype) => reduce::<IndexOfExtreme<$value, false>>,
                )*
                (_, other) => unreachable!("{other} is not the compute dtype of a real"),
            }
        };
    }
    type Routine = unsafe fn(&Groups, [(Bytes, DType); 2], Option<Bytes>) -> Result<()>;
    let reduce: Routine = for_values!(I32 i32, I64 i64, F32 f32, F64 f64);
    let (groups, dtypes) = (Groups::new(plan), [source.dtype(), result.dtype()]);
    let operands = [
        (source.buffer(), false),
        (result.buffer(), true),
        (shifts.unwrap_or(source).buffer(), false),
    ];
    let routine = move |bytes: &[Bytes]| {
        // SAFETY: the operands are leased, and the result overlaps no input.
        unsafe { reduce(&groups, [0, 1].map(|at| (bytes[at], dtypes[at])), bytes.get(2).copied()) }
    };
    result
        .queue()
        .run_routine("reduce", &operands[..2 + usize::from(shifts.is_some())], routine)
        .map(drop)
}

/// The outputs, in groups of `width` neighbours that are reduced together.
struct Groups {
    plan: Plan,
    vectorises_outputs: bool,
    width: usize,
    /// How many of the reduced elements of each output are read together. It is above 1 if a few
    /// outputs are interleaved with no gaps, as the channels of a channels-last image are.
    stacked: usize,
    corners: Walk<3>,
    /// Into how many tasks the reduced elements of each group are split.
    splits: usize,
}

impl Groups {
    fn new(plan: Plan) -> Self {
        let (outputs, elements) = (plan.outputs.axes[0].size, plan.elements.axes[0].size);
        let is_interleaved = plan.outputs.axes[0].strides[0] == 1
            && matches!(plan.elements.axes[..], [axis] if axis.strides[0] == outputs as isize)
            && !plan.kind.gives_index();
        let stacked = if is_interleaved { (LINE_ELEMENTS / outputs).clamp(1, elements) } else { 1 };
        let vectorises_outputs = if stacked > 1 {
            true
        } else if outputs.min(elements) < LANES {
            outputs > elements
        } else {
            !plan.elements_are_denser()
        };
        let max_width = if vectorises_outputs {
            LINE_ELEMENTS
        } else {
            (TASK_ELEMENTS / plan.elements.count()).clamp(1, LINE_ELEMENTS)
        };
        let width = outputs.min(max_width);
        let corners = plan.outputs.in_tiles(&[width]);
        let splits =
            (MIN_TASKS / corners.count()).min(plan.elements.count() * width / TASK_ELEMENTS).max(1);
        Self { plan, vectorises_outputs, width, stacked, corners, splits }
    }

    /// Where the group's outputs are in the source, the result and the shifts.
    fn lines(&self, group: usize) -> [Block; 3] {
        let (axis, start) = (self.plan.outputs.axes[0], self.corners.position(group));
        let len = self.width.min(axis.size - group % self.corners.axes[0].size * self.width);
        [0, 1, 2].map(|operand| Block::line(start[operand], axis.strides[operand], len))
    }
}

/// # Safety
/// The operands contain every position of the plan, and nothing else uses the result meanwhile.
unsafe fn reduce<F: Fold>(
    groups: &Groups,
    [source, result]: [(Bytes, DType); 2],
    shifts: Option<Bytes>,
) -> Result<()> {
    let value = <F::Value as Element>::DTYPE;
    let reader = Reader {
        groups,
        source: Strided::new(source.0, source.1, value),
        shifts: shifts.map(|bytes| Strided::new(bytes, value, value)),
    };
    let result = Strided::new(result.0, result.1, <F::Output as Element>::DTYPE);
    let Groups { width, splits, .. } = *groups;
    let (count, divisor) = (groups.plan.elements.count(), groups.plan.divisor() as f64);
    let finish = |group: usize, totals: &[F::Total], scratch: &mut LineScratch| {
        let fill = |outputs: &mut [u8]| {
            cast_slice_mut(outputs)
                .iter_mut()
                .zip(totals)
                .for_each(|(output, &total)| *output = F::finish(total, divisor));
        };
        // SAFETY: each group is written once.
        unsafe { result.write(groups.lines(group)[1], scratch.halves(), false, fill) }
    };

    if splits == 1 {
        in_parallel(groups.corners.count(), count * width, |numbers| {
            let (mut totals, mut scratch) = ([F::EMPTY; LINE_ELEMENTS], LineScratch::new());
            for group in numbers {
                // SAFETY: the caller's promise.
                unsafe { reader.fold::<F>(group, 0..count, &mut totals[..width], &mut scratch) };
                finish(group, &totals, &mut scratch);
            }
        });
        return Ok(());
    }
    with_scratch(groups.corners.count() * splits * width * size_of::<F::Total>(), |partials| {
        let partials: &mut [F::Total] = cast_slice_mut(partials);
        for_each(partials.chunks_exact_mut(width).enumerate(), |(task, totals)| {
            let [start, end] =
                [0, 1].map(|next| count.min((task % splits + next) * count.div_ceil(splits)));
            // SAFETY: the caller's promise.
            unsafe { reader.fold::<F>(task / splits, start..end, totals, &mut LineScratch::new()) };
        });
        for (group, partials) in partials.chunks_exact_mut(splits * width).enumerate() {
            let (totals, others) = partials.split_at_mut(width);
            for (at, &other) in others.iter().enumerate() {
                totals[at % width] = F::join(totals[at % width], other);
            }
            finish(group, totals, &mut LineScratch::new());
        }
    })
}

struct Reader<'a> {
    groups: &'a Groups,
    source: Strided,
    shifts: Option<Strided>,
}

impl Reader<'_> {
    /// Reduces the elements with these `numbers` into `totals`, for each output of a group.
    ///
    /// # Safety
    /// Nothing writes the operands meanwhile.
    unsafe fn fold<F: Fold>(
        &self,
        group: usize,
        numbers: Range<usize>,
        totals: &mut [F::Total],
        scratch: &mut LineScratch,
    ) {
        let ([line, _, shift_line], elements) =
            (self.groups.lines(group), &self.groups.plan.elements);
        let (totals, [scratch, spare]) = (&mut totals[..line.len()], scratch.halves());
        let mut shifts = [<F::Value as bytemuck::Zeroable>::zeroed(); LINE_ELEMENTS];
        if let Some(given) = &self.shifts {
            // SAFETY: the caller's promise.
            shifts[..line.len()]
                .copy_from_slice(cast_slice(unsafe { given.read(shift_line, scratch, spare) }));
        }
        let (row, stacked) = (elements.axes[0], self.groups.stacked);
        if self.shifts.is_some() {
            (1..stacked).for_each(|copy| shifts.copy_within(..line.len(), copy * line.len()));
        }
        with_vectors(
            #[inline(always)]
            move || {
                if self.groups.vectorises_outputs {
                    let mut lanes = [F::EMPTY; LINE_ELEMENTS];
                    for number in numbers.clone().step_by(stacked) {
                        let [offset, index] = elements.position(number);
                        let block = Block {
                            start: line.start + offset,
                            strides: [line.strides[0], row.strides[0]],
                            size: [line.len(), stacked.min(numbers.end - number)],
                        };
                        // SAFETY: the caller's promise.
                        let values = unsafe { self.source.read(block, scratch, spare) };
                        for ((total, &value), &shift) in
                            lanes.iter_mut().zip(cast_slice(values)).zip(&shifts)
                        {
                            *total = F::join(*total, F::of(value, shift, index as i64));
                        }
                    }
                    totals.copy_from_slice(&lanes[..line.len()]);
                    for others in lanes.chunks_exact(line.len()).take(stacked).skip(1) {
                        for (total, &other) in totals.iter_mut().zip(others) {
                            *total = F::join(*total, other);
                        }
                    }
                    return;
                }
                for (output, (total, &shift)) in totals.iter_mut().zip(&shifts).enumerate() {
                    let (mut lanes, mut number) = ([F::EMPTY; LANES], numbers.start);
                    while number < numbers.end {
                        let len = (row.size - number % row.size)
                            .min(numbers.end - number)
                            .min(LINE_ELEMENTS);
                        let [offset, index] = elements.position(number);
                        let run = Block::line(
                            line.start + output as isize * line.strides[0] + offset,
                            row.strides[0],
                            len,
                        );
                        // SAFETY: the caller's promise.
                        let values = cast_slice(unsafe { self.source.read(run, scratch, spare) });
                        fold_run::<F>(
                            &mut lanes,
                            values,
                            shift,
                            [index as i64, row.strides[1] as i64],
                        );
                        number += len;
                    }
                    *total = join_lanes::<F>(lanes);
                }
            },
        );
    }
}

#[inline(always)]
fn fold_run<F: Fold>(
    lanes: &mut [F::Total; LANES],
    values: &[F::Value],
    shift: F::Value,
    [mut index, step]: [i64; 2],
) {
    let ((vectors, rest), mut totals) = (values.as_chunks::<LANES>(), *lanes);
    for vector in vectors {
        for lane in 0..LANES {
            totals[lane] =
                F::join(totals[lane], F::of(vector[lane], shift, index + lane as i64 * step));
        }
        index += LANES as i64 * step;
    }
    *lanes = totals;
    for (lane, (total, &value)) in lanes.iter_mut().zip(rest).enumerate() {
        *total = F::join(*total, F::of(value, shift, index + lane as i64 * step));
    }
}

#[inline(always)]
fn join_lanes<F: Fold>(mut lanes: [F::Total; LANES]) -> F::Total {
    for level in (0..LANES.ilog2()).rev() {
        for lane in 0..1 << level {
            lanes[lane] = F::join(lanes[lane], lanes[lane + (1 << level)]);
        }
    }
    lanes[0]
}
