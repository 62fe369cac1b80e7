//! Walking through the lines of a pass, a tile at a time.

use std::ops::Range;

use super::access::Access;
use super::both;
use super::prefetch::Span;
use super::tile_io::Lines;
use super::vector::MAX_LANES;
use crate::arithmetic::Real;

/// A cursor over the tiles of a pass. A tile stays within the innermost loop, if that loop has
/// enough lines to fill a tile.
#[derive(Clone)]
pub(super) struct Tiles<'a, T> {
    sides: &'a [Access<'a, T>; 2],
    lanes: usize,
    depth: usize,
    end: usize,
    /// Empty after the last tile.
    pub(super) lines: Range<usize>,
    /// The addresses of the tile's lines in the input and the output, where vector code can access
    /// them directly.
    pub(super) places: [Option<Lines<T>>; 2],
    /// Up to this line, each tile's addresses are the previous tile's, advanced by `strides` for
    /// each lane.
    regular_until: usize,
    strides: [isize; 2],
}

impl<'a, T: Real> Tiles<'a, T> {
    /// With a `depth` above 1 the pass has one loop, and `lines` counts runs of that many.
    pub(super) fn new(
        sides: &'a [Access<'a, T>; 2],
        lines: Range<usize>,
        lanes: usize,
        depth: usize,
    ) -> Self {
        let pass = sides[0].pass;
        let strides = both(|side| {
            pass.loop_stride(&pass.loops[0], side) * sides[side].unit() * depth as isize
        });
        let mut tiles = Self {
            sides,
            lanes,
            depth,
            end: lines.end,
            lines: lines.start..lines.start,
            places: [None; 2],
            regular_until: 0,
            strides,
        };
        tiles.advance();
        tiles
    }

    #[inline]
    pub(super) fn advance(&mut self) {
        let start = self.lines.end;
        if start + self.lanes > self.regular_until {
            return self.locate(start);
        }
        self.lines = start..start + self.lanes;
        for (place, stride) in self.places.iter_mut().zip(self.strides) {
            place.iter_mut().for_each(|place| {
                place.first = place.first.wrapping_offset(stride * self.lanes as isize)
            });
        }
    }

    /// The memory to prefetch for this tile, whose lines have `points` points.
    #[inline]
    pub(super) fn span(&self, side: usize, points: usize) -> Span {
        self.places[side]
            .as_ref()
            .filter(|_| !self.lines.is_empty())
            .map_or(Span::default(), |lines| lines.span(points))
    }

    fn locate(&mut self, start: usize) {
        let (pass, lanes) = (self.sides[0].pass, self.lanes);
        let inner = pass.loops[0].size;
        let loop_end = start + inner - start % inner;
        self.regular_until = loop_end.min(self.end);
        self.lines =
            start..(start + lanes).min(if inner >= lanes { self.regular_until } else { self.end });
        let Some(last) = self.lines.len().checked_sub(1) else { return };
        for ((place, side), stride) in self.places.iter_mut().zip(self.sides).zip(self.strides) {
            let Some(base) = side.direct_pointer() else { continue };
            let first = side.offset(start * self.depth);
            let (mut offsets, mut until) = ([0; MAX_LANES], loop_end);
            for lane in 1..=last {
                offsets[lane] = offsets[lane - 1] + stride;
                if start + lane == until {
                    (offsets[lane], until) = (side.offset(until) - first, until + inner);
                }
            }
            let spare = offsets[last];
            offsets[last..].fill(spare);
            let part_stride = side.part_stride();
            let pitch = if part_stride == 1 { 2 } else { 1 };
            *place = Some(Lines {
                first: base.wrapping_offset(first),
                offsets,
                point_stride: side.point_stride(),
                part_stride,
                are_neighbours: (0..).zip(&offsets[..lanes]).all(|(lane, &at)| at == pitch * lane),
            });
        }
    }
}
