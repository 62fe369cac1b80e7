//! Steps on one contiguous line with an odd number of reals, or on its half spectrum.

use super::vector::Vector;
use crate::arithmetic::{Point, Real};

/// Moves the real parts of the points to the start of their row.
pub(super) fn pack<T: Real>(row: &mut [Point<T>]) {
    let scalars: &mut [T] = bytemuck::cast_slice_mut(row);
    (0..scalars.len() / 2).for_each(|at| scalars[at] = scalars[2 * at]);
}

/// The reverse of [`pack`]. The imaginary parts are left unspecified.
pub(super) fn unpack<T: Real>(row: &mut [Point<T>]) {
    let scalars: &mut [T] = bytemuck::cast_slice_mut(row);
    (0..scalars.len() / 2).rev().for_each(|at| scalars[2 * at] = scalars[at]);
}

/// Writes the half spectrum of `length` reals. `from` has the first half of each `period` of the
/// whole spectrum, and the other points are their conjugates.
///
/// # Safety
/// `from` has `length` points, and `to` has `length / 2 + 1`. They are equal or do not overlap.
pub(super) unsafe fn complete_half<V: Vector>(
    any: V,
    lines: [*mut V::Scalar; 2],
    [period, length]: [usize; 2],
) {
    let [from, to] = lines.map(<*mut V::Scalar>::cast::<Point<V::Scalar>>);
    // SAFETY: the caller's promise. The half spectrum ends with the first half of a period.
    any.enable(
        #[inline(always)]
        move || unsafe {
            for start in (0..=length / 2).step_by(period) {
                let mirrored = start + period.div_ceil(2)..(start + period).min(length / 2);
                from.add(start).copy_to(to.add(start), period.div_ceil(2));
                let mut k = mirrored.start;
                while k + V::LANES <= mirrored.end {
                    let points = any.read_points(from.add(length + 1 - k - V::LANES).cast());
                    V::write_points(
                        V::reversed_points(points).conjugate(),
                        to.add(k).cast(),
                        false,
                    );
                    k += V::LANES;
                }
                (k..mirrored.end).for_each(|k| *to.add(k) = (*from.add(length - k)).conjugate());
            }
            (*to).im = Default::default();
        },
    );
}

/// Sets reals `k` and `length - k` of `to` to the sum and the difference of the two parts of point
/// `k` of `from`, each times its factor. [`RealCore::backward`](super::real_core::RealCore::backward)
/// gives the reason.
///
/// # Safety
/// `from` has `length / 2 + 1` points, and `to` has `length` reals. They do not overlap.
pub(super) unsafe fn fold<V: Vector>(
    any: V,
    [from, to]: [*mut V::Scalar; 2],
    length: usize,
    factors: [V::Scalar; 2],
) {
    // SAFETY: the caller's promise.
    let (points, reals) = unsafe {
        let points =
            std::slice::from_raw_parts(from.cast::<Point<V::Scalar>>(), length.div_ceil(2));
        (points, std::slice::from_raw_parts_mut(to, length))
    };
    reals[0] = points[0].re * factors[0];
    let (lower, upper) = reals[1..].split_at_mut(length / 2);
    any.enable(
        #[inline(always)]
        move || {
            let targets = lower.iter_mut().zip(upper.iter_mut().rev());
            for ((sum, difference), point) in targets.zip(&points[1..]) {
                let Point { re, im } = point.scaled(factors);
                (*sum, *difference) = (re + im, re - im);
            }
        },
    );
}
