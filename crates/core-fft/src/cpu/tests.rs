//! Tests of what the conformance cases miss, since those run only the best engine, with the
//! processor's widest vectors.

use core_tensor::{Complex, Queue, Tensor};
use fearless_simd::{Level, SimdBase};
use rustfft::{FftDirection, FftPlanner};

use super::across_lines::{self, AcrossLines};
use super::vector::Vector;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use super::vector::lanes::Lanes;
use super::within_line::{self, WithinLine};
use super::*;
use crate::planner::{self, Core};
use crate::transform::Kind;
use crate::{Callback, Execution, Norm, Transform};

type Picker<V> = fn(V, &Problem, &Pass) -> Option<AnyEngine<<V as vector::Shuffles>::Scalar>>;

/// Each engine, for the passes that it can compute.
fn pickers<V: Vector>() -> [Picker<V>; 4] {
    [
        |zero, _, pass| {
            across_lines::cost::<V>(pass).filter(|_| !pass.loops.is_empty())?;
            Some(Box::new(AcrossLines::new(zero, pass)?))
        },
        |zero, _, pass| {
            Some(Box::new(WithinLine::new(zero, pass, within_line::ways::<V>(pass).next()?.1)?))
        },
        |zero, _, pass| {
            Some(Box::new(WithinLine::new(zero, pass, within_line::ways::<V>(pass).last()?.1)?))
        },
        |zero, problem, pass| Some(engines::fallback(zero, problem, pass)),
    ]
}

/// Runs a transform with the engines of `pick`. It gives `None` if one is missing.
fn run<V: Vector>(
    (zero, pick): (V, Picker<V>),
    transform: &Transform,
    input: &Tensor,
) -> Option<Vec<Complex<f64>>> {
    let (shape, dtype) = transform.result(input.into()).unwrap();
    let output = Tensor::empty(&shape, dtype, input.queue()).unwrap();
    output.fill(f64::NAN).unwrap();
    let operands = [input.into(), (&output).into()];
    let problem = Problem::new(transform, operands[0], operands[1]).unwrap();
    let schedule = planner::schedule(&problem, &CAPACITY).unwrap();
    let engine = |pass: &Pass| match pass.core {
        Core::Pairs => Some(engines::fallback(zero, &problem, pass)),
        _ => pick(zero, &problem, pass),
    };
    let engines = schedule.passes.iter().map(engine).collect::<Option<_>>()?;
    let program = Arc::new(CpuProgram { engines, groups: group(&problem, &schedule.passes) });
    let bindings = Bindings::new(&problem, schedule.work_bytes, operands, &Execution::new());
    program.run(&problem.into(), &schedule.into(), &bindings.unwrap()).unwrap();
    Some(output.cast(DType::ComplexF64).unwrap().to_vec().unwrap())
}

/// The transform of each row, by a complex one of the whole length in `f64`.
fn expected(transform: &Transform, input: &Tensor, length: usize) -> Vec<Complex<f64>> {
    let direction =
        if transform.is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let plan = FftPlanner::new().plan_fft(length, direction);
    let of_row = |row: &[Complex<f64>]| {
        let point = |k: usize| row.get(k).copied().unwrap_or_else(|| row[length - k].conj());
        let mut points = Vec::from_iter((0..length).map(point));
        plan.process(&mut points);
        match transform.kind {
            Kind::Complex => {}
            Kind::FromReal => points.truncate(length / 2 + 1),
            Kind::ToReal => points.iter_mut().for_each(|point| point.im = 0.0),
        }
        points.into_iter().map(|point| point / (length as f64).sqrt())
    };
    let values = input.cast(DType::ComplexF64).unwrap().to_vec().unwrap();
    values.chunks(input.shape()[1]).flat_map(of_row).collect()
}

fn check_every_engine<V: Vector>(zero: V) {
    let precision = <V::Scalar as core_tensor::Element>::DTYPE;
    let epsilon = if precision == DType::F32 { 3e-7 } else { 1e-15 };
    let (mut random, mut runs) = (fastrand::Rng::with_seed(1), [0; 4]);
    // Among these are each kind of stage, both convolutions, ragged last tiles, and two passes.
    let lengths =
        [2, 3, 7, 16, 60, 61, 127, 143, 201, 334, 640, 945, 960, 1088, 2310, 4489, 8192, 132_000];
    let batches = |length: usize| [(length, 1), (length, (9999 / length).clamp(2, 19))];
    for (length, rows) in lengths.into_iter().chain([1]).flat_map(batches) {
        let kinds = [Transform::fft, Transform::ifft, Transform::rfft, Transform::ihfft];
        for kind in kinds.into_iter().chain([Transform::irfft, Transform::hfft]) {
            let transform = kind(&[1]).length(length).norm(Norm::Ortho);
            let points = if transform.kind == Kind::ToReal { length / 2 + 1 } else { length };
            let noise = |_| Complex::new(random.f64() - 0.5, random.f64() - 0.5);
            let values = Vec::from_iter((0..rows * points).map(noise));
            let wide = Tensor::from_slice(&values, &[rows, points], &Queue::cpu()).unwrap();
            let input = match transform.kind {
                Kind::FromReal => wide.real().unwrap().cast(precision).unwrap(),
                _ => wide.cast(precision.complex().unwrap()).unwrap(),
            };
            let expected = expected(&transform, &input, length);
            let strided = input.transpose(0, 1).unwrap().contiguous().unwrap();
            // A callback makes an engine copy its lines.
            let copied = transform.clone().load(Callback::scale(2.0)).store(Callback::scale(0.5));
            for (transform, input) in [
                (&transform, &input.contiguous().unwrap()),
                (&transform, &strided.transpose(0, 1).unwrap()),
                (&copied, &input),
            ] {
                for (engine, pick) in pickers::<V>().into_iter().enumerate() {
                    let Some(actual) = run((zero, pick), transform, input) else { continue };
                    let errors: f64 =
                        actual.iter().zip(&expected).map(|(a, b)| (a - b).norm_sqr()).sum();
                    let sizes: f64 = expected.iter().map(Complex::norm_sqr).sum();
                    assert!(
                        errors < epsilon * epsilon * (length.max(2) as f64).log2() * sizes,
                        "engine {engine} in {}: {transform:?} of {input:?}",
                        V::NAME
                    );
                    runs[engine] += 1;
                }
            }
        }
    }
    assert!(runs.iter().all(|&runs| runs > 100), "{runs:?}");
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use fearless_simd::{f32x8, f32x16, f64x4, f64x8};

    use super::*;

    #[test]
    fn every_engine_is_right_in_avx2() {
        let Some(simd) = Level::new().as_avx2() else { return eprintln!("skipped: no AVX2") };
        check_every_engine(Lanes(f32x8::splat(simd, 0.0)));
        check_every_engine(Lanes(f64x4::splat(simd, 0.0)));
    }

    #[test]
    fn every_engine_is_right_at_the_width_of_avx512() {
        match (Level::new().as_avx512(), Level::new().as_avx2()) {
            (Some(simd), _) => {
                check_every_engine(Lanes(f32x16::splat(simd, 0.0)));
                check_every_engine(Lanes(f64x8::splat(simd, 0.0)));
            }
            (None, Some(simd)) => check_every_engine(Lanes(f32x16::splat(simd, 0.0))),
            (None, None) => eprintln!("skipped: no AVX2"),
        }
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn every_engine_is_right_in_neon() {
    let simd = Level::new().as_neon().unwrap();
    check_every_engine(Lanes(fearless_simd::f32x4::splat(simd, 0.0)));
    check_every_engine(Lanes(fearless_simd::f64x2::splat(simd, 0.0)));
}

#[test]
fn a_large_output_is_right_at_every_alignment() {
    // Large outputs are written with non-temporal stores. Each line is an impulse, whose spectrum
    // is exact.
    let (queue, count) = (Queue::cpu(), 1 << 20);
    for (length, axis) in [(4, 1), (256, 1), (1024, 1), (1024, 0)] {
        let shape = [count / length + 3 * axis, length];
        let input = Tensor::zeros(&shape, DType::ComplexF32, &queue).unwrap();
        let heights = Vec::from_iter((0..shape[1 - axis]).map(|line| line as f32));
        let firsts = input.select(axis as isize, 0).unwrap();
        Tensor::from_slice(&heights, firsts.shape(), &queue).unwrap().cast_into(&firsts).unwrap();
        let expected = firsts
            .unsqueeze(axis as isize)
            .unwrap()
            .expand(&shape)
            .unwrap()
            .to_vec::<Complex<f32>>()
            .unwrap();
        for shift in [0, 8, 32, 56] {
            let buffer = queue.allocate(input.buffer().len() + shift).unwrap();
            queue.fill(&buffer, 0xff).unwrap();
            let output = Tensor::from_buffer(
                buffer.slice(shift..).unwrap(),
                input.dtype(),
                input.layout().clone(),
            )
            .unwrap();
            Transform::fft(&[axis as isize]).apply_into(&input, &output).unwrap();
            assert!(
                *output.elements::<Complex<f32>>().unwrap() == expected,
                "{shape:?} at {shift}"
            );
        }
    }
}

#[test]
fn the_error_bound_holds_for_a_signal_with_a_large_mean() {
    // These have a prime factor that suits Rader's method, alone and in tiles.
    for (rows, length) in [(1, 487), (1, 12_289), (1, 2 * 65_537), (16, 3457), (1, 16 * 769)] {
        let ones = Tensor::empty(&[rows, length], DType::ComplexF64, &Queue::cpu()).unwrap();
        ones.fill(1).unwrap();
        let spectrum = crate::fft(&ones, 1).unwrap().to_vec::<Complex<f64>>().unwrap();
        let error = |(k, point): (usize, &Complex<f64>)| point / length as f64 - f64::from(k == 0);
        let errors: f64 =
            spectrum[..length].iter().enumerate().map(|at| error(at).norm_sqr()).sum();
        assert!(errors < 1e-30 * (length as f64).log2(), "{length}: {:e}", errors.sqrt());
    }
}
