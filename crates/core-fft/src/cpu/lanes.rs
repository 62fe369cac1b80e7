//! The SIMD engine: it transforms several lines at once, one in each lane of a vector.

use std::ops::Range;
use std::{array, slice};

use core_tensor::internal::fence;
use core_types::Result;
use core_types::internal::with_scratch;

use super::Engine;
use super::access::Access;
use super::prefetch::{Prefetcher, Span};
use super::rows::row_points;
use super::stages::splat;
use super::tile_core::TileCore;
use super::tile_io::Lines;
use super::tiles::Tiles;
use super::vector::{MAX_LANES, Vector};
use crate::arithmetic::{Point, Real};
use crate::butterflies::mix_pair;
use crate::planner::{Coding, Pass};
use crate::twiddles::{Roots, pair_twiddle, root};

/// A longer tile would not fit in the L2 cache.
const MAX_LENGTH: usize = 4096;

/// Short lines are taken in runs of about this many points, since each tile has a fixed cost.
const RUN_POINTS: usize = 256;
/// Non-temporal stores to an unaligned run pay off only if the run is long.
const LONG_RUN_POINTS: usize = 1024;
/// An output of this size would evict most of the cache, so it is written with non-temporal
/// ("streaming") stores.
const STREAMED_BYTES: usize = 8 << 20;

pub(super) struct AcrossLanes<V: Vector> {
    zero: V,
    core: TileCore<V>,
    twiddles: Option<Twiddles<V>>,
    pair_twiddles: Vec<Point<V::Scalar>>,
    /// The most consecutive lines that one lane can take as a single run, and the position in the
    /// tile of each point of such a run.
    depth: usize,
    deep_slots: [Vec<usize>; 2],
    streams: bool,
}

struct Twiddles<V: Vector> {
    roots: Roots<V::Scalar>,
    /// For each point of a line, its twiddle root raised to the number of each lane.
    across: Vec<Point<V>>,
}

impl<V: Vector> AcrossLanes<V> {
    /// `None` if too many lanes would be idle, or a tile cannot have this length.
    pub(super) fn new(zero: V, pass: &Pass) -> Option<Self> {
        if pass.length > MAX_LENGTH || 4 * pass.lines() < 3 * V::LANES {
            return None;
        }
        let twiddles = pass.twiddle.map(|side| {
            let order = pass.length * pass.steps[side];
            let across = |point| Self::gather(|lane| Point::of(root(point * lane, order)));
            Twiddles { roots: Roots::new(order), across: (0..pass.length).map(across).collect() }
        });
        let pairs = if pass.codings.contains(&Coding::Paired) { pass.length / 2 + 1 } else { 0 };
        let twiddle =
            |k| Point::of(pair_twiddle(k, pass.sizes.signal, pass.codings[1] == Coding::Paired));
        let (core, pair_twiddles) =
            (TileCore::new(pass.length)?, (0..pairs).map(twiddle).collect());
        let is_dense = |side| {
            pass.codings[side] == Coding::Complex
                && pass.point_stride(side) == 1
                && pass.loop_stride(&pass.loops[0], side) == pass.length as isize
        };
        let has_runs = core.is_direct()
            && pass.loops.len() == 1
            && pass.twiddle.is_none()
            && is_dense(0)
            && is_dense(1);
        let depth = if has_runs { 1 << (LONG_RUN_POINTS / pass.length).max(1).ilog2() } else { 1 };
        let deep_slots = core.slots.each_ref().map(|slots| {
            (0..depth * pass.length)
                .map(|at| at - at % pass.length + slots[at % pass.length])
                .collect()
        });
        let bytes = pass.lines() * pass.length * size_of::<Point<V::Scalar>>();
        let streams = bytes >= STREAMED_BYTES && pass.places[0].store != pass.places[1].store;
        Some(Self { zero, core, twiddles, pair_twiddles, depth, deep_slots, streams })
    }

    #[inline(always)]
    fn gather(of_lane: impl Fn(usize) -> Point<V::Scalar>) -> Point<V> {
        let points: [_; MAX_LANES] = array::from_fn(|lane| of_lane(lane.min(V::LANES - 1)));
        // SAFETY: each array is at least as long as a vector, and the engine exists only if the
        // processor supports that vector type.
        let [re, im] = [points.map(|p| p.re), points.map(|p| p.im)]
            .map(|part| unsafe { part.as_ptr().cast::<V>().read_unaligned() });
        Point { re, im }
    }

    fn in_rows(rows: &mut [Point<V::Scalar>], pitch: usize, count: usize) -> Lines<V::Scalar> {
        let offsets = array::from_fn(|lane| (2 * lane.min(count - 1) * pitch) as isize);
        Lines {
            first: rows[..pitch * count].as_mut_ptr().cast(),
            offsets,
            point_stride: 2,
            are_neighbours: false,
        }
    }

    fn twiddle(&self, pass: &Pass, side: usize, lines: &Range<usize>, tile: &mut [Point<V>]) {
        let Some(Twiddles { roots, across }) =
            self.twiddles.as_ref().filter(|_| pass.twiddle == Some(side))
        else {
            return;
        };
        let rest = |line: usize| pass.start(line, side)[pass.axis] % pass.steps[side];
        let (first, inner, slots) =
            (rest(lines.start), &pass.loops[0], &self.core.slots[side][..pass.length]);
        let is_within_loop = lines.start % inner.size + lines.len() <= inner.size;
        let is_rising = is_within_loop
            && inner.axis == pass.axis
            && inner.steps[side] == 1
            && lines.len() == V::LANES;
        let is_constant = is_within_loop && inner.axis != pass.axis;
        if !is_rising && !is_constant {
            let rests: [_; MAX_LANES] =
                array::from_fn(|lane| rest((lines.start + lane).min(lines.end - 1)));
            return self.multiply_by_twiddles(
                tile,
                slots,
                #[inline(always)]
                |at| Self::gather(|lane| roots.get(at * rests[lane])),
            );
        }
        let zero = self.zero;
        match is_rising {
            true => self.multiply_by_twiddles(
                tile,
                slots,
                #[inline(always)]
                move |at| splat(zero, roots.get(at * first)) * across[at],
            ),
            false => self.multiply_by_twiddles(
                tile,
                slots,
                #[inline(always)]
                move |at| splat(zero, roots.get(at * first)),
            ),
        }
    }

    fn multiply_by_twiddles(
        &self,
        tile: &mut [Point<V>],
        slots: &[usize],
        twiddle: impl Fn(usize) -> Point<V>,
    ) {
        self.zero.enable(
            #[inline(always)]
            move || {
                for (at, &slot) in slots.iter().enumerate() {
                    tile[slot] = tile[slot] * twiddle(at);
                }
            },
        );
    }

    fn mix_pairs(&self, side: usize, tile: &mut [Point<V>]) {
        let slots = &self.core.slots[side];
        let half = slots.len() - 1;
        self.zero.enable(
            #[inline(always)]
            || {
                match side {
                    0 => (tile[slots[0]].im, tile[slots[half]].im) = (self.zero, self.zero),
                    _ => tile[slots[half]] = tile[slots[0]],
                }
                let scale = self.zero.constant([1.0, 0.5][side]);
                for (k, &twiddle) in self.pair_twiddles.iter().enumerate() {
                    let [a, b] = [slots[k], slots[half - k]];
                    [tile[a], tile[b]] =
                        mix_pair([tile[a], tile[b]], splat(self.zero, twiddle), scale);
                }
            },
        );
    }

    fn compute(
        &self,
        pass: &Pass,
        lines: &Range<usize>,
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        for side in 0..2 {
            if side == 1 {
                self.core.run(tile, prefetcher);
            }
            self.twiddle(pass, side, lines, tile);
            if pass.codings[side] == Coding::Paired {
                self.mix_pairs(side, tile);
            }
        }
    }

    /// Each lane takes a run of `depth` lines, and `lines` counts such runs.
    unsafe fn run_tiles(
        &self,
        sides: &[Access<'_, V::Scalar>; 2],
        lines: Range<usize>,
        depth: usize,
        prefetcher: &mut Prefetcher,
    ) -> Result<()> {
        let ([from, to], pass, ones) = (sides, sides[0].pass, [Real::of(1.0); 2]);
        let [loaded, stored] = [0, 1].map(|side| match depth {
            1 => &self.core.slots[side][..row_points(pass, side)],
            _ => &self.deep_slots[side][..depth * pass.length],
        });
        let points = self.core.points + (depth - 1) * pass.length;
        let row_points = if from.direct_pointer().and(to.direct_pointer()).is_none() {
            pass.length + 1
        } else {
            0
        };
        let (may_stream, visits) = (
            self.streams && prefetcher.may_stream && !to.is_in_place,
            self.visits(depth * V::LANES),
        );
        // SAFETY: scratch memory is aligned, any bit pattern is a valid vector, each slot is within
        // the tile, and the caller guarantees exclusive use of the lines.
        with_scratch((points + row_points) * size_of::<Point<V>>(), |bytes| unsafe {
            let (tile, rows) = bytes.split_at_mut(points * size_of::<Point<V>>());
            let (tile, rows) = (
                slice::from_raw_parts_mut(tile.as_mut_ptr().cast(), points),
                bytemuck::cast_slice_mut(rows),
            );
            let mut tiles = Tiles::new(sides, lines, V::LANES, depth);
            let mut next = tiles.clone();
            while !tiles.lines.is_empty() {
                let (some, [source, destination]) = (tiles.lines.clone(), &tiles.places);
                let streams = may_stream
                    && destination
                        .as_ref()
                        .is_some_and(|lines| lines.can_stream(stored.len(), V::LANES));
                if prefetcher.is_by_tiles {
                    next.advance();
                    prefetcher.aim(
                        [
                            next.span(0, loaded.len()),
                            if streams { Span::default() } else { next.span(1, stored.len()) },
                        ],
                        visits,
                    );
                }
                match source {
                    Some(lines) => lines.load(tile, loaded, from.factors, prefetcher),
                    None => {
                        from.read_rows(some.clone(), rows);
                        Self::in_rows(rows, loaded.len(), some.len())
                            .load(tile, loaded, ones, prefetcher);
                    }
                }
                self.compute(pass, &some, tile, prefetcher);
                match destination {
                    Some(lines) => lines.store(tile, stored, to.factors, streams, prefetcher),
                    None => {
                        Self::in_rows(rows, stored.len(), some.len())
                            .store(tile, stored, ones, false, prefetcher);
                        to.write_rows(some, rows);
                    }
                }
                tiles.advance();
            }
        })?;
        if may_stream {
            fence();
        }
        Ok(())
    }
}

impl<V: Vector> Engine<V::Scalar> for AcrossLanes<V> {
    unsafe fn run(
        &self,
        _: &Pass,
        sides: &[Access<'_, V::Scalar>; 2],
        mut lines: Range<usize>,
        prefetcher: &mut Prefetcher,
    ) -> Result<()> {
        let places =
            sides[0].direct_pointer().and(sides[1].direct_pointer()).filter(|_| self.depth > 1);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(output) = places {
                let is_long = self.streams && !output.addr().is_multiple_of(size_of::<V>());
                let depth = if is_long {
                    self.depth
                } else {
                    (self.depth * RUN_POINTS).div_ceil(LONG_RUN_POINTS)
                };
                let first = lines.start.div_ceil(depth);
                let runs = (lines.end / depth).saturating_sub(first) / V::LANES * V::LANES;
                if runs > 0 {
                    self.run_tiles(sides, lines.start..first * depth, 1, prefetcher)?;
                    self.run_tiles(sides, first..first + runs, depth, prefetcher)?;
                    lines.start = (first + runs) * depth;
                }
            }
            self.run_tiles(sides, lines, 1, prefetcher)
        }
    }

    fn visits(&self, lines: usize) -> usize {
        lines.div_ceil(V::LANES) * (self.core.visits() + 2 * self.core.slots[0].len())
    }

    fn method(&self) -> String {
        format!("{}, {} lines at a time in {}", self.core.method(), V::LANES, V::NAME)
    }

    fn table_bytes(&self) -> usize {
        self.core.points * size_of::<Point<V>>()
    }
}
