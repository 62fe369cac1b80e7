//! The definition of the transform, and how far from it a result may be.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use core_tensor::{Complex, DType};

pub(super) type Point = Complex<f64>;

/// The index of element `number` of `shape`, in row-major order.
pub(super) fn index_of(mut number: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (at, size) in index.iter_mut().zip(shape).rev() {
        (*at, number) = (number % size, number / size);
    }
    index
}

pub(super) fn number_of(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |number, (at, size)| number * size + at)
}

/// `exp(-2πi * power / order)`, from an angle of at most a half turn.
pub(super) fn root(power: usize, order: usize) -> Point {
    let nearest = ((power + order / 2) % order) as f64 - (order / 2) as f64;
    Point::cis(-TAU * nearest / order as f64)
}

/// Kahan summation, so that the error does not grow with the number of terms.
pub(super) fn sum(terms: impl Iterator<Item = Point>) -> Point {
    let step = |(total, lost): (Point, Point), term: Point| {
        let next = total + (term - lost);
        (next, next - total - (term - lost))
    };
    terms.fold((Point::ZERO, Point::ZERO), step).0
}

/// The relative RMS error that a transform of this many points may have: a few roundings for each
/// stage, which add as random errors do. `f16` adds the rounding of the result.
pub(super) fn tolerance(dtype: DType, points: usize) -> f64 {
    let stages = (points as f64).log2().max(1.0).sqrt();
    match dtype.real() {
        DType::F64 => 1e-15 * stages,
        DType::F32 => 3e-7 * stages,
        _ => 3e-7 * stages + 0.5_f64.powi(11),
    }
}

/// Compares pairs of an actual and an expected value. The error is relative to at least the
/// magnitude `typical`, so that results that happen to cancel do not fail.
pub(super) fn expect_close(
    pairs: impl IntoIterator<Item = [Point; 2]>,
    tolerance: f64,
    typical: f64,
) -> Result<()> {
    let (mut errors, mut sizes, mut count) = (0.0, 0.0, 0.0);
    for [actual, expected] in pairs {
        (errors, sizes, count) =
            (errors + (actual - expected).norm_sqr(), sizes + expected.norm_sqr(), count + 1.0);
    }
    let size = sizes.max(count * typical * typical).sqrt();
    ensure!(
        errors.sqrt() <= tolerance * size,
        "the error is {:.2e}, and may be {tolerance:.2e}",
        errors.sqrt() / size
    );
    Ok(())
}
