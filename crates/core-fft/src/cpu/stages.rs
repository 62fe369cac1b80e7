//! A transform of a tile in place, by decimation in frequency. The result is left in digit-reversed
//! order.

use std::ops::Range;

use super::columns::Columns;
use super::prefetch::Prefetcher;
use super::vector::{Shuffles, Vector};
use crate::arithmetic::Point;
use crate::butterflies::{RADICES, butterfly_between, unroll, with_radix};
use crate::operand::Dims;
use crate::planner::factors::{cheapest, is_smooth};
use crate::twiddles::{digit_reversed, root};

/// A butterfly's cost grows with the square of its radix, and beyond this Rader's method wins.
pub(super) const LARGEST_PRIME: usize = 61;
/// A block of this size stays in the L1 cache through all its remaining stages.
pub(super) const SMALL_BLOCK_BYTES: usize = 16 << 10;

type Kernel<V> = fn(&Stage<V>, &mut [Point<V>], &mut Prefetcher);
/// A first stage that reads from memory, in place of the tile.
type Reader<V> =
    unsafe fn(&Stage<V>, &Columns<<V as Shuffles>::Scalar>, &mut [Point<V>], &mut Prefetcher);
/// A last stage that writes to memory. It takes the position of each of its butterflies in the tile.
type Writer<V> =
    unsafe fn(&[usize], &[Point<V>], &Columns<<V as Shuffles>::Scalar>, &mut Prefetcher);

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
    /// The position in the tile of each frequency of the result.
    pub(super) order: Vec<usize>,
    reader: Option<Reader<V>>,
    writer: Option<Writer<V>>,
}

/// Whether a stage of this radix can read or write memory itself. The others have so much
/// arithmetic that a separate copy adds little, and each kernel takes long to compile.
pub(super) const fn is_light(radix: usize) -> bool {
    matches!(radix, 2..=6 | 8 | 10 | 12 | 16)
}

/// The estimated cost of a stage for each vector of points, in about fifths of a cycle.
pub(super) fn radix_cost(radix: usize) -> usize {
    match radix {
        7 | 11 | 13 => 8 + 2 * radix,
        ..=16 => 10 + radix,
        _ => 3 * radix,
    }
}

/// The estimated cost per point and the cheapest radices, or `None` if a prime factor is too large.
pub(super) fn choose_radices(length: usize) -> Option<(usize, Dims<usize>)> {
    let primes = (17..=LARGEST_PRIME).filter(|&n| !is_smooth(n, n - 1));
    let (cost, mut radices) = cheapest(length, RADICES.into_iter().chain(primes), radix_cost)?;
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
        let stages = radices.iter().map(stage).collect();
        let [first, last] = [radices.first(), radices.last()].map(|end| end.copied().unwrap_or(1));
        let reader = with_radix!(first, <N, A, B> => match const { is_light(N) } {
            true if radices.len() > 1 => Some(reading_stage::<V, N, A, B> as Reader<V>),
            _ => None,
        }, _ => None);
        let writer = with_radix!(last, <N, A, B> => match const { is_light(N) } {
            true => Some(writing_stage::<V, N, A, B> as Writer<V>),
            false => None,
        }, _ => None);
        let order = (0..length).map(|k| digit_reversed(k, &radices)).collect();
        Some(Self { stages, radices, order, reader, writer })
    }

    /// Whether [`run_between`](Self::run_between) can take columns as its input, and as its output.
    /// It makes no non-temporal stores.
    pub(super) fn takes_columns(&self) -> [bool; 2] {
        [self.reader.is_some(), self.writer.is_some()]
    }

    /// How many points one transform reports to the prefetcher.
    pub(super) fn visits(&self) -> usize {
        self.radices.len() * self.order.len()
    }

    pub(super) fn run(&self, tile: &mut [Point<V>], prefetcher: &mut Prefetcher) {
        run(&self.stages, tile, prefetcher);
    }

    /// One transform, whose input or output may be in memory instead of the tile. Each such side
    /// reports its points to the prefetcher, as a copy would.
    ///
    /// # Safety
    /// The lines have this length, and nothing else is using those of the output.
    pub(super) unsafe fn run_between(
        &self,
        [from, to]: [Option<&Columns<V::Scalar>>; 2],
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let tile = &mut tile[..self.order.len()];
        let stages = &self.stages[..self.stages.len() - usize::from(to.is_some())];
        if let Some(from) = from {
            let reader = self.reader.expect("the caller asked");
            // SAFETY: the caller's promise.
            unsafe { reader(&stages[0], from, tile, prefetcher) };
            run_after_first(stages, tile, prefetcher);
        } else {
            run(stages, tile, prefetcher);
        }
        if let Some(to) = to {
            let writer = self.writer.expect("the caller asked");
            // SAFETY: the caller's promise.
            unsafe { writer(&self.order, tile, to, prefetcher) };
        }
    }
}

fn run<V: Vector>(stages: &[Stage<V>], block: &mut [Point<V>], prefetcher: &mut Prefetcher) {
    if let Some(first) = stages.first() {
        (first.kernel)(first, block, prefetcher);
        run_after_first(stages, block, prefetcher);
    }
}

fn run_after_first<V: Vector>(
    stages: &[Stage<V>],
    block: &mut [Point<V>],
    prefetcher: &mut Prefetcher,
) {
    let (first, rest) = (&stages[0], &stages[1..]);
    if rest.len() > 1 && size_of_val(block) > SMALL_BLOCK_BYTES {
        block.chunks_exact_mut(first.stride).for_each(|part| run(rest, part, prefetcher));
    } else {
        rest.iter().for_each(|stage| (stage.kernel)(stage, block, prefetcher));
    }
}

/// Output `k` of a butterfly, times its twiddle factor. The first output has none.
#[inline(always)]
unsafe fn twiddled<V: Vector>(
    y: Point<V>,
    k: usize,
    twiddles: *const Point<V::Scalar>,
) -> Point<V> {
    // SAFETY: the caller guarantees the twiddles.
    if k == 0 { y } else { y * y.re.splat_point(unsafe { *twiddles.add(k - 1) }) }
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
            let (stride, table) = (stage.stride, stage.twiddles.as_ptr_range());
            let Range { start: mut points, end } = tile.as_mut_ptr_range();
            while points < end {
                let mut twiddles = table.start;
                while twiddles < table.end {
                    butterfly_between::<V, N, A, B>(
                        *points,
                        #[inline(always)]
                        |at| *points.add(at * stride),
                        #[inline(always)]
                        |k, y| *points.add(k * stride) = twiddled(y, k, twiddles),
                    );
                    (points, twiddles) = (points.add(1), twiddles.add(N - 1));
                    prefetcher.step(N);
                }
                points = points.add((N - 1) * stride);
            }
        },
    );
}

fn last_stage<V: Vector, const N: usize, const A: usize, const B: usize>(
    _: &Stage<V>,
    tile: &mut [Point<V>],
    prefetcher: &mut Prefetcher,
) {
    let any = tile[0].re;
    // SAFETY: each chunk has `N` points.
    any.enable(
        #[inline(always)]
        move || unsafe {
            for points in tile.as_chunks_mut::<N>().0 {
                let points = points.as_mut_ptr();
                butterfly_between::<V, N, A, B>(
                    *points,
                    #[inline(always)]
                    |at| *points.add(at),
                    #[inline(always)]
                    |k, y| *points.add(k) = y,
                );
                prefetcher.step(N);
            }
        },
    );
}

unsafe fn reading_stage<V: Vector, const N: usize, const A: usize, const B: usize>(
    stage: &Stage<V>,
    from: &Columns<V::Scalar>,
    tile: &mut [Point<V>],
    prefetcher: &mut Prefetcher,
) {
    let (any, tile) = (tile[0].re, tile.as_mut_ptr());
    // SAFETY: the lines and the tile have `N` strides of points.
    any.enable(
        #[inline(always)]
        move || unsafe {
            let (stride, table) = (stage.stride, stage.twiddles.as_ptr());
            let mut inputs = Columns { stride: from.stride * stride as isize, ..*from };
            let step = from.stride;
            for first in 0..stride {
                let (points, twiddles) = (tile.add(first), table.add(first * (N - 1)));
                butterfly_between::<V, N, A, B>(
                    Point { re: any, im: any },
                    #[inline(always)]
                    |at| inputs.read(any, at),
                    #[inline(always)]
                    |k, y| *points.add(k * stride) = twiddled(y, k, twiddles),
                );
                inputs.first = inputs.first.wrapping_offset(step);
                prefetcher.step(2 * N);
            }
        },
    );
}

unsafe fn writing_stage<V: Vector, const N: usize, const A: usize, const B: usize>(
    order: &[usize],
    tile: &[Point<V>],
    to: &Columns<V::Scalar>,
    prefetcher: &mut Prefetcher,
) {
    let (any, tile) = (tile[0].re, tile.as_ptr());
    // SAFETY: each of the lowest frequencies is the first output of a butterfly, and the lines have
    // a point for each frequency.
    any.enable(
        #[inline(always)]
        move || unsafe {
            let (butterflies, step) = (order.len() / N, to.stride);
            let mut outputs =
                Columns { stride: step * butterflies as isize, streams: false, ..*to };
            for &position in &order[..butterflies] {
                let points = tile.add(position);
                butterfly_between::<V, N, A, B>(
                    *points,
                    #[inline(always)]
                    |at| *points.add(at),
                    #[inline(always)]
                    |k, y| outputs.write(k, y),
                );
                outputs.first = outputs.first.wrapping_offset(step);
                prefetcher.step(2 * N);
            }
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
            let (pairs, zero) = (&mut pairs[..radix / 2], any.splat_point(Point::default()));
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
                                        (any.splat_point(roots[powers[next]]), sums[next]);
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
                            block[at(k)] = lower * any.splat_point(twiddles[k - 1]);
                            block[at(radix - k)] = upper * any.splat_point(twiddles[radix - k - 1]);
                        }
                    }
                    prefetcher.step(radix);
                }
            }
        },
    );
}
