//! Short forward transforms in straight-line code. The CPU runs them on vectors, and the kernel
//! generator on names, so both devices do the same arithmetic.

use crate::arithmetic::{Point, Value};
use crate::twiddles::root;

pub(crate) const RADICES: [usize; 15] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

/// Evaluates `$body` with the constants of [`butterfly`] for `$radix`, or else `$other`.
macro_rules! with_radix {
    ($radix:expr, <$n:ident, $a:ident, $b:ident> => $body:expr, _ => $other:expr) => {
        with_radix!(@ $radix, $n, $a, $b, $body, $other;
            2 2, 3 3, 4 4, 5 5, 6 2, 7 7, 8 2, 9 3, 10 2, 11 11, 12 4, 13 13, 14 2, 15 3, 16 4)
    };
    (@ $radix:expr, $n:ident, $a:ident, $b:ident, $body:expr, $other:expr;
        $($size:literal $first:literal),*) => {
        match $radix {
            $($size => {
                const $n: usize = $size;
                const $a: usize = $first;
                const $b: usize = $size / $first;
                $body
            })*
            _ => $other,
        }
    };
}
pub(crate) use with_radix;

/// Calls `body` with 0 to `N`, which is at most 16. A loop might not be unrolled, and its values
/// would then leave the registers.
#[inline(always)]
pub(crate) fn unroll<const N: usize>(mut body: impl FnMut(usize)) {
    macro_rules! steps {
        ($($at:literal)*) => { $(if const { $at < N } { body($at) })* };
    }
    steps!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

struct Constants<const N: usize>;

impl<const N: usize> Constants<N> {
    const ALL: [[f64; 2]; N] = {
        let (mut all, mut at) = ([[0.0; 2]; N], 0);
        while at < N {
            let root = root(at, N);
            all[at] = [root.re, root.im];
            at += 1;
        }
        all
    };
}

/// The transform of `N = A * B` points. Each factor is 1, 2, 4 or an odd prime.
#[inline(always)]
pub(crate) fn butterfly<V: Value, const N: usize, const A: usize, const B: usize>(
    mut x: [Point<V>; N],
) -> [Point<V>; N] {
    // Factors with no common divisor need no twiddles, only another order.
    let is_coprime = const { B == 1 || !B.is_multiple_of(A) };
    let mut columns = [[x[0]; A]; B];
    unroll::<B>(
        #[inline(always)]
        |b| {
            let step = if is_coprime { A * b } else { b };
            unroll::<A>(
                #[inline(always)]
                |a| columns[b][a] = x[(B * a + step) % N],
            );
            columns[b] = simple(columns[b]);
            if !is_coprime {
                unroll::<A>(
                    #[inline(always)]
                    |k| columns[b][k] = turned::<V, N>(columns[b][k], b * k),
                );
            }
        },
    );
    let mut rows = [[x[0]; B]; A];
    unroll::<A>(
        #[inline(always)]
        |k| {
            unroll::<B>(
                #[inline(always)]
                |b| rows[k][b] = columns[b][k],
            );
            rows[k] = simple(rows[k]);
        },
    );
    unroll::<N>(
        #[inline(always)]
        |k| x[k] = rows[k % A][if is_coprime { k % B } else { k / A }],
    );
    x
}

/// `x` times the root of unity `power` of `N`.
#[inline(always)]
fn turned<V: Value, const N: usize>(x: Point<V>, power: usize) -> Point<V> {
    let [re, im] = Constants::<N>::ALL[power];
    match power {
        0 => x,
        _ if 4 * power == N => Point { re: x.im, im: -x.re },
        _ => x * Point { re: x.re.constant(re), im: x.re.constant(im) },
    }
}

#[inline(always)]
fn simple<V: Value, const N: usize>(x: [Point<V>; N]) -> [Point<V>; N] {
    let (mut y, at) = (x, |index: usize| index % N);
    if const { N == 2 } {
        (y[0], y[at(1)]) = (x[0] + x[at(1)], x[0] - x[at(1)]);
    } else if const { N == 4 } {
        let (even, odd) = (x[0] + x[at(2)], x[at(1)] + x[at(3)]);
        (y[0], y[at(2)]) = (even + odd, even - odd);
        [y[at(1)], y[at(3)]] = (x[0] - x[at(2)]).around(x[at(1)] - x[at(3)]);
    } else if const { N > 1 } {
        y = odd(x);
    }
    y
}

/// Points `j` and `N - j` share a cosine and a sine, which halves the multiplications.
#[inline(always)]
fn odd<V: Value, const N: usize>(x: [Point<V>; N]) -> [Point<V>; N] {
    let (mut y, mut sums, mut differences) = (x, x, x);
    unroll::<6>(
        #[inline(always)]
        |j| {
            if j < N / 2 {
                (sums[j], differences[j]) = (x[j + 1] + x[N - 1 - j], x[j + 1] - x[N - 1 - j]);
                y[0] = y[0] + sums[j];
            }
        },
    );
    unroll::<6>(
        #[inline(always)]
        |k| {
            if k < N / 2 {
                let (mut cosines, mut sines) = (x[0], x[0]);
                unroll::<6>(
                    #[inline(always)]
                    |j| {
                        if j < N / 2 {
                            let [re, im] = Constants::<N>::ALL[(j + 1) * (k + 1) % N];
                            let (cosine, sine) = (x[0].re.constant(re), x[0].re.constant(-im));
                            cosines = sums[j].scaled_plus(cosine, cosines);
                            sines = match j {
                                0 => differences[j].scaled([sine; 2]),
                                _ => differences[j].scaled_plus(sine, sines),
                            };
                        }
                    },
                );
                [y[k + 1], y[N - 1 - k]] = cosines.around(sines);
            }
        },
    );
    y
}

/// Turns points `k` and `half - k` of the spectrum of packed reals into those of the reals
/// themselves, or back. `turn` is [`pair_turn`](crate::twiddles::pair_turn); `scale` is one half
/// on the way there, and one on the way back.
#[inline(always)]
pub(crate) fn mix_pair<V: Value>([a, b]: [Point<V>; 2], turn: Point<V>, scale: V) -> [Point<V>; 2] {
    let sum = Point { re: a.re + b.re, im: a.im - b.im };
    let turned = Point { re: a.re - b.re, im: a.im + b.im } * turn;
    let mirrored = Point { re: sum.re - turned.re, im: turned.im - sum.im };
    [(sum + turned).scaled([scale; 2]), mirrored.scaled([scale; 2])]
}

#[cfg(test)]
mod tests {
    use std::array;
    use std::f64::consts::TAU;

    use core_types::Complex;

    use super::*;

    #[test]
    fn every_radix_is_the_transform_of_each_impulse() {
        for radix in RADICES {
            for at in 0..radix {
                let impulse =
                    |n| Point::<f64> { re: f64::from(n == at), im: 2.0 * f64::from(n == at) };
                let actual = with_radix!(radix, <N, A, B> =>
                    butterfly::<f64, N, A, B>(array::from_fn(impulse)).to_vec(), _ => unreachable!());
                for (k, actual) in actual.into_iter().enumerate() {
                    let angle = -TAU * (at * k % radix) as f64 / radix as f64;
                    let expected = Complex::new(1.0, 2.0) * Complex::cis(angle);
                    assert!(
                        (actual.widen() - expected).norm() < 4e-15,
                        "radix {radix}: {at} to {k}"
                    );
                }
            }
        }
    }
}
