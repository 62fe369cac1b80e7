use core_tensor::{DType, Layout};
use core_types::DeviceLimits;

use super::*;
use crate::{cpu, gpu};

/// A problem with contiguous operands. No memory is allocated for them.
fn problem(kind: Kind, signal: &[usize], axes: &[usize], is_in_place: bool) -> Problem {
    let dense = |dtype, shape: &[usize]| {
        Pattern::new(dtype, shape, Layout::contiguous(shape).unwrap().strides())
    };
    let mut problem = Problem {
        name: "test",
        kind,
        is_inverse: false,
        axes: axes.into(),
        signal: signal.into(),
        operands: [(); 2].map(|()| dense(DType::F32, signal)),
        is_in_place,
        scale: 0,
        callbacks: Default::default(),
    };
    for side in (0..2).filter(|&side| kind != [Kind::FromReal, Kind::ToReal][side]) {
        problem.operands[side] = dense(DType::ComplexF32, &problem.spectrum());
    }
    problem
}

fn small_gpu() -> Capacity {
    let mut limits = DeviceLimits::HOST;
    limits.shared_memory_bytes = 32 << 10;
    gpu::capacity(&limits, DType::F32)
}

#[test]
fn with_32_kib_long_axes_take_few_passes() {
    let passes = |kind, shape: &[usize], axes: &[usize]| {
        schedule(&problem(kind, shape, axes, false), &small_gpu()).unwrap().passes.len()
    };
    for bits in 0..=30 {
        let expected = match bits {
            ..=12 => 1,
            13..=20 => 2,
            _ => 3,
        };
        assert_eq!(passes(Kind::Complex, &[3, 1 << bits], &[1]), expected, "2^{bits}");
    }
    assert_eq!(passes(Kind::FromReal, &[3, 8192], &[1]), 1);
    assert_eq!(passes(Kind::Complex, &[3, 2039], &[1]), 1);
    assert_eq!(passes(Kind::Complex, &[196_597], &[0]), 3);
    assert_eq!(passes(Kind::ToReal, &[1024, 1920], &[0, 1]), 2);
}

#[test]
fn large_prime_factors_are_padded_only_where_that_is_less_work() {
    let lengths = |shape: &[usize]| {
        let problem = problem(Kind::Complex, shape, &[0], false);
        let passes = schedule(&problem, &small_gpu()).unwrap().passes;
        let mut lengths = Vec::from_iter(passes.iter().map(|pass| pass.length));
        lengths.sort_unstable();
        lengths
    };
    // Butterflies, and then Rader's method, in one pass where Bluestein's would need three.
    for length in [17 * 64, 29 * 31, 37, 127, 1009, 4093] {
        assert_eq!(lengths(&[length]), [length]);
    }
    assert_eq!(lengths(&[1009 * 16]), [16, 1009]);
    assert_eq!(lengths(&[127 * 257]), [127, 257]);
    // 82 has the factor 41; 74 would need a second pass; and 4093 is too long for strided lines.
    for shape in [&[83][..], &[74], &[4093, 8], &[65_537]] {
        let padded = lengths(shape);
        assert!(padded.iter().all(|length| !shape[0].is_multiple_of(*length)), "{padded:?}");
    }
}

#[test]
fn scratch_is_at_most_the_data_and_the_input_is_written_only_in_place() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let sizes = [1, 2, 6, 15, 480, 1080, 2048, 6561, 8192, 20_000];
        let shape: Vec<_> =
            (0..random.usize(1..4)).map(|_| *random.choice(&sizes).unwrap()).collect();
        let mut axes: Vec<_> = (0..shape.len()).collect();
        random.shuffle(&mut axes);
        axes.truncate(random.usize(1..=2));
        let kind = *random.choice(&[Kind::Complex, Kind::FromReal, Kind::ToReal]).unwrap();
        let problem = problem(kind, &shape, &axes, random.bool());
        let bytes = |side: &Pattern| side.span() * side.element_bytes();
        let larger = problem.operands.iter().map(bytes).max().unwrap();
        for capacity in [small_gpu(), cpu::CAPACITY] {
            let Schedule { passes, work_bytes } = schedule(&problem, &capacity).unwrap();
            // A long, odd, real length is padded with imaginary parts.
            let is_padded =
                passes.iter().any(|pass| pass.codings.contains(&Coding::Half) && !pass.is_whole());
            assert!(work_bytes <= larger || is_padded, "{work_bytes} bytes for {problem:?}");
            assert!(
                problem.is_in_place
                    || passes.iter().all(|pass| pass.places[1].store != Store::Input)
            );
        }
    }
}
