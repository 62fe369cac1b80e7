//! Pooling, and convolutions with few outputs in a group, on the CPU: a line of outputs at a time.
//! This takes any dtype and any strides, and `vectorised` is faster for the usual ones.

use std::ops::{Add, Div, Mul};

use bytemuck::{cast_slice, cast_slice_mut};
use core_graph::compute_dtype;
use core_types::internal::Bytes;
use core_types::{DType, Result};
use smallvec::SmallVec;

use super::{Kind, Plan, Windows};
use crate::cpu::block::{Block, LINE_ELEMENTS, LineScratch, Strided};
use crate::cpu::{in_parallel, with_vectors};
use crate::ops::matmul::cpu::Real;
use crate::ops::reduce::Ordered;
use crate::walk::{Axis, Walk};

/// The innermost axis with at least this many outputs is the one to vectorise. A shorter line does
/// not repay its set-up.
const MIN_LINE_LEN: usize = 16;

struct Lines {
    plan: Plan,
    line: Axis<6>,
    corners: Walk<6>,
}

pub(super) fn run(windows: &Windows, mut walk: Walk<6>) -> Result<()> {
    let Windows { result, source, weights, bias, plan } = windows;
    let routine: unsafe fn(&Lines, &[Strided]) = match (plan.kind, compute_dtype(result.dtype())) {
        (Kind::Maximum, DType::I32) => maximum::<i32>,
        (Kind::Maximum, DType::I64) => maximum::<i64>,
        (Kind::Maximum, DType::F32) => maximum::<f32>,
        (Kind::Maximum, _) => maximum::<f64>,
        (_, DType::F32) => sum::<f32>,
        _ => sum::<f64>,
    };
    let long = walk.axes.iter().position(|axis| axis.size >= MIN_LINE_LEN);
    walk.axes[..=long.unwrap_or(0)].rotate_right(1);
    let (lines, dtype) = (
        Lines { plan: plan.clone(), line: walk.axes[0], corners: walk.in_tiles(&[LINE_ELEMENTS]) },
        result.dtype(),
    );
    let inputs =
        [source].into_iter().chain(weights).chain(bias).map(|input| (input.buffer(), false));
    let operands: SmallVec<[_; 4]> = [(result.buffer(), true)].into_iter().chain(inputs).collect();
    let routine = move |bytes: &[Bytes]| {
        let operands: SmallVec<[_; 4]> =
            bytes.iter().map(|&bytes| Strided::new(bytes, dtype, compute_dtype(dtype))).collect();
        // SAFETY: the operands are leased, and the result overlaps no input.
        unsafe { routine(&lines, &operands) };
        Ok(())
    };
    result.queue().run_routine(plan.kind.operation(), &operands, routine).map(drop)
}

impl Lines {
    /// Computes each line of outputs: starts its totals at `empty`, calls `take` for each tap of
    /// the window, and then calls `finish`. Beside the totals, `take` gets the tap's positions, the
    /// index of the first output for which the tap is inside the image, and the pixels of all such
    /// outputs.
    ///
    /// # Safety
    /// The operands contain every position of the plan, and nothing else uses the result meanwhile.
    #[inline(always)]
    unsafe fn fold<T: Ordered>(
        &self,
        operands: &[Strided],
        empty: T,
        take: impl Fn(&mut [T], [isize; 6], usize, &[T], &mut LineScratch) + Sync,
        finish: impl Fn(&mut [T], [isize; 6], &mut LineScratch) + Sync,
    ) {
        let Self { plan, line, corners } = self;
        let ([channels, rows, columns], step) = (plan.taps, plan.image_step(*line));
        in_parallel(
            corners.count(),
            plan.terms().saturating_mul(line.size.min(LINE_ELEMENTS)),
            |numbers| {
                let (mut totals, mut scratch, mut other) =
                    ([empty; LINE_ELEMENTS], LineScratch::new(), LineScratch::new());
                with_vectors(
                    #[inline(always)]
                    || {
                        for number in numbers {
                            let size = LINE_ELEMENTS
                                .min(line.size - number % corners.axes[0].size * LINE_ELEMENTS);
                            let (corner, totals) = (corners.position(number), &mut totals[..size]);
                            totals.fill(empty);
                            for channel in 0..channels.size {
                                for row in 0..rows.size {
                                    for column in 0..columns.size {
                                        let at = columns.advance(
                                            rows.advance(channels.advance(corner, channel), row),
                                            column,
                                        );
                                        let (inside, first) = plan.clip(at, Axis { size, ..*line });
                                        let mut values = &[][..];
                                        if !inside.is_empty() {
                                            let [scratch, spare] = scratch.halves();
                                            // SAFETY: the caller's promise.
                                            values = cast_slice(unsafe {
                                                operands[1].read(
                                                    Block::line(first, step, inside.len()),
                                                    scratch,
                                                    spare,
                                                )
                                            });
                                        }
                                        take(totals, at, inside.start, values, &mut other);
                                    }
                                }
                            }
                            finish(totals, corner, &mut other);
                            let written = Block::line(corner[0], line.strides[0], size);
                            // SAFETY: only one thread writes each line of the result.
                            unsafe {
                                operands[0].write(written, scratch.halves(), false, |to| {
                                    cast_slice_mut(to).copy_from_slice(totals)
                                })
                            };
                        }
                    },
                );
            },
        );
    }
}

unsafe fn maximum<T: Ordered>(lines: &Lines, operands: &[Strided]) {
    // SAFETY: the caller's promise, which is that of `fold`.
    unsafe {
        lines.fold(
            operands,
            T::LOWEST,
            #[inline(always)]
            |totals, _, first, values, _| {
                for (total, &value) in totals[first..].iter_mut().zip(values) {
                    *total = if (value > *total) | value.is_nan() { value } else { *total };
                }
            },
            |_, _, _| {},
        );
    }
}

/// A convolution if there are weights, and an average otherwise.
unsafe fn sum<T: Real + Ordered + Add<Output = T> + Mul<Output = T> + Div<Output = T>>(
    lines: &Lines,
    operands: &[Strided],
) {
    let (zero, terms) = (T::from(0.0), T::from(lines.plan.terms() as f32));
    let line_of = |operand: usize, at: [isize; 6], len| {
        Block::line(at[operand], lines.line.strides[operand], len)
    };
    // SAFETY: the caller's promise, which is that of `fold`.
    unsafe {
        lines.fold(
            operands,
            zero,
            #[inline(always)]
            |totals, at, first, values, scratch| {
                let (Some(weights), [scratch, spare]) = (operands.get(2), scratch.halves()) else {
                    return totals[first..]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(total, &value)| *total = *total + value);
                };
                let weights: &[T] =
                    cast_slice(weights.read(line_of(2, at, totals.len()), scratch, spare));
                for ((total, &value), &weight) in
                    totals[first..].iter_mut().zip(values).zip(&weights[first..])
                {
                    *total = *total + value * weight;
                }
                // Zero padding times an infinite weight must be NaN, as it is in the other kernels.
                for outside in (0..first).chain(first + values.len()..totals.len()) {
                    totals[outside] = totals[outside] + zero * weights[outside];
                }
            },
            #[inline(always)]
            |totals, at, scratch| {
                if let (Some(bias), [scratch, spare]) = (operands.get(3), scratch.halves()) {
                    let bias: &[T] =
                        cast_slice(bias.read(line_of(3, at, totals.len()), scratch, spare));
                    totals.iter_mut().zip(bias).for_each(|(total, &bias)| *total = *total + bias);
                } else if lines.plan.kind == Kind::Average {
                    totals.iter_mut().for_each(|total| *total = *total / terms);
                }
            },
        );
    }
}
