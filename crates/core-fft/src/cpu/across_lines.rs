//! The engine that transforms several lines at once, one in each lane of a vector.

use std::ops::Range;
use std::{array, slice};

use core_tensor::internal::fence;
use core_types::Result;
use core_types::internal::with_scratch;

use super::access::Access;
use super::columns::Columns;
use super::line_core::{self, LineCore};
use super::pass_twiddles::PassTwiddles;
use super::prefetch::{Prefetcher, Span};
use super::real_rows;
use super::rows::row_points;
use super::tile_core::MAX_LENGTH;
use super::tile_io::Lines;
use super::tiles::Tiles;
use super::vector::Vector;
use super::{Engine, both};
use crate::arithmetic::{Point, Real};
use crate::butterflies::mix_pair;
use crate::planner::{Coding, Pass};
use crate::twiddles::pair_twiddle;

/// Short lines are taken in runs of about this many points, since each tile has a fixed cost.
const RUN_POINTS: usize = 256;
/// Non-temporal stores to an unaligned run pay off only if the run is long.
const LONG_RUN_POINTS: usize = 1024;
/// An output of this size would evict most of the cache, so it is written with non-temporal
/// ("streaming") stores.
const STREAMED_BYTES: usize = 8 << 20;
/// The cost of transposing a point into a tile and out of it, in the units of [`line_core::cost`].
const TRANSPOSING_COST: usize = 32;

pub(super) struct AcrossLines<V: Vector> {
    zero: V,
    core: LineCore<V>,
    twiddles: Option<PassTwiddles<V>>,
    pair_twiddles: Vec<Point<V::Scalar>>,
    /// The most consecutive lines that one lane can take as a single run.
    depth: usize,
    /// The position in the tile of each stored point of such a run, in the input and the output.
    slots: [Vec<usize>; 2],
    streams: bool,
}

/// The estimated cost of all the lines, or `None` if a tile cannot have their length.
pub(super) fn cost<V: Vector>(pass: &Pass) -> Option<usize> {
    let (length, is_real) = (pass.length, pass.codings.contains(&Coding::Real));
    let points =
        Some(if is_real { length / 2 } else { length }).filter(|_| length <= MAX_LENGTH)?;
    let moves = TRANSPOSING_COST * points + line_core::cache_cost::<V>(points);
    Some(pass.lines().div_ceil(V::LANES).saturating_mul(line_core::cost(length, is_real)? + moves))
}

/// Whether the output of a pass is worth writing with non-temporal stores.
pub(super) fn is_streamed<T>(pass: &Pass) -> bool {
    let scalars = pass.length * if pass.codings.contains(&Coding::Real) { 1 } else { 2 };
    pass.lines().saturating_mul(scalars * size_of::<T>()) >= STREAMED_BYTES
        && pass.places[0].store != pass.places[1].store
}

impl<T: Real, V: Vector<Scalar = T>> AcrossLines<V> {
    pub(super) fn new(zero: V, pass: &Pass) -> Option<Self> {
        let (length, twiddles) =
            (pass.length, pass.twiddle.map(|side| PassTwiddles::new(zero, pass, side)));
        let pairs = if pass.codings.contains(&Coding::Paired) { length / 2 + 1 } else { 0 };
        let twiddle =
            |k| Point::of(pair_twiddle(k, pass.sizes.signal, pass.codings[1] == Coding::Paired));
        let (core, pair_twiddles) = (
            LineCore::new(length, pass.codings.contains(&Coding::Real))?,
            (0..pairs).map(twiddle).collect(),
        );
        let is_dense = |side| {
            pass.codings[side] == Coding::Complex
                && pass.point_stride(side) == 1
                && pass.loop_stride(&pass.loops[0], side) == length as isize
        };
        let has_runs = matches!(&core, LineCore::Complex(core) if core.is_direct())
            && pass.loops.len() == 1
            && pass.twiddle.is_none()
            && is_dense(0)
            && is_dense(1);
        let depth = if has_runs { 1 << (LONG_RUN_POINTS / length).max(1).ilog2() } else { 1 };
        let slots = [0, 1].map(|side| match &core {
            LineCore::Real(_) if pass.codings[side] == Coding::Real => {
                Vec::from_iter(0..length / 2)
            }
            LineCore::Real(core) => core.spectrum.clone(),
            LineCore::Complex(core) => {
                let slots = &core.slots[side][..row_points(pass, side)];
                (0..depth).flat_map(|line| slots.iter().map(move |at| line * length + at)).collect()
            }
        });
        let streams = is_streamed::<T>(pass);
        Some(Self { zero, core, twiddles, pair_twiddles, depth, slots, streams })
    }

    fn in_rows(rows: &mut [Point<T>], pitch: usize, count: usize) -> Lines<T> {
        let offsets = array::from_fn(|lane| (2 * lane.min(count - 1) * pitch) as isize);
        Lines {
            first: rows[..pitch * count].as_mut_ptr().cast(),
            offsets,
            point_stride: 2,
            part_stride: 1,
            are_neighbours: false,
        }
    }

    fn mix_pairs(&self, side: usize, tile: &mut [Point<V>]) {
        let (any, slots) = (self.zero, &self.slots[side][..]);
        let half = slots.len() - 1;
        any.enable(
            #[inline(always)]
            move || {
                match side {
                    0 => (tile[slots[0]].im, tile[slots[half]].im) = (any, any),
                    _ => tile[slots[half]] = tile[slots[0]],
                }
                let (scale, tile) = (any.constant([1.0, 0.5][side]), tile.as_mut_ptr());
                let pairs = slots.iter().zip(slots.iter().rev());
                for ((&a, &b), &twiddle) in pairs.zip(&self.pair_twiddles) {
                    // SAFETY: each slot is in the tile.
                    unsafe {
                        [*tile.add(a), *tile.add(b)] =
                            mix_pair([*tile.add(a), *tile.add(b)], any.splat_point(twiddle), scale);
                    }
                }
            },
        );
    }

    /// Transforms a tile. A side that is given as columns is loaded or stored as well.
    unsafe fn compute(
        &self,
        pass: &Pass,
        lines: &Range<usize>,
        mut columns: [Option<&Columns<T>>; 2],
        tile: &mut [Point<V>],
        prefetcher: &mut Prefetcher,
    ) {
        let core = match &self.core {
            LineCore::Complex(core) => core,
            LineCore::Real(core) if pass.codings[0] == Coding::Real => {
                return core.forward(tile, prefetcher);
            }
            LineCore::Real(core) => return core.backward(tile, prefetcher),
        };
        for side in 0..2 {
            // SAFETY: the caller guarantees the columns, and each slot is in the tile.
            unsafe {
                match (side, columns) {
                    (0, _) => {}
                    (_, [None, None]) => core.run(tile, prefetcher),
                    _ => core.run_between(columns, tile, prefetcher),
                }
                if let Some(twiddles) =
                    self.twiddles.as_ref().filter(|_| pass.twiddle == Some(side))
                {
                    let points = (&mut *tile, &core.slots[side][..pass.length]);
                    let from = columns[0].take().filter(|_| side == 0);
                    twiddles.apply((pass, side), lines, points, from, prefetcher);
                }
            }
            if pass.codings[side] == Coding::Paired {
                self.mix_pairs(side, tile);
            }
        }
    }

    /// Loads the points of `slots`, and the last real of an odd line, which is in no pair.
    unsafe fn load(
        &self,
        (pass, lines, factors): (&Pass, &Lines<T>, [T; 2]),
        tile: &mut [Point<V>],
        slots: &[usize],
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the caller guarantees the lines.
        unsafe {
            lines.load(tile, slots, factors, prefetcher);
            if pass.codings[0] == Coding::Real {
                lines.load_real(self.zero, pass.length - 1, &mut tile[slots.len()].re);
            }
        }
    }

    /// The reverse of [`load`](Self::load).
    unsafe fn store(
        (pass, lines, factors): (&Pass, &Lines<T>, [T; 2]),
        tile: &[Point<V>],
        slots: &[usize],
        streams: bool,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the caller guarantees the lines.
        unsafe {
            lines.store(tile, slots, factors, streams, prefetcher);
            if pass.codings[1] == Coding::Real {
                lines.store_real(tile[slots.len()].re, pass.length - 1, factors[0]);
            }
        }
    }

    /// Each lane takes a run of `depth` lines, and `lines` counts such runs.
    unsafe fn run_tiles(
        &self,
        sides: &[Access<'_, T>; 2],
        lines: Range<usize>,
        depth: usize,
        prefetcher: &mut Prefetcher,
    ) -> Result<()> {
        let ([from, to], pass, ones) = (sides, sides[0].pass, [T::of(1.0); 2]);
        let [loaded, stored] =
            both(|side| &self.slots[side][..self.slots[side].len() / self.depth * depth]);
        let (points, pitches) =
            (self.core.points() + (depth - 1) * pass.length, both(|side| row_points(pass, side)));
        let is_direct = from.direct_pointer().and(to.direct_pointer()).is_some();
        let row_points = if is_direct { 0 } else { pass.length + 1 };
        let (may_stream, visits) = (
            self.streams && prefetcher.may_stream && !to.is_in_place,
            self.visits(depth * V::LANES),
        );
        // The input can be loaded by whatever uses it first, and the output stored by the last stage.
        let is_plain = both(|side| {
            let is_points = matches!(pass.codings[side], Coding::Complex | Coding::Packed);
            is_points && (side == 0 || pass.twiddle != Some(1)) && depth == 1
        });
        // SAFETY: scratch memory is aligned, any bit pattern is a valid vector, each slot is within
        // the tile, and the caller guarantees exclusive use of the lines.
        with_scratch((points + row_points) * size_of::<Point<V>>(), |bytes| unsafe {
            let (tile, rows) = bytes.split_at_mut(points * size_of::<Point<V>>());
            let (tile, rows) = (
                slice::from_raw_parts_mut(tile.as_mut_ptr().cast(), points),
                bytemuck::cast_slice_mut(rows),
            );
            let mut tiles = Tiles::new(sides, lines, V::LANES, depth);
            let mut next = prefetcher.is_by_tiles.then(|| tiles.clone());
            while !tiles.lines.is_empty() {
                let (some, [source, destination]) = (tiles.lines.clone(), &tiles.places);
                let streams = may_stream
                    && destination
                        .as_ref()
                        .is_some_and(|lines| lines.can_stream(stored.len(), V::LANES));
                if let Some(next) = &mut next {
                    next.advance();
                    let output = if streams { Span::default() } else { next.span(1, stored.len()) };
                    prefetcher.aim([next.span(0, loaded.len()), output], visits);
                }
                let columns = |side: usize, streams| {
                    let lines = tiles.places[side].as_ref().filter(|_| is_plain[side])?;
                    lines.columns(sides[side].factors, streams)
                };
                let columns = [columns(0, false), columns(1, streams)];
                match source {
                    _ if columns[0].is_some() => {}
                    Some(lines) => self.load((pass, lines, from.factors), tile, loaded, prefetcher),
                    None => {
                        from.read_rows(some.clone(), rows);
                        if pass.codings[0] == Coding::Real {
                            rows.chunks_mut(pitches[0]).take(some.len()).for_each(real_rows::pack);
                        }
                        let lines = Self::in_rows(rows, pitches[0], some.len());
                        self.load((pass, &lines, ones), tile, loaded, prefetcher);
                    }
                }
                self.compute(pass, &some, both(|side| columns[side].as_ref()), tile, prefetcher);
                match destination {
                    _ if columns[1].is_some() => {}
                    Some(lines) => {
                        Self::store((pass, lines, to.factors), tile, stored, streams, prefetcher);
                    }
                    None => {
                        let lines = Self::in_rows(rows, pitches[1], some.len());
                        Self::store((pass, &lines, ones), tile, stored, false, prefetcher);
                        if pass.codings[1] == Coding::Real {
                            rows.chunks_mut(pitches[1])
                                .take(some.len())
                                .for_each(real_rows::unpack);
                        }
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

impl<T: Real, V: Vector<Scalar = T>> Engine<T> for AcrossLines<V> {
    unsafe fn run(
        &self,
        _: &Pass,
        sides: &[Access<'_, T>; 2],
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
        lines.div_ceil(V::LANES) * (self.core.visits() + 2 * self.slots[0].len() / self.depth)
    }

    fn method(&self) -> String {
        format!("{}, {} lines at a time in {}", self.core.method(), V::LANES, V::NAME)
    }

    fn table_bytes(&self) -> usize {
        self.core.points() * size_of::<Point<V>>()
    }
}
