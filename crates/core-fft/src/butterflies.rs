//! Butterflies: short forward transforms in straight-line code. The CPU runs them on SIMD vectors,
//! and the kernel generator on symbolic values, so both devices do the same arithmetic.

use crate::arithmetic::{Point, Value};
use crate::twiddles::root;

pub(crate) const RADICES: [usize; 15] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

/// Evaluates `$body` with the const parameters of [`butterfly`] for `$radix`, or `$other` if that
/// radix has no butterfly.
macro_rules! with_radix {
    ($radix:expr, <$n:ident, $a:ident, $b:ident> => $body:expr, _ => $other:expr) => {
        with_radix!(@ $radix, $n, $a, $b, $body, $other;
            2 2, 3 3, 4 4, 5 5, 6 2, 7 7, 8 4, 9 3, 10 2, 11 11, 12 4, 13 13, 14 2, 15 3, 16 4)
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

/// Calls `body` with each of `0..N`, where `N` is at most 16. The compiler might not unroll a loop,
/// and its arrays would then spill from registers to memory.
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
    x: [Point<V>; N],
) -> [Point<V>; N] {
    let mut y = x;
    butterfly_between::<V, N, A, B>(
        x[0],
        #[inline(always)]
        |at| x[at],
        #[inline(always)]
        |k, point| y[k] = point,
    );
    y
}

/// As [`butterfly`], but it reads each input as late as it can, and writes each output as early.
/// Compilers keep that order, and then need fewer registers. All reads come before any write.
#[inline(always)]
pub(crate) fn butterfly_between<V: Value, const N: usize, const A: usize, const B: usize>(
    any: Point<V>,
    read: impl Fn(usize) -> Point<V>,
    mut write: impl FnMut(usize, Point<V>),
) {
    // Coprime factors need no twiddles, only a permutation of the indices (the prime-factor
    // algorithm).
    let is_coprime = const { B == 1 || !B.is_multiple_of(A) && !A.is_multiple_of(B) };
    let mut columns = [[any; A]; B];
    unroll::<B>(
        #[inline(always)]
        |b| {
            let step = if is_coprime { A * b } else { b };
            unroll::<A>(
                #[inline(always)]
                |a| columns[b][a] = read((B * a + step) % N),
            );
            columns[b] = simple(columns[b]);
        },
    );
    unroll::<A>(
        #[inline(always)]
        |k| {
            let mut row = [any; B];
            unroll::<B>(
                #[inline(always)]
                |b| row[b] = twiddled::<V, N>(columns[b][k], if is_coprime { 0 } else { b * k }),
            );
            row = simple(row);
            unroll::<B>(
                #[inline(always)]
                |j| write(k + A * j, row[if is_coprime { (k + A * j) % B } else { j }]),
            );
        },
    );
}

/// `x` times the twiddle factor `exp(-2πi * power / N)`.
#[inline(always)]
fn twiddled<V: Value, const N: usize>(x: Point<V>, power: usize) -> Point<V> {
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
        [y[at(1)], y[at(3)]] = (x[0] - x[at(2)]).minus_plus_i(x[at(1)] - x[at(3)]);
    } else if const { N > 1 } {
        y = odd(x, Point::minus_plus_i);
    }
    y
}

/// The butterfly of an odd prime. Points `j` and `N - j` share a cosine and a sine, which halves
/// the multiplications. `combine` makes outputs `k` and `N - k` from the sums with each.
#[inline(always)]
fn odd<V: Value, const N: usize>(
    x: [Point<V>; N],
    combine: impl Fn(Point<V>, Point<V>) -> [Point<V>; 2],
) -> [Point<V>; N] {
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
                [y[k + 1], y[N - 1 - k]] = combine(cosines, sines);
            }
        },
    );
    y
}

/// The transform of an odd prime number of reals. Only its first `N / 2 + 1` outputs are set, and
/// of the first only the real part.
#[inline(always)]
pub(crate) fn real_butterfly<V: Value, const N: usize>(x: [V; N]) -> [Point<V>; N] {
    // Both parts of the complex butterfly's input get the same factors, so either will do. The
    // compiler drops the work on the other.
    let mut points = [Point { re: x[0], im: x[0] }; N];
    unroll::<N>(
        #[inline(always)]
        |at| points[at].re = x[at],
    );
    odd(
        points,
        #[inline(always)]
        |cosines, sines| [Point { re: cosines.re, im: -sines.re }; 2],
    )
}

/// The extra step of a real transform that is computed as a complex one of half the length. It
/// converts points `k` and `half - k` of that complex spectrum to the same points of the real
/// signal's spectrum, or back. `twiddle` is [`pair_twiddle`](crate::twiddles::pair_twiddle).
/// `scale` is 1/2 towards the real signal's spectrum, and 1 in the other direction.
#[inline(always)]
pub(crate) fn mix_pair<V: Value>(
    [a, b]: [Point<V>; 2],
    twiddle: Point<V>,
    scale: V,
) -> [Point<V>; 2] {
    let sum = Point { re: a.re + b.re, im: a.im - b.im };
    let twiddled = Point { re: a.re - b.re, im: a.im + b.im } * twiddle;
    let mirrored = Point { re: sum.re - twiddled.re, im: twiddled.im - sum.im };
    [(sum + twiddled).scaled([scale; 2]), mirrored.scaled([scale; 2])]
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
