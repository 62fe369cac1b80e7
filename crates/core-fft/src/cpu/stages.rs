//! A transform of a tile in place, by decimation in frequency. The result is left in digit-reversed
//! order.

use std::ops::Range;

use super::prefetch::Prefetcher;
use super::vector::Vector;
use crate::arithmetic::Point;
use crate::butterflies::{RADICES, butterfly, unroll, with_radix};
use crate::operand::Dims;
use crate::planner::factors::{cheapest, is_smooth};
use crate::twiddles::{digit_reversed, root};

/// A butterfly's cost grows with the square of its radix, and beyond this Rader's method wins.
pub(super) const LARGEST_PRIME: usize = 61;
/// A block of this size stays in the L1 cache through all its remaining stages.
const SMALL_BLOCK_BYTES: usize = 16 << 10;

type Kernel<V> = fn(&Stage<V>, &mut [Point<V>], &mut Prefetcher);

struct Stage<V: Vector> {
    radix: usize,
    /// The distance between the points of a butterfly.
    stride: usize,
    /// For each butterfly of a block, the twiddle factors of all its outputs but the first.
    twiddles: Vec<Point<V::Scalar>>,
    /// The roots of unity of order `radix`, for a prime that has no unrolled butterfly.
    roots: Vec<Point<V::Scalar>>,
    kernel: Kernel<V>,
}

pub(super) struct Stages<V: Vector> {
    stages: Vec<Stage<V>>,
    pub(super) radices: Dims<usize>,
}

/// The estimated cost per point and the cheapest radices, or `None` if a prime factor is too large.
pub(super) fn choose_radices(length: usize) -> Option<(usize, Dims<usize>)> {
    let primes = (17..=LARGEST_PRIME).filter(|&n| !is_smooth(n, n - 1));
    let cost = |radix: usize| match radix {
        7 | 11 | 13 => 8 + 2 * radix,
        ..=16 => 10 + radix,
        _ => 3 * radix,
    };
    let (cost, mut radices) = cheapest(length, RADICES.into_iter().chain(primes), cost)?;
    // The last stage has no twiddles, so it has the most registers to spare.
    radices.sort_unstable();
    Some((cost, radices))
}

impl<V: Vector> Stages<V> {
    pub(super) fn new(length: usize) -> Option<Self> {
        let ((_, radices), mut stride) = (choose_radices(length)?, length);
        let stage = |&radix: &usize| {
            stride /= radix;
            let powers = (0..stride).flat_map(|at| (1..radix).map(move |output| at * output));
            let kernel: Kernel<V> = with_radix!(radix, <N, A, B> => match stride {
                1 => last_stage::<V, N, A, B>,
                _ => stage::<V, N, A, B>,
            }, _ => prime_stage::<V>);
            Stage {
                radix,
                stride,
                twiddles: powers.map(|power| Point::of(root(power, radix * stride))).collect(),
                roots: (0..radix).map(|power| Point::of(root(power, radix))).collect(),
                kernel,
            }
        };
        Some(Self { stages: radices.iter().map(stage).collect(), radices })
    }

    /// The position in the tile of each frequency of the result.
    pub(super) fn order(&self) -> Vec<usize> {
        (0..self.radices.iter().product()).map(|k| digit_reversed(k, &self.radices)).collect()
    }

    /// How many points one transform reports to the prefetcher.
    pub(super) fn visits(&self) -> usize {
        self.radices.len() * self.radices.iter().product::<usize>()
    }

    pub(super) fn run(&self, tile: &mut [Point<V>], prefetcher: &mut Prefetcher) {
        run(&self.stages, tile, prefetcher);
    }
}

fn run<V: Vector>(stages: &[Stage<V>], block: &mut [Point<V>], prefetcher: &mut Prefetcher) {
    match stages {
        [first, rest @ ..] if rest.len() > 1 && size_of_val(block) > SMALL_BLOCK_BYTES => {
            (first.kernel)(first, block, prefetcher);
            block.chunks_exact_mut(first.stride).for_each(|part| run(rest, part, prefetcher));
        }
        _ => stages.iter().for_each(|stage| (stage.kernel)(stage, block, prefetcher)),
    }
}

#[inline(always)]
pub(super) fn splat<V: Vector>(like: V, point: Point<V::Scalar>) -> Point<V> {
    Point { re: like.splat(point.re), im: like.splat(point.im) }
}

// These loops use raw pointers and local copies of everything else, so that they have no bounds
// checks or reloads, however the compiler splits the crate into codegen units.
fn stage<V: Vector, const N: usize, const A: usize, const B: usize>(
    stage: &Stage<V>,
    tile: &mut [Point<V>],
    prefetcher: &mut Prefetcher,
) {
    let any = tile[0].re;
    // SAFETY: the tile is whole blocks of `N` strides, and there are `N - 1` twiddles for each
    // butterfly of a block.
    any.enable(
        #[inline(always)]
        move || unsafe {
            let (stride, table, mut local) =
                (stage.stride, stage.twiddles.as_ptr_range(), *prefetcher);
            let Range { start: mut points, end } = tile.as_mut_ptr_range();
            while points < end {
                let mut twiddles = table.start;
                while twiddles < table.end {
                    let mut x = [*points; N];
                    unroll::<N>(
                        #[inline(always)]
                        |at| x[at] = *points.add(at * stride),
                    );
                    let y = butterfly::<V, N, A, B>(x);
                    unroll::<N>(
                        #[inline(always)]
                        |at| {
                            *points.add(at * stride) = if at == 0 {
                                y[0]
                            } else {
                                y[at] * splat(any, *twiddles.add(at - 1))
                            };
                        },
                    );
                    (points, twiddles) = (points.add(1), twiddles.add(N - 1));
                    local.step(N);
                }
                points = points.add((N - 1) * stride);
            }
            *prefetcher = local;
        },
    );
}

fn last_stage<V: Vector, const N: usize, const A: usize, const B: usize>(
    _: &Stage<V>,
    tile: &mut [Point<V>],
    prefetcher: &mut Prefetcher,
) {
    let any = tile[0].re;
    any.enable(
        #[inline(always)]
        move || {
            let mut local = *prefetcher;
            for points in tile.as_chunks_mut::<N>().0 {
                *points = butterfly::<V, N, A, B>(*points);
                local.step(N);
            }
            *prefetcher = local;
        },
    );
}

/// A stage whose radix is a prime above 16. It uses the symmetry of the unrolled odd butterflies,
/// but in loops.
fn prime_stage<V: Vector>(stage: &Stage<V>, tile: &mut [Point<V>], prefetcher: &mut Prefetcher) {
    let (any, Stage { radix, stride, roots, .. }) = (tile[0].re, stage);
    let (radix, stride, mut pairs) = (*radix, *stride, [[tile[0]; 2]; LARGEST_PRIME / 2]);
    any.enable(
        #[inline(always)]
        || {
            let (pairs, zero) = (&mut pairs[..radix / 2], splat(any, Point::default()));
            for block in tile.chunks_exact_mut(radix * stride) {
                for (first, twiddles) in stage.twiddles.chunks_exact(radix - 1).enumerate() {
                    let (start, at) = (block[first], |point: usize| first + point * stride);
                    let mut total = start;
                    for (j, pair) in pairs.iter_mut().enumerate() {
                        let [a, b] = [block[at(j + 1)], block[at(radix - 1 - j)]];
                        (*pair, total) = ([a + b, a - b], total + (a + b));
                    }
                    block[first] = total;
                    // Two outputs at a time give enough independent sums to hide the latency.
                    for k in (1..=radix / 2).step_by(2) {
                        let (mut sums, mut powers) = ([[start, zero]; 2], [0; 2]);
                        for [sum, difference] in &*pairs {
                            unroll::<2>(
                                #[inline(always)]
                                |next| {
                                    powers[next] += k + next;
                                    powers[next] -= if powers[next] >= radix { radix } else { 0 };
                                    let (Point { re, im }, [cosines, sines]) =
                                        (splat(any, roots[powers[next]]), sums[next]);
                                    sums[next] = [
                                        sum.scaled_plus(re, cosines),
                                        difference.scaled_plus(im, sines),
                                    ];
                                },
                            );
                        }
                        for (k, [cosines, sines]) in (k..=radix / 2).zip(sums) {
                            // The imaginary parts of the roots are minus the sines, which swaps the
                            // two outputs.
                            let [upper, lower] = cosines.minus_plus_i(sines);
                            block[at(k)] = lower * splat(any, twiddles[k - 1]);
                            block[at(radix - k)] = upper * splat(any, twiddles[radix - k - 1]);
                        }
                    }
                    prefetcher.step(radix);
                }
            }
        },
    );
}
