//! Tests of what the conformance cases miss, since those use only the processor's widest vectors.

use core_tensor::{Complex, Queue, Tensor};

use super::*;
use crate::{Execution, Transform, planner};

/// Runs a transform with the engines that `pick` gives, and with `rustfft` for the other passes.
fn run<T: Real>(transform: &Transform, input: &Tensor, pick: Picker<T>) -> Vec<Complex<f64>> {
    let (shape, dtype) = transform.result(input.into()).unwrap();
    let output = Tensor::empty(&shape, dtype, input.queue()).unwrap();
    let operands = [input.into(), (&output).into()];
    let problem = Problem::new(transform, operands[0], operands[1]).unwrap();
    let schedule = planner::schedule(&problem, &CAPACITY).unwrap();
    let program =
        CpuProgram { engines: engines(&schedule, pick), groups: group(&problem, &schedule.passes) };
    let bindings = Bindings::new(&problem, schedule.work_bytes, operands, &Execution::new());
    std::sync::Arc::new(program)
        .run(&problem.into(), &schedule.into(), &bindings.unwrap())
        .unwrap();
    output.cast(DType::ComplexF64).unwrap().to_vec().unwrap()
}

fn compare<T: Real>(narrowest: Picker<T>, epsilon: f64) {
    let mut random = fastrand::Rng::with_seed(1);
    for length in [2, 7, 60, 61, 127, 334, 1088, 6000] {
        let values = Vec::from_iter((0..2 * 37 * length).map(|_| random.f64() - 0.5));
        let pairs = Tensor::from_slice::<Complex<f64>>(
            bytemuck::cast_slice(&values),
            &[37, length],
            &Queue::cpu(),
        );
        let complex = pairs.unwrap().cast(T::DTYPE.complex().unwrap()).unwrap();
        for (transform, input) in [
            (Transform::ifft(&[0, 1]), complex.clone()),
            (Transform::irfft(&[1]).length(2 * length), complex.clone()),
            (Transform::rfft(&[1]), complex.real().unwrap().contiguous().unwrap()),
        ] {
            let (actual, expected) =
                (run(&transform, &input, narrowest), run::<T>(&transform, &input, |_| None));
            let errors: f64 = actual.iter().zip(&expected).map(|(a, b)| (a - b).norm_sqr()).sum();
            let sizes: f64 = expected.iter().map(Complex::norm_sqr).sum();
            // Both results may gain an independent error of `epsilon` for each doubling of the
            // length.
            assert!(
                errors < 2.0 * epsilon * epsilon * (values.len() as f64).log2() * sizes,
                "{transform:?} of {length}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "only x86-64 has vectors of our own")]
fn the_narrowest_vectors_agree_with_rustfft() {
    compare::<f32>(|pass| vector::engines_f32(pass).last(), 3e-7);
    compare::<f64>(|pass| vector::engines_f64(pass).last(), 1e-15);
}

#[test]
fn a_large_output_is_right_at_every_alignment() {
    // Large outputs are written with non-temporal stores. Each line is an impulse, whose spectrum
    // is exact.
    let (queue, count) = (Queue::cpu(), 1 << 20);
    for (length, axis) in [(4, 1), (1024, 1), (1024, 0)] {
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
