//! Transposes and shuffles on the CPU.
//!
//! A tile is rearranged into scratch that stays in the cache, and then leaves in whole runs. A large
//! result is written past the caches, while the next tile is being fetched.

use std::slice;

use core_types::internal::{Bytes, with_scratch};
use core_types::{DType, Result};

use super::ahead::Ahead;
use super::arrange::{Arranger, Source, arranger};
use crate::cpu::convert::{Converter, converter};
use crate::cpu::streaming::{CACHE_LINE, STREAMED_BYTES, fence, stream};
use crate::cpu::try_in_parallel;
use crate::ops::copy::plan::{SHORTEST_SIDE, Strategy};
use crate::walk::{Axis, Walk};

/// What is converted at a time, in elements.
const CONVERTED_RUN: usize = 512;
/// A tile and the next, which is being fetched, fit the first cache together.
const TILE_BYTES: usize = 16 << 10;
/// The least that a tile reads of a row, and writes of one. Where the destination's rows do not
/// start on cache lines, each run has partial lines at its ends, so it is longer.
const RUN_BYTES: usize = 256;
const UNALIGNED_RUN_BYTES: usize = 1024;

pub(super) struct Tiles {
    /// The axis of the source's neighbours, and that of the destination's.
    axes: [Axis<2>; 2],
    /// Along each; the last tile takes any remainder too.
    size: [usize; 2],
    outer: Walk<2>,
    arrange: Arranger,
    convert: Option<Converter>,
    /// Of an element of the destination, and of the source.
    element_bytes: [usize; 2],
}

impl Tiles {
    /// `None` unless the copy is one that tiles suit.
    pub(super) fn new(walk: &Walk<2>, strategy: Strategy, from: DType, to: DType) -> Option<Self> {
        let (Strategy::Transpose(across) | Strategy::Shuffle(across)) = strategy else {
            return None;
        };
        let axes = [walk.axes[across], walk.axes[0]];
        let others = walk.axes.iter().enumerate().filter(|&(at, _)| at != 0 && at != across);
        let elements = TILE_BYTES / from.size();
        let pitches = walk.axes[1..].iter().map(|axis| axis.strides[0] as usize * to.size());
        let is_aligned = pitches.clone().all(|pitch| pitch.is_multiple_of(CACHE_LINE));
        let run = if is_aligned { RUN_BYTES } else { UNALIGNED_RUN_BYTES };
        let rows = (run / to.size().min(from.size()))
            .max(elements / axes[0].size.next_power_of_two())
            .min(axes[1].size);
        let size = [
            (elements / rows.next_power_of_two())
                .max(SHORTEST_SIDE.max(RUN_BYTES / from.size()))
                .min(axes[0].size),
            rows,
        ];
        Some(Self {
            axes,
            size,
            outer: Walk::new(others.map(|(_, axis)| *axis), walk.start),
            arrange: arranger(strategy, from.size(), axes.map(|axis| axis.size))?,
            convert: (from != to).then(|| converter(from, to)),
            element_bytes: [to.size(), from.size()],
        })
    }

    /// Where tile `place` of `count` starts and ends along an axis, after the first has been
    /// lengthened by `lead`.
    fn span(&self, axis: usize, place: usize, count: usize, lead: usize) -> (usize, usize) {
        let edge = |place: usize| match place {
            0 => 0,
            _ if place == count => self.axes[axis].size,
            _ => place * self.size[axis] + lead,
        };
        (edge(place), edge(place + 1) - edge(place))
    }

    /// # Safety
    /// The bytes hold the walk's positions, are apart, and are this call's alone.
    pub(super) unsafe fn copy(&self, source: Bytes, destination: Bytes) -> Result<()> {
        let ([written, read], [to_bytes, from_bytes]) =
            ([self.axes[1], self.axes[0]], self.element_bytes);
        // Runs start on cache lines where they can, so that no line is written in two visits.
        let first = destination.start().wrapping_add(self.outer.start[0] as usize * to_bytes);
        let leads = [0, first.align_offset(CACHE_LINE) / to_bytes];
        let counts = [0, 1].map(|axis| {
            (self.axes[axis].size.saturating_sub(leads[axis] + SHORTEST_SIDE) / self.size[axis]) + 1
        });
        let (each, total) = (counts[0] * counts[1], counts[0] * counts[1] * self.outer.count());
        let tile = |number: usize| {
            let place = [number % counts[0], number % each / counts[0]];
            let [(column, columns), (row, rows)] =
                [0, 1].map(|axis| self.span(axis, place[axis], counts[axis], leads[axis]));
            let [to, from] =
                written.advance(read.advance(self.outer.position(number / each), column), row);
            let first = source.start().wrapping_add(from as usize * from_bytes).cast_const();
            (
                Source { first, pitch: written.strides[1], columns, rows },
                destination.start().wrapping_add(to as usize * to_bytes),
            )
        };
        let is_streamed =
            self.outer.count() * read.size * written.size * to_bytes >= STREAMED_BYTES;
        let largest = [0, 1]
            .map(|axis| (self.size[axis] + leads[axis] + SHORTEST_SIDE).min(self.axes[axis].size));
        let tile_bytes = (largest[0] * largest[1] * from_bytes).next_multiple_of(CACHE_LINE);

        try_in_parallel(total, self.size[0] * self.size[1], |numbers| {
            with_scratch(tile_bytes + CONVERTED_RUN * to_bytes, |scratch| {
                let (arranged, converted) = scratch.split_at_mut(tile_bytes);
                for number in numbers {
                    let ((from, to), (next, _)) = (tile(number), tile((number + 1).min(total - 1)));
                    let mut ahead = Ahead::new(next, from_bytes);
                    // SAFETY: the tile is within the walk, and the scratch holds the largest.
                    unsafe { (self.arrange)(from, arranged.as_mut_ptr(), &mut ahead) };
                    let is_one_run = read.strides[0] == from.rows as isize;
                    let length = if is_one_run { from.columns * from.rows } else { from.rows };
                    let runs = arranged[..from.columns * from.rows * from_bytes]
                        .chunks_exact(length * from_bytes);
                    for (column, run) in runs.enumerate() {
                        // SAFETY: the run is this tile's alone.
                        let to = unsafe {
                            slice::from_raw_parts_mut(
                                to.offset(column as isize * read.strides[0] * to_bytes as isize),
                                length * to_bytes,
                            )
                        };
                        match self.convert {
                            None if is_streamed => stream(run, to, || ahead.fetch(1)),
                            None => to.copy_from_slice(run),
                            Some(convert) if is_streamed => {
                                self.stream_converted(convert, run, converted, to, &mut ahead)
                            }
                            Some(convert) => convert(run, to),
                        }
                    }
                }
                fence();
            })
        })
    }

    fn stream_converted(
        &self,
        convert: Converter,
        mut from: &[u8],
        scratch: &mut [u8],
        mut to: &mut [u8],
        ahead: &mut Ahead,
    ) {
        let [to_bytes, from_bytes] = self.element_bytes;
        let lines_read = from_bytes.div_ceil(to_bytes);
        while !to.is_empty() {
            // Each piece ends on a cache line.
            let len = (scratch.len() - to.as_ptr().addr() % CACHE_LINE).min(to.len());
            let (piece, target) =
                (from.split_off(..len / to_bytes * from_bytes), to.split_off_mut(..len));
            let (piece, target) = piece.zip(target).expect("both have as many elements");
            convert(piece, &mut scratch[..len]);
            stream(&scratch[..len], target, || ahead.fetch(lines_read));
        }
    }
}
