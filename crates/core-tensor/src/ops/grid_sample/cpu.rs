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

trait Float: Pod + Sync + PartialEq + Into<f64> + Add<Output = Self> + Mul<Output = Self> {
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

/// For each of a few points, a position in the input and its weight.
#[derive(Clone, Copy)]
struct Terms<T> {
    positions: [isize; POINTS],
    weights: [T; POINTS],
}

/// # Safety
/// Nothing else uses the result meanwhile, and it does not overlap itself.
unsafe fn sample<T: Float>(op: GridSample, plan: &Plan, result: Strided, inputs: [&[u8]; 2]) {
    let [input, grid]: [&[T]; 2] = inputs.map(cast_slice);
    let (points, channels) = (Walk::new(plan.points.iter().copied(), plan.start), plan.channels);
    let (line, corners) = (points.axes[0], points.in_tiles(&[POINTS]));
    let (count, zero) = (op.taps.pow(plan.sampled.len() as u32), T::zeroed());
    let cost = (channels.size + 2).saturating_mul(count * line.size.min(POINTS));
    in_parallel(corners.count(), cost, |numbers| {
        let mut terms = vec![Terms { positions: [0; POINTS], weights: [zero; POINTS] }; count];
        let (mut totals, mut scratch) = ([zero; LINE_ELEMENTS], LineScratch::new());
        let mut store = |start: isize, stride: isize, totals: &[T]| {
            let line = Block::line(start, stride, totals.len());
            let fill = |bytes: &mut [u8]| cast_slice_mut(bytes).copy_from_slice(totals);
            // SAFETY: the caller's promise; and each point is in only one task.
            unsafe { result.write(line, scratch.halves(), false, fill) };
        };
        with_vectors(
            #[inline(always)]
            || {
                for number in numbers {
                    let size = POINTS.min(line.size - number % corners.axes[0].size * POINTS);
                    let corner = corners.position(number);
                    list_terms(op, plan, grid, (corner, Axis { size, ..line }), &mut terms);
                    if channels.strides[1] == 1 && channels.size >= MIN_VECTOR_CHANNELS {
                        for point in 0..size {
                            for first in (0..channels.size).step_by(LINE_ELEMENTS) {
                                let totals =
                                    &mut totals[..LINE_ELEMENTS.min(channels.size - first)];
                                blend_channels(&terms, point, &input[first..], totals);
                                let at = channels.advance(line.advance(corner, point), first);
                                store(at[0], channels.strides[0], totals);
                            }
                        }
                    } else {
                        for channel in 0..channels.size {
                            let at = channels.advance([corner[0], 0, 0], channel);
                            blend_points(&terms, (input, at[1]), &mut totals[..size]);
                            store(at[0], line.strides[0], &totals[..size]);
                        }
                    }
                }
            },
        );
    });
}

/// Sums the terms of one point, in adjacent channels.
#[inline(always)]
fn blend_channels<T: Float>(terms: &[Terms<T>], point: usize, input: &[T], totals: &mut [T]) {
    totals.fill(T::zeroed());
    for Terms { positions, weights } in terms {
        let weight = weights[point];
        for (total, &value) in totals.iter_mut().zip(&input[positions[point] as usize..]) {
            *total = add_term(*total, value, weight);
        }
    }
}

/// Sums the terms of each point, in the channel that lies `offset` from the first.
#[inline(always)]
fn blend_points<T: Float>(terms: &[Terms<T>], (input, offset): (&[T], isize), totals: &mut [T]) {
    totals.fill(T::zeroed());
    for Terms { positions, weights } in terms {
        for ((total, position), &weight) in totals.iter_mut().zip(positions).zip(weights) {
            // `min` stands in for a bounds check, which would keep the loop from being vectorised.
            let value = input[((position + offset) as usize).min(input.len() - 1)];
            *total = add_term(*total, value, weight);
        }
    }
}

/// A weight of zero takes nothing, not even an infinity or a NaN.
#[inline(always)]
fn add_term<T: Float>(total: T, value: T, weight: T) -> T {
    total + weight * if weight == T::zeroed() { weight } else { value }
}

/// Lists every combination of a tap from each axis, for the points of `line`, which starts at `at`.
#[inline(always)]
fn list_terms<T: Float>(
    op: GridSample,
    plan: &Plan,
    grid: &[T],
    (at, line): ([isize; 3], Axis<3>),
    terms: &mut [Terms<T>],
) {
    terms[0].positions =
        std::array::from_fn(|point| at[1] + point.min(line.size - 1) as isize * line.strides[1]);
    terms[0].weights = [T::round_from(1.0); POINTS];
    let (mut listed, mut points) = (1, [0.0; POINTS]);
    for (axis, &sampled) in plan.sampled.iter().enumerate() {
        let first = at[2] + axis as isize * plan.coordinate_stride;
        for (number, point) in points[..line.size].iter_mut().enumerate() {
            *point = grid[(first + number as isize * line.strides[2]) as usize].into();
        }
        for point in &mut points[..line.size] {
            *point = locate::<T>(op, *point, sampled.size);
        }
        // Each term becomes one for each tap. The first tap goes last, since it overwrites the term.
        for tap in (0..op.taps).rev() {
            let mut taps = Terms { positions: [0; POINTS], weights: [T::zeroed(); POINTS] };
            for ((position, weight), &point) in
                taps.positions.iter_mut().zip(&mut taps.weights).zip(&points[..line.size])
            {
                let (index, exact) = place(op, point, tap, sampled.size);
                (*position, *weight) = (index as isize * sampled.strides[0], T::round_from(exact));
            }
            for term in 0..listed {
                let mut product = terms[term];
                for point in 0..POINTS {
                    product.positions[point] += taps.positions[point];
                    product.weights[point] = product.weights[point] * taps.weights[point];
                }
                terms[tap * listed + term] = product;
            }
        }
        listed *= op.taps;
    }
}

/// Where a coordinate lies on an axis of this size, whose elements are at whole numbers.
#[inline(always)]
fn locate<T: Float>(op: GridSample, coordinate: f64, size: usize) -> f64 {
    let mut point = if coordinate.is_nan() { -1.0 } else { coordinate };
    if op.outside == Outside::Reflection {
        // The mirrored input has a period of 4, which this takes off without rounding.
        point = point.clamp(-f64::from(1 << 30), f64::from(1 << 30));
        point -= 4.0 * (point / 4.0).round_ties_even();
        point = if point.abs() > 1.0 { 2_f64.copysign(point) - point } else { point };
    }
    let (last, unaligned) = (size as f64 - 1.0, f64::from(!op.align_corners));
    // Beyond 8 every tap is outside, even on the shortest axis. PyTorch rounds at the same two steps.
    let from_start: f64 = T::round_from(point.clamp(-8.0, 8.0) + 1.0).into();
    point = T::round_from((from_start * (last + unaligned) - unaligned) / 2.0).into();
    if op.outside != Outside::Zeros && op.taps < 4 {
        point = point.max(0.0).min(last);
    }
    if op.taps == 1 { point.round_ties_even() } else { point }
}

/// The index and the weight of one of a point's taps, on an axis of this size.
#[inline(always)]
fn place(op: GridSample, point: f64, tap: usize, size: usize) -> (usize, f64) {
    let (last, unaligned) = (size as f64 - 1.0, f64::from(!op.align_corners));
    let index = point.floor() + tap as f64 - (op.taps / 4) as f64;
    let away = (point - index).abs();
    let weight = if op.taps == 4 { cubic(CUBIC_SLOPE, away) } else { 1.0 - away };
    let mirrored = index.max(-index - unaligned).min(2.0 * last + unaligned - index);
    let inside =
        if op.outside == Outside::Reflection { mirrored } else { index }.max(0.0).min(last);
    let is_zero = (op.outside == Outside::Zeros) & (inside != index);
    // SAFETY: it is a whole number from 0 to about the size. A checked cast is not vectorised.
    let inside: isize = unsafe { inside.to_int_unchecked() };
    ((inside as usize).min(size - 1), if is_zero { 0.0 } else { weight })
}
