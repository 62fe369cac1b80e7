//! Grid sampling on the CPU. The terms of a few points are listed once, and serve every channel.

use std::ops::{Add, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use core_graph::{GridSample, Outside, compute_dtype};
use core_types::internal::Bytes;
use core_types::{DType, Result};

use super::Plan;
use crate::Tensor;
use crate::cpu::block::{Block, LINE_ELEMENTS, LineScratch, Strided};
use crate::cpu::{in_parallel, with_vectors};
use crate::ops::interpolate::filters::{CUBIC_SLOPE, cubic};
use crate::walk::{Axis, Walk};

/// How many points have their terms listed at once.
const POINTS: usize = 128;
/// With this many adjacent channels, it is the channels that make up the vectors.
const MIN_VECTOR_CHANNELS: usize = 8;

trait Float: Pod + Into<f64> + Add<Output = Self> + Mul<Output = Self> {
    fn round_from(value: f64) -> Self;
}

impl Float for f32 {
    #[inline(always)]
    fn round_from(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    #[inline(always)]
    fn round_from(value: f64) -> Self {
        value
    }
}

pub(super) fn run(op: GridSample, [result, input, grid]: [&Tensor; 3]) -> Result<()> {
    let (dtype, wide) = (result.dtype(), compute_dtype(result.dtype()));
    let widened =
        |tensor: &Tensor| if dtype == wide { Ok(tensor.clone()) } else { tensor.cast(wide) };
    let (input, grid) = (widened(input)?, widened(grid)?);
    let plan = Plan::new([result, &input, &grid]);
    let sample = if wide == DType::F32 { sample::<f32> } else { sample::<f64> };
    let routine = move |bytes: &[Bytes]| {
        // SAFETY: the operands are leased, and the result overlaps neither itself nor an input.
        unsafe {
            let inputs = [1, 2].map(|at| bytes[at].0.as_ref());
            sample(op, &plan, Strided::new(bytes[0], dtype, wide), inputs);
        }
        Ok(())
    };
    let operands = [(result.buffer(), true), (input.buffer(), false), (grid.buffer(), false)];
    result.queue().run_routine("grid_sample", &operands, routine).map(drop)
}

/// # Safety
/// Nothing else uses the result meanwhile, and it does not overlap itself.
unsafe fn sample<T: Float + Sync>(
    op: GridSample,
    plan: &Plan,
    result: Strided,
    inputs: [&[u8]; 2],
) {
    let [input, grid]: [&[T]; 2] = inputs.map(cast_slice);
    let (points, channels) = (Walk::new(plan.points.iter().copied(), plan.start), plan.channels);
    let (line, corners) = (points.axes[0], points.in_tiles(&[POINTS]));
    let most_terms = op.taps.pow(plan.sampled.len() as u32);
    let cost = (channels.size + 8).saturating_mul(most_terms * line.size.min(POINTS));
    in_parallel(corners.count(), cost, |numbers| {
        let (mut terms, mut ends) = (Vec::with_capacity(POINTS * most_terms), [0; POINTS + 1]);
        let (mut totals, mut scratch) = ([T::zeroed(); LINE_ELEMENTS], LineScratch::new());
        let mut store = |start: isize, stride: isize, totals: &[T]| {
            let fill = |bytes: &mut [u8]| cast_slice_mut(bytes).copy_from_slice(totals);
            // SAFETY: the caller's promise; and each point is in only one task.
            unsafe {
                result.write(
                    Block::line(start, stride, totals.len()),
                    scratch.halves(),
                    false,
                    fill,
                )
            };
        };
        with_vectors(
            #[inline(always)]
            || {
                for number in numbers {
                    let len = POINTS.min(line.size - number % corners.axes[0].size * POINTS);
                    let corner = corners.position(number);
                    terms.clear();
                    for point in 0..len {
                        list_terms(op, plan, grid, line.advance(corner, point), &mut terms);
                        ends[point + 1] = terms.len();
                    }
                    let terms_of = |point: usize| &terms[ends[point]..ends[point + 1]];
                    if channels.strides[1] == 1 && channels.size >= MIN_VECTOR_CHANNELS {
                        for point in 0..len {
                            for first in (0..channels.size).step_by(LINE_ELEMENTS) {
                                let totals =
                                    &mut totals[..LINE_ELEMENTS.min(channels.size - first)];
                                totals.fill(T::zeroed());
                                for &(at, weight) in terms_of(point) {
                                    for (total, &value) in
                                        totals.iter_mut().zip(&input[at as usize + first..])
                                    {
                                        *total = *total + value * weight;
                                    }
                                }
                                store(
                                    channels.advance(line.advance(corner, point), first)[0],
                                    channels.strides[0],
                                    totals,
                                );
                            }
                        }
                        continue;
                    }
                    for channel in 0..channels.size {
                        let [in_result, in_input, _] = channels.advance([corner[0], 0, 0], channel);
                        for (point, total) in totals[..len].iter_mut().enumerate() {
                            let add = |total: T, &(at, weight): &(isize, T)| {
                                total + input[(at + in_input) as usize] * weight
                            };
                            *total = terms_of(point).iter().fold(T::zeroed(), add);
                        }
                        store(in_result, line.strides[0], &totals[..len]);
                    }
                }
            },
        );
    });
}

/// Appends the position in the first channel, and the weight, of each element that the point at
/// `at` blends. Weights of zero are left out, so that an infinity there does not make the output NaN.
#[inline(always)]
fn list_terms<T: Float>(
    op: GridSample,
    plan: &Plan,
    grid: &[T],
    at: [isize; 3],
    terms: &mut Vec<(isize, T)>,
) {
    let mut taps = [[(0, 1.0); 4]; 3];
    for (axis, &sampled) in plan.sampled.iter().enumerate() {
        let coordinate = grid[(at[2] + axis as isize * plan.coordinate_stride) as usize];
        place(op, coordinate, sampled, &mut taps[axis][..op.taps]);
    }
    for &(z, z_weight) in &taps[2][..if plan.sampled.len() == 3 { op.taps } else { 1 }] {
        for &(y, y_weight) in &taps[1][..op.taps] {
            for &(x, x_weight) in &taps[0][..op.taps] {
                let weight = z_weight * y_weight * x_weight;
                if weight != 0.0 {
                    terms.push((at[1] + z + y + x, T::round_from(weight)));
                }
            }
        }
    }
}

/// Finds the offset and the weight of each tap along one axis.
#[inline(always)]
fn place<T: Float>(op: GridSample, coordinate: T, axis: Axis<1>, taps: &mut [(isize, f64)]) {
    let mut point: f64 = coordinate.into();
    if point.is_nan() {
        point = -1.0;
    }
    if op.outside == Outside::Reflection {
        // The mirrored input has a period of 4, which this takes off without rounding.
        point = point.clamp(-f64::from(1 << 30), f64::from(1 << 30));
        point -= 4.0 * (point / 4.0).round_ties_even();
        point = if point.abs() > 1.0 { 2_f64.copysign(point) - point } else { point };
    }
    let (last, unaligned) = (axis.size as isize - 1, isize::from(!op.align_corners));
    // Beyond 8 every tap is outside, even on the shortest axis. PyTorch rounds at the same two steps.
    let from_start: f64 = T::round_from(point.clamp(-8.0, 8.0) + 1.0).into();
    point = T::round_from((from_start * (last + unaligned) as f64 - unaligned as f64) / 2.0).into();
    if op.outside != Outside::Zeros && op.taps < 4 {
        point = point.clamp(0.0, last as f64);
    }
    let whole = if op.taps == 1 { point.round_ties_even() } else { point.floor() };
    for (tap, placed) in (-(op.taps as isize / 4)..).zip(taps) {
        let (index, away) = (whole as isize + tap, (point - whole - tap as f64).abs());
        let weight = match op.taps {
            _ if op.outside == Outside::Zeros && !(0..=last).contains(&index) => 0.0,
            1 => 1.0,
            2 => 1.0 - away,
            _ => cubic(CUBIC_SLOPE, away),
        };
        let index = match op.outside {
            Outside::Reflection if index < 0 => -index - unaligned,
            Outside::Reflection if index > last => 2 * last + unaligned - index,
            _ => index,
        };
        *placed = (index.clamp(0, last) * axis.strides[0], weight);
    }
}
