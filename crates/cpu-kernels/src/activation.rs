//! The functions that end a layer, on vectors. Each keeps NaN.

use core_graph::Activation;

use crate::exp::{exp, polynomial};
use crate::vector::Vector;

/// A minimax fit of `ln(2 Φ(-x))` for positive `x`, where Φ is the normal distribution. Its error is
/// weighted by what it adds to a GELU. It keeps falling beyond the fitted range, so `x` needs no bound.
const LOG_OF_NORMAL_TAILS: [f32; 9] = [
    0.0,
    -0.797_885_9,
    -0.318_292,
    -0.036_413_528,
    4.939_971_5e-3,
    -1.328_822_7e-4,
    -1.117_990_25e-4,
    2.338_501e-5,
    -1.618_442_8e-6,
];

/// `x * sigmoid(argument)`.
#[inline(always)]
fn gated<V: Vector>(x: V, argument: V) -> V {
    x / (V::splat(1.0) + exp(V::zero() - argument))
}

#[inline(always)]
fn gelu<V: Vector>(x: V) -> V {
    let tail = V::splat(0.5) * exp(polynomial(x.at_least(V::zero() - x), LOG_OF_NORMAL_TAILS));
    x * x.if_less(V::zero(), tail, V::splat(1.0) - tail)
}

/// `(1 + tanh(y)) / 2` is `sigmoid(2 y)`.
#[inline(always)]
fn gelu_tanh<V: Vector>(x: V) -> V {
    const FACTOR: f32 = 1.595_769_2;
    gated(x, x * polynomial(x * x, [FACTOR, FACTOR * 0.044_715]))
}

#[inline(always)]
fn hardswish<V: Vector>(x: V) -> V {
    x * ((x + V::splat(3.0)).at_least(V::zero()).at_most(V::splat(6.0)) * V::splat(1.0 / 6.0))
}

/// The bounds of a clamp, which is cheap enough to apply while a tile is in registers.
pub(crate) fn bounds(activation: Activation) -> Option<[f32; 2]> {
    match activation {
        Activation::Clamp { low, high } => Some([low, high]),
        _ => None,
    }
}

/// Applies any function but a clamp, in place, to the `len` elements from `first` in each row.
///
/// # Safety
/// Those elements are writable, and no two rows share one.
pub(crate) unsafe fn apply_unless_clamp<V: Vector>(
    activation: Activation,
    rows: &[*mut f32],
    first: usize,
    len: usize,
) {
    macro_rules! map {
        (|$x:ident| $function:expr) => {
            V::enable(
                #[inline(always)]
                move || {
                    for row in rows {
                        // SAFETY: the caller's promise.
                        let row = unsafe { std::slice::from_raw_parts_mut(row.add(first), len) };
                        for chunk in row.chunks_mut(V::LANES) {
                            let $x = V::read(chunk);
                            $function.write(chunk);
                        }
                    }
                },
            )
        };
    }
    match activation {
        Activation::Identity | Activation::Clamp { .. } => {}
        Activation::Sigmoid => map!(|x| gated(V::splat(1.0), x)),
        Activation::Silu => map!(|x| gated(x, x)),
        Activation::Gelu => map!(|x| gelu(x)),
        Activation::GeluTanh => map!(|x| gelu_tanh(x)),
        Activation::Hardswish => map!(|x| hardswish(x)),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::vector::{Vectors, with_vector};

    pub(crate) const SMOOTH: [Activation; 5] = [
        Activation::Sigmoid,
        Activation::Silu,
        Activation::Gelu,
        Activation::GeluTanh,
        Activation::Hardswish,
    ];

    pub(crate) fn exact(activation: Activation, x: f64) -> f64 {
        let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3));
        match activation {
            Activation::Identity => x,
            Activation::Clamp { low, high } => x.clamp(low.into(), high.into()),
            Activation::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Activation::Silu => x / (1.0 + (-x).exp()),
            Activation::Gelu => x * 0.5 * (1.0 + libm::erf(x / 2.0_f64.sqrt())),
            Activation::GeluTanh => x * 0.5 * (1.0 + inner.tanh()),
            Activation::Hardswish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
        }
    }

    #[test]
    fn activations_are_within_two_epsilons_and_keep_special_values() {
        let inputs = (0..=u32::MAX).step_by(49_999).map(f32::from_bits);
        let inputs = Vec::from_iter(inputs.chain([f32::INFINITY, f32::NEG_INFINITY, f32::MAX]));
        for (vectors, activation) in Vectors::available().flat_map(|v| SMOOTH.map(|a| (v, a))) {
            let mut results = inputs.clone();
            let (rows, len) = ([results.as_mut_ptr()], inputs.len());
            // SAFETY: the row is all of `results`.
            with_vector!(vectors, V => unsafe { apply_unless_clamp::<V>(activation, &rows, 0, len) });
            for (&x, actual) in inputs.iter().zip(results) {
                let (actual, expected) = (f64::from(actual), exact(activation, x.into()));
                let allowed = 2.0 * f64::from(f32::EPSILON) * expected.abs().clamp(1.0, 1e38);
                assert!(
                    (actual - expected).abs() <= allowed
                        || actual == expected
                        || actual.is_nan() && expected.is_nan(),
                    "{activation:?} of {x:e} with {vectors:?}: {actual:e}, not {expected:e}"
                );
            }
        }
    }
}
