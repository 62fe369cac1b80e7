//! The exponential function on vectors.

use std::f32::consts::LOG2_E;

use crate::vector::Vector;

/// ln 2 in two parts. The high part's low bits are zero, so that its product with an exponent is
/// exact.
const LN2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// Adding this to a float rounds it to an integer `n`, and leaves the exponent field of `2^(n - 1)`
/// in the low bits of the sum.
const ROUNDER: f32 = ((3 << 22) + 126) as f32;
/// Below this the result is taken as zero, since subnormal numbers are slow on many processors.
const LOWEST: f32 = -86.5;
/// The result for this is already infinite.
const HIGHEST: f32 = 89.0;
/// A minimax fit of `2 e^x`, for `|x|` up to `ln(2) / 2`.
const SERIES: [f32; 7] = [2.0, 2.0, 0.9999999, 0.33333042, 0.08333678, 0.016737476, 0.002762914];

/// Horner's rule. The coefficients are in order of rising degree.
#[inline(always)]
pub(crate) fn polynomial<V: Vector, const TERMS: usize>(x: V, coefficients: [f32; TERMS]) -> V {
    let mut sum = V::splat(coefficients[TERMS - 1]);
    for degree in (0..TERMS - 1).rev() {
        sum = sum.mul_add(x, V::splat(coefficients[degree]));
    }
    sum
}

/// `e^x`, within two units in the last place. It keeps NaN, is exactly 1 at zero, and is exactly
/// zero where the true value is below 2.7e-38.
#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    let bounded = x.at_least(V::splat(LOWEST)).at_most(V::splat(HIGHEST));
    let shifted = bounded.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let steps = shifted - V::splat(ROUNDER);
    let rest = steps.mul_add(V::splat(-LN2_PARTS[0]), bounded);
    let rest = steps.mul_add(V::splat(-LN2_PARTS[1]), rest);
    // The series has the other factor of two, because `2^128` is no `f32`.
    let result = polynomial(rest, SERIES) * shifted.shift_into_exponent();
    x.if_less(V::splat(LOWEST), V::zero(), result)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::{Vectors, with_vector};

    #[test]
    fn exp_is_within_two_units_in_the_last_place() {
        let specials = [0.0, -0.0, 88.7, 88.73, f32::INFINITY, f32::NEG_INFINITY];
        for vectors in Vectors::available() {
            for x in (0..=u32::MAX).step_by(9973).map(f32::from_bits).chain(specials) {
                let mut actual = [0.0];
                with_vector!(vectors, V => exp(V::splat(x)).write(&mut actual));
                let expected = if x < LOWEST { 0.0 } else { f64::from(x).exp() as f32 };
                let allowed = if x == 0.0 || x < LOWEST || expected.is_infinite() { 0 } else { 2 };
                assert!(
                    actual[0].to_bits().abs_diff(expected.to_bits()) <= allowed
                        || actual[0].is_nan() && x.is_nan(),
                    "{vectors:?} at {x:e}: {actual:?}, not {expected:e}"
                );
            }
        }
    }
}
