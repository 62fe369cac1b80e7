//! Elementary functions. Those of `f32` have no branches or calls, so loops of them vectorise.

use std::f32::consts::{LOG2_E, SQRT_2};

/// ln 2 in two parts. The high part's low bits are zero, so that its product with an exponent is
/// exact.
const LN2_HIGH: f32 = 355.0 / 512.0;
const LN2_LOW: f32 = -2.121_944_4e-4;
/// Adding this to a float rounds it to the nearest integer, which is left in the low bits of the
/// sum.
const ROUNDER: f32 = (3 << 22) as f32;

pub(crate) trait Elementary: Copy {
    fn exponential(self) -> Self;
    fn logarithm(self) -> Self;
    fn hyperbolic_tangent(self) -> Self;
    fn error_function(self) -> Self;
}

impl Elementary for f64 {
    fn exponential(self) -> Self {
        self.exp()
    }

    fn logarithm(self) -> Self {
        self.ln()
    }

    fn hyperbolic_tangent(self) -> Self {
        self.tanh()
    }

    fn error_function(self) -> Self {
        libm::erf(self)
    }
}

/// Horner's rule. The coefficients are in order of rising degree.
#[inline(always)]
fn polynomial<const TERMS: usize>(x: f32, coefficients: [f32; TERMS]) -> f32 {
    let mut sum = coefficients[TERMS - 1];
    for degree in (0..TERMS - 1).rev() {
        sum = sum * x + coefficients[degree];
    }
    sum
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// `e^x` is `2^exponent * (1 + fraction)`. Returns the fraction and the exponent.
#[inline(always)]
fn reduced_exp(x: f32) -> (f32, i32) {
    let shifted = x * LOG2_E + ROUNDER;
    let steps = shifted - ROUNDER;
    let rest = (x - steps * LN2_HIGH) - steps * LN2_LOW;
    let series = polynomial(rest, [2.0, 6.0, 24.0, 120.0, 720.0, 5040.0].map(f32::recip));
    (rest + rest * rest * series, shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32)
}

impl Elementary for f32 {
    #[inline(always)]
    fn exponential(self) -> Self {
        let (fraction, exponent) = reduced_exp(self.clamp(-104.0, 89.0));
        // Scaling in two steps lets the result be subnormal or infinite, which one power of two
        // could not.
        (1.0 + fraction) * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1))
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        let shift = if self < Self::MIN_POSITIVE { 24 } else { 0 };
        let bits = (self * power_of_two(shift)).to_bits() as i32;
        let exponent = bits.wrapping_sub((SQRT_2 / 2.0).to_bits() as i32) >> 23;
        let fraction = Self::from_bits(bits.wrapping_sub(exponent << 23) as u32);
        let (ratio, steps) = ((fraction - 1.0) / (fraction + 1.0), (exponent - shift) as Self);
        let square = ratio * ratio;
        let series = polynomial(square, [3.0, 5.0, 7.0, 9.0].map(|odd| 2.0 / odd));
        let finite = steps * LN2_HIGH + (2.0 * ratio + (ratio * square * series + steps * LN2_LOW));
        let special = if self == 0.0 {
            Self::NEG_INFINITY
        } else if self < 0.0 {
            Self::NAN
        } else {
            self
        };
        if self > 0.0 && self < Self::INFINITY { finite } else { special }
    }

    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        let (fraction, exponent) = reduced_exp((2.0 * self.abs()).clamp(0.0, 40.0));
        let less_one = power_of_two(exponent) * fraction + (power_of_two(exponent) - 1.0);
        (less_one / (less_one + 2.0)).copysign(self)
    }

    /// Least-squares fits: of `erf(x) / x` in `x^2` up to 1, and of `ln(erfc(x))` from there to 4.
    #[inline(always)]
    fn error_function(self) -> Self {
        const NEAR: [f32; 7] = [
            std::f32::consts::FRAC_2_SQRT_PI,
            -0.376_126_26,
            0.112_835_97,
            -0.026_854_329,
            5.189_312_6e-3,
            -8.018_858e-4,
            7.882_497e-5,
        ];
        const FAR: [f32; 7] = [
            -1.849_605_6,
            -2.638_965_4,
            -0.843_136_7,
            -0.041_419_25,
            9.741_157e-3,
            -1.708_581_9e-3,
            1.532_791_5e-4,
        ];
        let size = self.abs().clamp(0.0, 4.0);
        let near = size * polynomial(size * size, NEAR);
        let far = 1.0 - polynomial(size - 1.0, FAR).exponential();
        if size < 1.0 { near } else { far }.copysign(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_of_f32_are_within_three_units_in_the_last_place() {
        type Pair = (fn(f32) -> f32, fn(f64) -> f64);
        let pairs: [Pair; 4] = [
            (f32::exponential, f64::exp),
            (f32::logarithm, f64::ln),
            (f32::hyperbolic_tangent, f64::tanh),
            (f32::error_function, libm::erf),
        ];
        let specials = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY];
        for (which, (ours, exact)) in pairs.into_iter().enumerate() {
            for x in (0..=u32::MAX).step_by(9973).map(f32::from_bits).chain(specials) {
                let (actual, expected) = (ours(x), exact(x.into()) as f32);
                let is_near = actual.to_bits().abs_diff(expected.to_bits()) <= 3;
                assert!(
                    is_near || actual.is_nan() && expected.is_nan(),
                    "{which} of {x:e}: {actual:e}, not {expected:e}"
                );
            }
        }
    }
}
