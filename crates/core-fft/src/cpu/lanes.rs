//! A pass that takes as many lines at once as a vector has lanes.

use std::ops::Range;
use std::{array, slice};

use super::Engine;
use super::access::Access;
use super::prefetch::{Ahead, Span};
use super::rows::row_points;
use super::scratch::with_scratch;
use super::stages::splat;
use super::tile_core::TileCore;
use super::tile_io::Lines;
use super::vector::{MOST_LANES, Vector, fence};
use crate::arithmetic::{Point, Real};
use crate::butterflies::mix_pair;
use crate::planner::{Coding, Pass};
use crate::twiddles::{Roots, pair_turn, root};

/// A longer tile would not stay in the second cache.
const LONGEST: usize = 4096;

pub(crate) fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

pub(super) struct AcrossLanes<V: Vector> {
    zero: V,
    core: TileCore<V>,
    /// The roots of the pass's twiddles, and for each point, its powers 0, 1, … across the lanes.
    twiddles: Option<(Roots<V::Scalar>, Vec<Point<V>>)>,
    pair_turns: Vec<Point<V::Scalar>>,
    streams: bool,
    prefetches: usize,
}

impl<V: Vector> AcrossLanes<V> {
    /// `None` if too many lanes would be idle, or the length does not suit.
    pub(super) fn new(zero: V, pass: &Pass) -> Option<Self> {
        if pass.length > LONGEST || 4 * pass.lines() < 3 * V::LANES {
            return None;
        }
        let twiddles = pass.twiddle.map(|side| {
            let order = pass.length * pass.steps[side];
            let across = |point| Self::gather(|lane| Point::of(root(point * lane, order)));
            (Roots::new(order), (0..pass.length).map(across).collect())
        });
        let pairs = if pass.codings.contains(&Coding::Paired) { pass.length / 2 + 1 } else { 0 };
        let turn =
            |k| Point::of(pair_turn(k, pass.sizes.signal, pass.codings[1] == Coding::Paired));
        let (core, pair_turns) = (TileCore::new(pass.length)?, (0..pairs).map(turn).collect());
        let streams = knob("STREAM", 0) >> usize::from(pass.is_strided(1)) & 1 == 1;
        Some(Self { zero, core, twiddles, pair_turns, streams, prefetches: knob("PF", 15) })
    }

    #[inline(always)]
    fn gather(of_lane: impl Fn(usize) -> Point<V::Scalar>) -> Point<V> {
        let points: [_; MOST_LANES] = array::from_fn(|lane| of_lane(lane.min(V::LANES - 1)));
        // SAFETY: each array has at least a vector's lanes, and the engine has such a vector.
        let [re, im] = [points.map(|p| p.re), points.map(|p| p.im)]
            .map(|part| unsafe { part.as_ptr().cast::<V>().read_unaligned() });
        Point { re, im }
    }

    /// The lines of the tile that starts at `first`. It stays within the fastest loop if that is long.
    fn tile_at(pass: &Pass, first: usize, end: usize) -> Range<usize> {
        let inner = pass.loops.first().map_or(1, |each| each.size);
        let left = if inner >= V::LANES { inner - first % inner } else { V::LANES };
        first..end.min(first + left.min(V::LANES))
    }

    /// Where some lines lie, if their points are plain.
    fn locate(side: &Access<'_, V::Scalar>, lines: &Range<usize>) -> Option<Lines<V::Scalar>> {
        let (base, pass, count) = (side.plain()?, side.pass, lines.len());
        let start = |mut line: usize| {
            pass.loops.iter().fold(base, |start, each| {
                let turn = line % each.size;
                line /= each.size;
                start.wrapping_offset(
                    turn as isize * pass.loop_stride(each, side.side) * side.unit(),
                )
            })
        };
        let (first, inner) = (start(lines.start), &pass.loops[0]);
        let stride = pass.loop_stride(inner, side.side) * side.unit();
        let starts: [_; MOST_LANES] = match lines.start % inner.size + count <= inner.size {
            true => {
                array::from_fn(|lane| first.wrapping_offset(lane.min(count - 1) as isize * stride))
            }
            false => array::from_fn(|lane| start(lines.start + lane.min(count - 1))),
        };
        let are_neighbours = (0..V::LANES).all(|lane| starts[lane] == first.wrapping_add(2 * lane));
        Some(Lines {
            starts,
            count,
            point_stride: pass.point_stride(side.side) * side.unit(),
            are_neighbours,
        })
    }

    fn in_rows(rows: &mut [Point<V::Scalar>], pitch: usize, count: usize) -> Lines<V::Scalar> {
        let first = rows[..pitch * count].as_mut_ptr();
        let starts = array::from_fn(|lane| first.wrapping_add(lane.min(count - 1) * pitch).cast());
        Lines { starts, count, point_stride: 2, are_neighbours: false }
    }

    /// The memory of some lines, if it is of a shape that can be fetched ahead.
    fn span(lines: Option<&Lines<V::Scalar>>, points: usize) -> Span {
        let Some(&Lines { starts, count, point_stride, are_neighbours }) = lines else {
            return Span::default();
        };
        let (scalar, row_bytes) = (size_of::<V::Scalar>(), points * size_of::<Point<V::Scalar>>());
        let reach = starts[count - 1].addr().wrapping_sub(starts[0].addr());
        match point_stride {
            _ if are_neighbours => {
                Span::spaced(starts[0].cast(), point_stride * scalar as isize, points)
            }
            2 if reach < 2 * count * row_bytes => Span::dense(starts[0].cast(), reach + row_bytes),
            _ => Span::default(),
        }
    }

    fn twiddle(&self, pass: &Pass, side: usize, lines: &Range<usize>, tile: &mut [Point<V>]) {
        let Some((roots, across)) = self.twiddles.as_ref().filter(|_| pass.twiddle == Some(side))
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
        self.zero.enable(
            #[inline(always)]
            || {
                let mut rests = [first; MOST_LANES];
                if !is_rising && !is_constant {
                    rests = array::from_fn(|lane| rest((lines.start + lane).min(lines.end - 1)));
                }
                for (at, (&slot, &across)) in slots.iter().zip(across).enumerate() {
                    let shared = splat(self.zero, roots.get(at * first));
                    tile[slot] = tile[slot]
                        * match (is_rising, is_constant) {
                            (true, _) => shared * across,
                            (_, true) => shared,
                            _ => Self::gather(|lane| roots.get(at * rests[lane])),
                        };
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
                for (k, &turn) in self.pair_turns.iter().enumerate() {
                    let [a, b] = [slots[k], slots[half - k]];
                    [tile[a], tile[b]] =
                        mix_pair([tile[a], tile[b]], splat(self.zero, turn), scale);
                }
            },
        );
    }

    fn compute(&self, pass: &Pass, lines: &Range<usize>, tile: &mut [Point<V>], ahead: &mut Ahead) {
        for side in 0..2 {
            if side == 1 {
                self.core.run(tile, ahead);
            }
            self.twiddle(pass, side, lines, tile);
            if pass.codings[side] == Coding::Paired {
                self.mix_pairs(side, tile);
            }
        }
    }
}

impl<V: Vector> Engine<V::Scalar> for AcrossLanes<V> {
    unsafe fn run(
        &self,
        pass: &Pass,
        sides: &[Access<'_, V::Scalar>; 2],
        lines: Range<usize>,
        ahead: &mut Ahead,
    ) {
        let pitches = [0, 1].map(|side| row_points(pass, side));
        let [load_slots, store_slots] = [0, 1].map(|side| &self.core.slots[side][..pitches[side]]);
        let needs_rows = sides.iter().any(|side| side.plain().is_none());
        let points = self.core.points + if needs_rows { pass.length + 1 } else { 0 };
        let ([from, to], ones) = (sides, [Real::of(1.0); 2]);
        // SAFETY: scratch is aligned, any bits are a vector, each slot is in the tile, and the
        // caller vouches for the lines.
        with_scratch(points * size_of::<Point<V>>(), |bytes| unsafe {
            let (tile, rows) = bytes.split_at_mut(self.core.points * size_of::<Point<V>>());
            let tile =
                slice::from_raw_parts_mut(tile.as_mut_ptr().cast::<Point<V>>(), self.core.points);
            let rows = bytemuck::cast_slice_mut(rows);
            let located = |first| {
                let some = Self::tile_at(pass, first, lines.end);
                (!some.is_empty())
                    .then(|| (sides.each_ref().map(|side| Self::locate(side, &some)), some))
            };
            let (mut next, is_by_tiles) = (located(lines.start), ahead.is_by_tiles);
            while let Some(([source, destination], some)) = next {
                next = located(some.end);
                let streams = self.streams
                    && destination
                        .as_ref()
                        .is_some_and(|lines| lines.can_stream(pitches[1], V::LANES));
                if let Some((places, _)) = next.as_ref().filter(|_| is_by_tiles) {
                    let mut spans =
                        [0, 1].map(|side| Self::span(places[side].as_ref(), pitches[side]));
                    if streams {
                        spans[1] = Span::default();
                    }
                    for side in 0..2 {
                        if self.prefetches >> (side + 2 * usize::from(pass.is_strided(side))) & 1
                            == 0
                        {
                            spans[side] = Span::default();
                        }
                    }
                    *ahead = Ahead::over(spans, self.core.butterflies() as f64);
                }
                match source {
                    Some(source) => source.load(tile, load_slots, from.factors),
                    None => {
                        from.read_rows(some.clone(), rows);
                        Self::in_rows(rows, pitches[0], some.len()).load(tile, load_slots, ones);
                    }
                }
                self.compute(pass, &some, tile, ahead);
                match destination {
                    Some(destination) => destination.store(tile, store_slots, to.factors, streams),
                    None => {
                        Self::in_rows(rows, pitches[1], some.len()).store(
                            tile,
                            store_slots,
                            ones,
                            false,
                        );
                        to.write_rows(some, rows);
                    }
                }
            }
            ahead.is_by_tiles = is_by_tiles;
        });
        if self.streams {
            fence();
        }
    }

    fn steps_per_line(&self) -> f64 {
        self.core.butterflies() as f64 / V::LANES as f64
    }

    fn method(&self) -> String {
        format!("{}, {} lines at a time in {}", self.core.method(), V::LANES, V::NAME)
    }

    fn table_bytes(&self) -> usize {
        self.core.points * size_of::<Point<V>>()
    }
}
