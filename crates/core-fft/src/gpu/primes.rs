//! Prime lengths beyond the butterflies that the CPU shares: wider butterflies.

use std::iter;

use core_types::{Complex, DType};

use crate::arithmetic::{Point, Value};
use crate::twiddles::root;

/// A butterfly keeps all of its points in registers, and wider ones than this would spill.
pub(super) fn largest_radix(precision: DType) -> usize {
    if precision == DType::F64 { 19 } else { 31 }
}

/// The transform of an odd number of points. Points `j` and `N - j` share a cosine and a sine,
/// which halves the multiplications.
pub(super) fn odd_butterfly<V: Value>(x: &[Point<V>]) -> Vec<Point<V>> {
    let radix = x.len();
    let pairs = Vec::from_iter((1..=radix / 2).map(|j| (x[j] + x[radix - j], x[j] - x[radix - j])));
    let mut y = vec![pairs.iter().fold(x[0], |total, pair| total + pair.0); radix];
    for k in 1..=radix / 2 {
        let (mut cosines, mut sines) = (x[0], None);
        for (j, (sum, difference)) in iter::zip(1.., &pairs) {
            let Complex { re, im } = root(j * k, radix);
            let (cosine, sine) = (x[0].re.constant(re), x[0].re.constant(-im));
            cosines = sum.scaled_plus(cosine, cosines);
            sines = Some(match sines {
                None => difference.scaled([sine; 2]),
                Some(earlier) => difference.scaled_plus(sine, earlier),
            });
        }
        [y[k], y[radix - k]] = cosines.minus_plus_i(sines.expect("there is a pair"));
    }
    y
}
