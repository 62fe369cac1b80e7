//! Roots of unity, and the tables made of them. All are computed in `f64`.

use std::f64::consts::FRAC_PI_4;
use std::iter;

use core_types::Complex;
use rustfft::FftPlanner;

use crate::arithmetic::{Point, Real};

/// `exp(-2πi * power / order)`. The angle is reduced to an octant in integer arithmetic, so the
/// result is accurate to its last bits, and multiples of a quarter turn are exact.
pub(crate) const fn root(power: usize, order: usize) -> Complex<f64> {
    let eighths = 8 * (power % order);
    let (octant, rest) = (eighths / order, eighths % order);
    let angle =
        FRAC_PI_4 * ((if octant % 2 == 0 { rest } else { order - rest }) as f64 / order as f64);
    // Taylor's series, because butterflies need their roots at compile time.
    let (mut cosine, mut sine, mut term) = (1.0, 1.0, 18.0);
    while term > 0.0 {
        cosine = 1.0 - cosine * (angle * angle / (term * (term - 1.0)));
        sine = 1.0 - sine * (angle * angle / (term * (term + 1.0)));
        term -= 2.0;
    }
    sine *= angle;
    let (x, y) = if matches!(octant, 1 | 2 | 5 | 6) { (sine, cosine) } else { (cosine, sine) };
    Complex::new(if matches!(octant, 2..=5) { -x } else { x }, if octant < 4 { -y } else { y })
}

/// The twiddle factor of [`mix_pair`](crate::butterflies::mix_pair) for point `k` of a signal of
/// `length` reals.
pub(crate) fn pair_twiddle(k: usize, length: usize, is_to_spectrum: bool) -> Complex<f64> {
    root(k, length) * Complex::new(0.0, if is_to_spectrum { -1.0 } else { 1.0 })
}

/// Bluestein's factor for point `n`: `exp(-πi * n² / length)`.
pub(crate) fn chirp(n: usize, length: usize) -> Complex<f64> {
    root((n as u128 * n as u128 % (2 * length as u128)) as usize, 2 * length)
}

/// The spectrum that Bluestein's method multiplies by, divided by `padded`.
pub(crate) fn chirp_filter(length: usize, padded: usize) -> Vec<Complex<f64>> {
    let mut filter = vec![Complex::ZERO; padded];
    for n in 0..length {
        filter[n] = chirp(n, length).conj();
        filter[(padded - n) % padded] = filter[n];
    }
    scaled_spectrum(filter)
}

/// Rader's method. Apart from point 0, the transform of a prime length is a cyclic convolution, once
/// its inputs and its outputs are ordered by the powers of a primitive root.
pub(crate) struct Rader {
    /// For each point of the convolution, which input it is, and also which output. One order
    /// serves both, because a second forward transform stands in for the inverse and so reverses it.
    pub(crate) order: Vec<usize>,
    /// The spectrum that the convolution multiplies by, divided by its length.
    pub(crate) filter: Vec<Complex<f64>>,
}

impl Rader {
    pub(crate) fn new(prime: usize) -> Self {
        let powers = |base: usize| {
            let next = |power: &usize| Some(power * base % prime).filter(|&next| next != 1);
            Vec::from_iter(iter::successors(Some(1), next))
        };
        let size = prime - 1;
        let order = (2..prime).map(powers).find(|powers| powers.len() == size);
        let order = order.expect("a prime has a primitive root");
        let inverses = (0..size).map(|exponent| root(order[(size - exponent) % size], prime));
        Self { filter: scaled_spectrum(inverses.collect()), order }
    }
}

fn scaled_spectrum(mut values: Vec<Complex<f64>>) -> Vec<Complex<f64>> {
    let len = values.len();
    FftPlanner::new().plan_fft_forward(len).process(&mut values);
    values.iter_mut().for_each(|value| *value /= len as f64);
    values
}

/// The position of frequency `k` after in-place stages of these radices, whose first has the widest
/// stride.
pub(crate) fn digit_reversed(mut k: usize, radices: &[usize]) -> usize {
    radices.iter().fold(0, |position, radix| {
        let digit = k % radix;
        k /= radix;
        position * radix + digit
    })
}

/// All roots of unity of one order, each as the product of an entry from two tables of about
/// `sqrt(order)` entries.
pub(crate) struct Roots<T> {
    pub(crate) shift: u32,
    pub(crate) coarse: Vec<Point<T>>,
    pub(crate) fine: Vec<Point<T>>,
}

impl<T: Real> Roots<T> {
    pub(crate) fn new(order: usize) -> Self {
        let shift = order.ilog2().div_ceil(2);
        Self {
            shift,
            coarse: (0..=order >> shift).map(|at| Point::of(root(at << shift, order))).collect(),
            fine: (0..1 << shift).map(|at| Point::of(root(at, order))).collect(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, power: usize) -> Point<T> {
        self.coarse[power >> self.shift] * self.fine[power & ((1 << self.shift) - 1)]
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    #[test]
    fn roots_agree_with_the_library_and_quarter_turns_are_exact() {
        for order in [1, 2, 3, 7, 8, 1000, 1009] {
            for power in 0..2 * order {
                // The library's own angle is rounded, by up to 2 units of 2^-52 at a half turn.
                let nearest = ((power + order / 2) % order) as f64 - (order / 2) as f64;
                let expected = Complex::cis(-TAU * nearest / order as f64);
                assert!((root(power, order) - expected).norm() < 8e-16, "{power} of {order}");
            }
        }
        assert_eq!([1, 2, 3].map(|k| root(5 * k, 20)), [-Complex::I, -Complex::ONE, Complex::I]);
    }
}
