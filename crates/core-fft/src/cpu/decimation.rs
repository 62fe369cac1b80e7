//! The transform of one line whose length is a multiple of the number of lanes, by decimation in
//! time.
//!
//! The first stage has a butterfly in each lane, and transposes them so that each fills a vector.
//! From then on a vector holds consecutive points of a partial transform, so the other stages need no
//! shuffles. This is less work than the four-step algorithm, but has a twiddle factor for every point.

use super::columns::Columns;
use super::prefetch::Prefetcher;
use super::stages::{SMALL_BLOCK_BYTES, is_light, radix_cost};
use super::vector::{MAX_LANES, Vector, tile_starts};
use crate::arithmetic::{Point, Real};
use crate::butterflies::{RADICES, butterfly_between, unroll, with_radix};
use crate::operand::Dims;
use crate::planner::factors::cheapest;
use crate::twiddles::{digit_reversed, root};

/// A longer line would not fit the L2 cache beside its twiddle factors and its copy.
const MAX_BYTES: usize = 512 << 10;
/// The cost of transposing a vector, and the fixed cost of a line, in the units of [`radix_cost`].
const TRANSPOSING_COST: usize = 12;
const LINE_COST: usize = 900;

/// Runs a stage on whole blocks. It writes to the columns if it is the last.
type Kernel<T, V> = unsafe fn(&Stage<T, V>, &mut [Point<V>], &Columns<T>, &mut Prefetcher);

struct Stage<T, V> {
    radix: usize,
    /// The distance in vectors between the points of a butterfly.
    stride: usize,
    /// For each butterfly of a block, the twiddle factors of all its inputs but the first.
    twiddles: Vec<Point<V>>,
    kernel: Kernel<T, V>,
}

pub(super) struct Decimation<V: Vector> {
    /// The stages after the first.
    stages: Vec<Stage<V::Scalar, V>>,
    /// Where in the tile each butterfly of the first stage goes.
    positions: Vec<usize>,
}

/// The estimated cost of a line, and the radices after the first.
pub(super) fn choose<V: Vector>(length: usize) -> Option<(usize, Dims<usize>)> {
    let fits = length.saturating_mul(size_of::<Point<V::Scalar>>()) <= MAX_BYTES;
    let vectors = Some(length / V::LANES)
        .filter(|&vectors| fits && vectors >= V::LANES && vectors * V::LANES == length)?;
    let (cost, radices) =
        cheapest(vectors, RADICES.into_iter().filter(|&n| is_light(n)), radix_cost)?;
    let first = (radix_cost(V::LANES) + TRANSPOSING_COST) * vectors.next_multiple_of(V::LANES);
    Some((LINE_COST + first + cost * vectors, radices))
}

impl<T: Real, V: Vector<Scalar = T>> Decimation<V> {
    pub(super) fn new(zero: V, mut radices: Dims<usize>) -> Self {
        let (vectors, mut stride) = (radices.iter().product(), 1);
        // The last stage also interleaves and scales, so it has the fewest registers to spare.
        radices.sort_unstable_by(|a, b| b.cmp(a));
        let stage = |&radix: &usize| {
            let order = V::LANES * stride * radix;
            let twiddle = |at: usize, input: usize| {
                zero.gather(|line| Point::of(root(input * (V::LANES * at + line), order)))
            };
            let twiddles =
                (0..stride).flat_map(|at| (1..radix).map(move |input| twiddle(at, input)));
            let kernel = with_radix!(radix, <N, A, B> => match const { is_light(N) } {
                true if stride * N == vectors => stage::<T, V, N, A, B, true> as Kernel<T, V>,
                true => stage::<T, V, N, A, B, false>,
                false => unreachable!("the radices are light"),
            }, _ => unreachable!("the radices are light"));
            let stage = Stage { radix, stride, twiddles: twiddles.collect(), kernel };
            stride *= radix;
            stage
        };
        let stages = radices.iter().map(stage).collect();
        radices.reverse();
        Self { stages, positions: (0..vectors).map(|at| digit_reversed(at, &radices)).collect() }
    }

    /// The points of the tile that it works in.
    pub(super) fn points(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn visits(&self) -> usize {
        (1 + self.stages.len()) * self.points()
    }

    pub(super) fn method(&self) -> String {
        let later = self.stages.iter().map(|stage| stage.radix);
        format!("radices {:?}", Vec::from_iter([V::LANES].into_iter().chain(later)))
    }

    /// Transforms a line from one address to another, which may be the same. Each comes with its
    /// factors.
    ///
    /// # Safety
    /// Both lines have the length, and nothing else is using the second.
    pub(super) unsafe fn run(
        &self,
        [from, to]: [(*mut T, [T; 2]); 2],
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let columns = |(first, factors), points: usize| Columns {
            first,
            stride: 2 * points as isize,
            factors,
            streams: false,
        };
        let (from, tile) = (columns(from, self.points()), &mut tile[..self.points()]);
        // SAFETY: the caller's promise.
        unsafe {
            match const { V::LANES } {
                2 => self.first_stage::<2, 2, 1>(from, tile, prefetcher),
                4 => self.first_stage::<4, 4, 1>(from, tile, prefetcher),
                8 => self.first_stage::<8, 4, 2>(from, tile, prefetcher),
                _ => self.first_stage::<16, 4, 4>(from, tile, prefetcher),
            }
            run_stages(&self.stages, tile, &columns(to, V::LANES), prefetcher);
        }
    }

    /// `N` is the number of lanes.
    unsafe fn first_stage<const N: usize, const A: usize, const B: usize>(
        &self,
        from: Columns<T>,
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let (any, tile, positions) = (tile[0].re, tile.as_mut_ptr(), &self.positions[..]);
        // SAFETY: the line has `N` points for each position, and each position is in the tile.
        any.enable(
            #[inline(always)]
            move || unsafe {
                for start in tile_starts::<V>(positions.len()) {
                    let inputs = Columns { first: from.first.add(2 * start), ..from };
                    let (mut re, mut im) = ([any; MAX_LANES], [any; MAX_LANES]);
                    butterfly_between::<V, N, A, B>(
                        Point { re: any, im: any },
                        #[inline(always)]
                        |at| inputs.read(any, at),
                        #[inline(always)]
                        |k, y| (re[V::line_of(k)], im[V::line_of(k)]) = (y.re, y.im),
                    );
                    unroll::<2>(
                        #[inline(always)]
                        |part| {
                            let rows = V::transposed(if part == 0 { re } else { im });
                            unroll::<N>(
                                #[inline(always)]
                                |lane| {
                                    let at = *positions.get_unchecked(start + V::line_of(lane));
                                    *tile.add(at).cast::<V>().add(part) = rows[lane];
                                },
                            );
                        },
                    );
                    prefetcher.step(N);
                }
            },
        );
    }
}

unsafe fn run_stages<T: Real, V: Vector<Scalar = T>>(
    stages: &[Stage<T, V>],
    block: &mut [Point<V>],
    to: &Columns<T>,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the caller guarantees the columns, and each block is whole blocks of its stages.
    unsafe {
        match stages {
            [earlier @ .., last] if earlier.len() > 1 && size_of_val(block) > SMALL_BLOCK_BYTES => {
                for part in block.chunks_exact_mut(last.stride) {
                    run_stages(earlier, part, to, prefetcher);
                }
                (last.kernel)(last, block, to, prefetcher);
            }
            _ => stages.iter().for_each(|stage| (stage.kernel)(stage, block, to, prefetcher)),
        }
    }
}

unsafe fn stage<
    T: Real,
    V: Vector<Scalar = T>,
    const N: usize,
    const A: usize,
    const B: usize,
    const IS_LAST: bool,
>(
    stage: &Stage<T, V>,
    tile: &mut [Point<V>],
    to: &Columns<T>,
    prefetcher: &mut Prefetcher,
) {
    let any = tile[0].re;
    // SAFETY: the tile is whole blocks of `N` strides, and there are `N - 1` twiddles for each
    // butterfly of a block. The last stage has one block, which is the whole line.
    any.enable(
        #[inline(always)]
        move || unsafe {
            let (stride, table) = (stage.stride, stage.twiddles.as_ptr_range());
            let (mut points, end) = (tile.as_mut_ptr(), tile.as_mut_ptr_range().end);
            let mut outputs =
                Columns { stride: (2 * V::LANES * stride) as isize, streams: false, ..*to };
            while points < end {
                let mut twiddles = table.start;
                while twiddles < table.end {
                    butterfly_between::<V, N, A, B>(
                        *points,
                        #[inline(always)]
                        |at| match at {
                            0 => *points,
                            _ => *points.add(at * stride) * *twiddles.add(at - 1),
                        },
                        #[inline(always)]
                        |k, y| match IS_LAST {
                            true => outputs.write(k, y),
                            false => *points.add(k * stride) = y,
                        },
                    );
                    (points, twiddles) = (points.add(1), twiddles.add(N - 1));
                    outputs.first = outputs.first.wrapping_add(2 * V::LANES);
                    prefetcher.step(N);
                }
                points = points.add((N - 1) * stride);
            }
        },
    );
}
