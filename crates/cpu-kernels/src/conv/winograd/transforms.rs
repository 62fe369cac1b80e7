//! Winograd's transforms along one axis, for a window of three taps.
//!
//! A tile of `POINTS - 2` outputs is a product of polynomials, which is evaluated at `POINTS` points.
//! An axis with one point has a window of one tap, and is not transformed.

use crate::vector::Vector;

/// Six points are zero, these two with each sign, and infinity. The usual 1 and 2 give several times
/// the rounding error. Their powers and products are exact in `f32`.
const A: f32 = 0.625;
const B: f32 = 1.5;

/// The most points on an axis.
pub(super) const MAX_POINTS: usize = 6;

/// The outputs of a tile along an axis with these many points.
pub(super) const fn outputs(points: usize) -> usize {
    if points == 1 { 1 } else { points - 2 }
}

/// For each point, the factor of each tap of the weights.
pub(super) fn of_weights(points: usize) -> [[f64; 3]; MAX_POINTS] {
    let finite: &[f32] = match points {
        1 => return [[1.0, 0.0, 0.0]; MAX_POINTS],
        4 => &[0.0, 1.0, -1.0],
        _ => &[0.0, A, -A, B, -B],
    };
    let mut factors = [[0.0, 0.0, 1.0]; MAX_POINTS];
    for (factors, &point) in factors.iter_mut().zip(finite) {
        let others = finite.iter().filter(|&&other| other != point);
        let divisor: f64 = others.map(|other| f64::from(point - other)).product();
        *factors = [1.0, point, point * point].map(|power| f64::from(power) / divisor);
    }
    factors
}

#[inline(always)]
fn scaled<V: Vector>(factor: f32, x: V, addend: V) -> V {
    x.mul_add(V::splat(factor), addend)
}

/// Transforms the first `POINTS` input pixels.
#[inline(always)]
pub(super) fn of_input<V: Vector, const POINTS: usize>(x: [V; MAX_POINTS]) -> [V; MAX_POINTS] {
    match POINTS {
        1 => x,
        4 => [x[2] - x[0], x[2] + x[1], x[2] - x[1], x[3] - x[1], x[4], x[5]],
        _ => {
            let (product, sum) = (A * A * B * B, A * A + B * B);
            let (even_a, odd_a) = (scaled(-B * B, x[2], x[4]), scaled(-B * B, x[1], x[3]));
            let (even_b, odd_b) = (scaled(-A * A, x[2], x[4]), scaled(-A * A, x[1], x[3]));
            [
                scaled(product, x[0], scaled(-sum, x[2], x[4])),
                scaled(A, odd_a, even_a),
                scaled(-A, odd_a, even_a),
                scaled(B, odd_b, even_b),
                scaled(-B, odd_b, even_b),
                scaled(product, x[1], scaled(-sum, x[3], x[5])),
            ]
        }
    }
}

/// Turns the products at `POINTS` points into the tile's outputs, which come first.
#[inline(always)]
pub(super) fn of_products<V: Vector, const POINTS: usize>(x: [V; MAX_POINTS]) -> [V; MAX_POINTS] {
    let (even_a, odd_a, even_b, odd_b) = (x[1] + x[2], x[1] - x[2], x[3] + x[4], x[3] - x[4]);
    match POINTS {
        1 => x,
        4 => [x[0] + even_a, odd_a + x[3], x[2], x[3], x[4], x[5]],
        _ => [
            x[0] + even_a + even_b,
            scaled(A, odd_a, V::splat(B) * odd_b),
            scaled(A * A, even_a, V::splat(B * B) * even_b),
            scaled(A * A * A, odd_a, scaled(B * B * B, odd_b, x[5])),
            x[4],
            x[5],
        ],
    }
}
