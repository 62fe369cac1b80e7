//! Resampling on the CPU. Where another axis is innermost, whole lines along it are vectors of
//! outputs that share their taps. Otherwise each output is computed on its own.

use std::ops::{Add, Div, Mul, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use core_graph::{Resample, ResampleKind, compute_dtype};
use core_types::internal::Bytes;
use core_types::{DType, Result};

use super::{Pass, Plan};
use crate::cpu::block::{Block, LINE_ELEMENTS, LineScratch, Strided};
use crate::cpu::{in_parallel, with_vectors};
use crate::ops::reduce::Ordered;
use crate::walk::{Axis, Walk};

/// A shorter line does not repay its set-up.
const MIN_LINE_LEN: usize = 8;

/// The memory of a pass. Nothing else writes any of it, or reads the result, while this lives.
struct Job<'a> {
    op: Resample,
    plan: &'a Plan,
    result: Strided,
    source: Strided,
    spans: &'a [[i64; 2]],
    third: &'a [u8],
}

pub(super) fn run(Pass { op, result, source, spans, third, plan }: &Pass) -> Result<()> {
    let (op, plan, dtypes) = (*op, plan.clone(), [result.dtype(), source.dtype()]);
    let compute: fn(&Job<'_>) = match (op.kind, compute_dtype(source.dtype())) {
        (ResampleKind::Weighted | ResampleKind::Mean, DType::F32) => sum::<f32>,
        (ResampleKind::Weighted | ResampleKind::Mean, DType::F64) => sum::<f64>,
        (ResampleKind::Weighted | ResampleKind::Mean, _) => fixed_point_sum,
        (_, DType::I32) => maximum::<i32>,
        (_, DType::I64) => maximum::<i64>,
        (_, DType::F32) => maximum::<f32>,
        _ => maximum::<f64>,
    };
    let routine = move |bytes: &[Bytes]| {
        let [result, source] =
            [0, 1].map(|at| Strided::new(bytes[at], dtypes[at], compute_dtype(dtypes[at])));
        // SAFETY: the operands are leased, and the result overlaps no input.
        let [spans, third] = [2, 3].map(|at| unsafe { bytes[at].0.as_ref() });
        compute(&Job { op, plan: &plan, result, source, spans: cast_slice(spans), third });
        Ok(())
    };
    let operands = [(result, true), (source, false), (spans, false), (third, false)];
    let operands = operands.map(|(tensor, is_written)| (tensor.buffer(), is_written));
    result.queue().run_routine(op.name, &operands, routine).map(drop)
}

fn sum<T>(job: &Job<'_>)
where
    T: Pod + Sync + From<f32> + Add<Output = T> + Mul<Output = T> + Div<Output = T>,
{
    let (factors, taps, zero): (&[T], _, _) = (cast_slice(job.third), job.op.taps, T::from(-0.0));
    if job.op.kind == ResampleKind::Mean {
        let divide = |output: usize| {
            let divisor = factors[output];
            move |total: T, _| total / divisor
        };
        return job.fold(zero, |_, _| |total: T, value: T| total + value, divide);
    }
    let add = |output: usize, tap: usize| {
        let weight = factors[output * taps + tap];
        move |total: T, value: T| total + value * weight
    };
    job.fold(zero, add, |_| |total: T, _| total);
}

fn fixed_point_sum(job: &Job<'_>) {
    let (weights, taps): (&[i32], _) = (cast_slice(job.third), job.op.taps);
    let add = |output: usize, tap: usize| {
        let weight = weights[output * taps + tap];
        move |total: i32, value: i32| total.wrapping_add(value.wrapping_mul(weight))
    };
    let saturate = |_| |total: i32, _| (total >> Resample::FRACTION_BITS).clamp(0, u8::MAX.into());
    job.fold(1 << (Resample::FRACTION_BITS - 1), add, saturate);
}

fn maximum<T: Ordered>(job: &Job<'_>) {
    let wins = |value: T, best: T| (value > best) | value.is_nan();
    if job.op.kind == ResampleKind::Maximum {
        let take = |_, _| move |best: T, value: T| if wins(value, best) { value } else { best };
        return job.fold(T::LOWEST, take, |_| |best: T, _| best);
    }
    let take = |_, tap: usize| {
        move |best: (T, usize), value: T| if wins(value, best.0) { (value, tap) } else { best }
    };
    let positions: &[i64] = cast_slice(job.third);
    let locate = |output: usize| {
        let first = job.span(output).0;
        move |(_, tap): (T, usize), at: isize| {
            let index = first + tap * job.op.step;
            let inner = positions[(at + index as isize * job.plan.strides[1]) as usize];
            (index * job.op.index_scale) as i64 + inner
        }
    };
    job.fold((T::LOWEST, 0), take, locate);
}

impl Job<'_> {
    /// The first tap of an output, and its number of taps.
    #[inline(always)]
    fn span(&self, output: usize) -> (usize, usize) {
        self.spans[output].map(|number| number as usize).into()
    }

    /// Starts each total at `empty`. `take(output, tap)` gives the function that folds that tap into
    /// a total. `finish(output)` gives the function that turns a total into a result, and which also
    /// gets the output's place in the positions of an argmax.
    fn fold<T: Pod, Total: Copy + Sync, R: Pod, Take, Finish>(
        &self,
        empty: Total,
        take: impl Fn(usize, usize) -> Take + Sync,
        finish: impl Fn(usize) -> Finish + Sync,
    ) where
        Take: Fn(Total, T) -> Total,
        Finish: Fn(Total, isize) -> R,
    {
        let mut walk = self.plan.walk();
        let is_other = |axis: &Axis<4>| axis.strides[3] == 0;
        let has_lines = is_other(&walk.axes[0]) && walk.axes[0].size >= MIN_LINE_LEN;
        if !has_lines && (self.op.taps - 1).saturating_mul(self.op.step) < LINE_ELEMENTS {
            return self.fold_singly(empty, take, finish);
        }
        walk.axes.push(Axis::SINGLE);
        let line = walk.axes.iter().position(is_other).unwrap_or(0);
        walk.axes[..=line].rotate_right(1);
        let (line, corners) = (walk.axes[0], walk.in_tiles(&[LINE_ELEMENTS]));
        let cost = self.op.taps.saturating_mul(line.size.min(LINE_ELEMENTS));
        in_parallel(corners.count(), cost, |numbers| {
            let (mut totals, mut scratch) = ([empty; LINE_ELEMENTS], LineScratch::new());
            with_vectors(
                #[inline(always)]
                || {
                    for number in numbers {
                        let len = LINE_ELEMENTS
                            .min(line.size - number % corners.axes[0].size * LINE_ELEMENTS);
                        let (at, totals) = (corners.position(number), &mut totals[..len]);
                        let output = at[3] as usize;
                        let (first, taps) = self.span(output);
                        totals.fill(empty);
                        for tap in 0..taps {
                            let start = at[1]
                                + (first + tap * self.op.step) as isize * self.plan.strides[0];
                            let (values, take) = (
                                self.read(Block::line(start, line.strides[1], len), &mut scratch),
                                take(output, tap),
                            );
                            for (total, &value) in totals.iter_mut().zip(values) {
                                *total = take(*total, value);
                            }
                        }
                        let finish = finish(output);
                        self.write(
                            Block::line(at[0], line.strides[0], len),
                            &mut scratch,
                            #[inline(always)]
                            |results| {
                                for (lane, (result, &total)) in
                                    results.iter_mut().zip(&*totals).enumerate()
                                {
                                    *result =
                                        finish(total, at[2] + lane as isize * line.strides[2]);
                                }
                            },
                        );
                    }
                },
            );
        });
    }

    /// As [`fold`](Self::fold), along the resampled axis. The taps of one output fit in a line.
    fn fold_singly<T: Pod, Total: Copy + Sync, R: Pod, Take, Finish>(
        &self,
        empty: Total,
        take: impl Fn(usize, usize) -> Take + Sync,
        finish: impl Fn(usize) -> Finish + Sync,
    ) where
        Take: Fn(Total, T) -> Total,
        Finish: Fn(Total, isize) -> R,
    {
        let Plan { start, outputs: axis, ref others, strides: [stride, _] } = *self.plan;
        let (rows, pieces, step) =
            (Walk::new(others.iter().copied(), start), self.pieces(), self.op.step);
        let cost = 4 * self.op.taps * pieces[0].0.len();
        in_parallel(rows.count() * pieces.len(), cost, |numbers| {
            let (mut read, mut written) = (LineScratch::new(), LineScratch::new());
            for number in numbers {
                let (outputs, inputs) = &pieces[number % pieces.len()];
                let at = axis.advance(rows.position(number / pieces.len()), outputs.start);
                let block =
                    Block::line(at[1] + inputs.start as isize * stride, stride, inputs.len());
                let values: &[T] = self.read(block, &mut read);
                self.write(
                    Block::line(at[0], axis.strides[0], outputs.len()),
                    &mut written,
                    |results| {
                        for (result, output) in results.iter_mut().zip(outputs.clone()) {
                            let (first, taps) = self.span(output);
                            let values = &values[first - inputs.start..];
                            let add =
                                |total, tap: usize| take(output, tap)(total, values[tap * step]);
                            *result = finish(output)(fold_unrolled(taps, empty, add), at[2]);
                        }
                    },
                );
            }
        });
    }

    /// Splits the outputs into ranges, each with the range of its taps, so that both fit in a line.
    fn pieces(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let mut pieces: Vec<(Range<usize>, Range<usize>)> = Vec::new();
        for output in 0..self.spans.len() {
            let (first, taps) = self.span(output);
            let end = first + (taps - 1) * self.op.step + 1;
            let joined = |inputs: &Range<usize>| inputs.start.min(first)..inputs.end.max(end);
            match pieces.last_mut() {
                Some((outputs, inputs))
                    if outputs.len() < LINE_ELEMENTS && joined(inputs).len() <= LINE_ELEMENTS =>
                {
                    (outputs.end, *inputs) = (output + 1, joined(inputs));
                }
                _ => pieces.push((output..output + 1, first..end)),
            }
        }
        pieces
    }

    #[inline(always)]
    fn read<'s, T: Pod>(&self, line: Block, scratch: &'s mut LineScratch) -> &'s [T] {
        let [scratch, spare] = scratch.halves();
        // SAFETY: nothing writes the source.
        cast_slice(unsafe { self.source.read(line, scratch, spare) })
    }

    #[inline(always)]
    fn write<R: Pod>(&self, line: Block, scratch: &mut LineScratch, fill: impl FnOnce(&mut [R])) {
        // SAFETY: the result does not overlap itself, and each of its lines is in only one task.
        unsafe {
            self.result.write(
                line,
                scratch.halves(),
                false,
                #[inline(always)]
                |bytes| fill(cast_slice_mut(bytes)),
            );
        }
    }
}

/// Folds the numbers below `count`. A plain loop over so few would be mostly overhead.
#[inline(always)]
fn fold_unrolled<Total>(count: usize, empty: Total, add: impl Fn(Total, usize) -> Total) -> Total {
    match count {
        1 => add(empty, 0),
        2 => add(add(empty, 0), 1),
        _ => {
            let (mut total, mut at) = (empty, 0);
            while at + 4 <= count {
                total = (0..4).fold(total, |total, step| add(total, at + step));
                at += 4;
            }
            (at..at + 3).fold(total, |total, at| if at < count { add(total, at) } else { total })
        }
    }
}
