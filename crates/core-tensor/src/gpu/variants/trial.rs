//! Running a problem's sample, to check a variant against the plain kernel or to time it.

use std::time::{Duration, Instant};

use core_graph::compute_dtype;
use core_types::{DType, Device, Error, Layout, Queue, Result, bf16, f16};
use fastrand::Rng;

use super::{Problem, Variant};
use crate::Tensor;

/// Two orders of summation may differ by this many epsilons of the largest result. The samples'
/// sums differ by a few, and inputs that are rounded to TensorFloat-32 give hundreds.
const REORDERING_EPSILONS: f64 = 32.0;
/// Each variant is timed this often, in turns, and its best time counts, since other work on the
/// device can only add to a time.
const ROUNDS: usize = 3;
/// A round repeats a short sample for about this long, so that the wait at its end weighs little.
const ROUND_TIME: Duration = Duration::from_millis(1);
const MAX_REPEATS: u32 = 16;
/// Times within this ratio count as equal, so that noise does not decide.
const TIE: f64 = 1.05;

/// What is wrong with `variant`, or `None` if it agrees with the plain kernel on noise.
pub(super) fn find_fault(
    device: &Device,
    problem: impl Problem,
    variant: Variant,
) -> Result<Option<String>> {
    let (queue, operands) = (device.queue()?, problem.operands()?);
    let (result_layout, result_dtype) = &operands[0];
    // The second scale makes the first input subnormal.
    let scales: &[f64] = if operands[1].1 == DType::F16 { &[1.0, 1.0 / 32768.0] } else { &[1.0] };
    for &scale in scales {
        let random = &mut Rng::with_seed(0);
        let mut tensors = vec![Tensor::allocate(result_layout.clone(), *result_dtype, &queue)?];
        for (operand, scale) in operands[1..].iter().zip([scale, 1.0, 1.0]) {
            tensors.push(noise(random, operand, scale, &queue)?);
        }
        let run = |variant| {
            // These bits are a NaN or an invalid index, so a variant that writes nothing fails.
            queue.fill(tensors[0].buffer(), 0xff)?;
            problem.run(variant, &tensors)?;
            tensors[0].to(&Queue::cpu())?.cast(DType::F64)?.to_vec::<f64>()
        };
        let expected = run(Variant::Plain)?;
        let fault = match run(variant) {
            Ok(actual) => find_difference(&actual, &expected, *result_dtype),
            // These say nothing about the variant.
            Err(error @ (Error::OutOfMemory { .. } | Error::DeviceLost { .. })) => {
                return Err(error);
            }
            Err(error) => Some(error.to_string()),
        };
        if fault.is_some() {
            return Ok(fault);
        }
    }
    Ok(None)
}

/// Numbers between `-scale` and `scale`, which use all the bits of their dtype.
fn noise(
    random: &mut Rng,
    (layout, dtype): &(Layout, DType),
    scale: f64,
    queue: &Queue,
) -> Result<Tensor> {
    let count = layout.element_count();
    let values = Vec::from_iter((0..count).map(|_| scale * (2.0 * random.f64() - 1.0)));
    let flat = Tensor::from_slice(&values, &[count], &Queue::cpu())?.cast(*dtype)?.to(queue)?;
    Tensor::from_buffer(flat.buffer().clone(), *dtype, layout.clone())
}

/// Describes the first element that differs by more than the order of a sum, and the final rounding
/// to `dtype`, can explain.
fn find_difference(actual: &[f64], expected: &[f64], dtype: DType) -> Option<String> {
    let epsilon = |dtype| match dtype {
        DType::F16 => f16::EPSILON.to_f64(),
        DType::BF16 => bf16::EPSILON.to_f64(),
        DType::F32 => f32::EPSILON.into(),
        DType::F64 => f64::EPSILON,
        _ => 0.0,
    };
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let reordering = REORDERING_EPSILONS * epsilon(compute_dtype(dtype)) * largest;
    // Below the least normal number, the spacing of floats stops shrinking.
    let least_normal = if dtype == DType::F16 { f16::MIN_POSITIVE.to_f64() } else { 0.0 };
    let agrees = |(actual, expected): &(&f64, &f64)| {
        (*actual - *expected).abs()
            <= reordering + epsilon(dtype) * expected.abs().max(least_normal)
    };
    let (actual, expected) = actual.iter().zip(expected).find(|pair| !agrees(pair))?;
    Some(format!("it gave {actual} where the plain kernel gave {expected}"))
}

/// The fastest of `rivals`, or the first of those that tie. The host's clock is used, because a
/// variant may be several commands, and the time to submit them counts too.
pub(super) fn fastest(
    device: &Device,
    problem: impl Problem,
    rivals: &[Variant],
) -> Result<Variant> {
    let (queue, mut tensors) = (device.queue()?, Vec::new());
    for (layout, dtype) in problem.operands()? {
        let tensor = Tensor::allocate(layout, dtype, &queue)?;
        queue.fill(tensor.buffer(), 0)?;
        tensors.push(tensor);
    }
    let time = |variant, repeats: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..repeats).try_for_each(|_| problem.run(variant, &tensors))?;
        queue.synchronize()?;
        Ok(start.elapsed() / repeats)
    };
    // The first run may load kernels, and is then too slow to be the best.
    let mut times = rivals.iter().map(|&variant| time(variant, 1)).collect::<Result<Vec<_>>>()?;
    for _ in 0..ROUNDS {
        for (&variant, best) in rivals.iter().zip(&mut times) {
            let repeats = ROUND_TIME.div_duration_f64(*best) as u32;
            *best = time(variant, repeats.clamp(1, MAX_REPEATS))?.min(*best);
        }
    }
    tracing::debug!(%device, ?problem, ?rivals, ?times, "timed the variants");
    Ok(rivals[first_of_the_least(&times)])
}

fn first_of_the_least(times: &[Duration]) -> usize {
    let least = times.iter().min().expect("the plain variant is always timed");
    times.iter().position(|time| *time <= least.mul_f64(TIE)).expect("the least is one of them")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_variant_loses_only_by_a_clear_margin() {
        let winner = |times: [u64; 3]| first_of_the_least(&times.map(Duration::from_micros));
        assert_eq!(winner([104, 102, 100]), 0);
        assert_eq!(winner([107, 104, 100]), 1);
        assert_eq!(winner([300, 200, 100]), 2);
    }

    #[test]
    fn only_rounding_may_differ() {
        let agrees = |actual, expected, dtype| {
            find_difference(&[actual, 2.0], &[expected, 2.0], dtype).is_none()
        };
        assert!(agrees(1.0 + 1e-6, 1.0, DType::F32) && !agrees(1.0 + 1e-4, 1.0, DType::F32));
        assert!(agrees(1.0009, 1.0, DType::F16) && !agrees(1.002, 1.0, DType::F16));
        assert!(agrees(7.0, 7.0, DType::I64) && !agrees(8.0, 7.0, DType::I64));
        assert!(!agrees(f64::NAN, 1.0, DType::F32) && !agrees(f64::NAN, f64::NAN, DType::F32));
    }
}
