//! Transposes and shuffles on the CPU.
//!
//! Each tile is transposed into scratch that stays in the cache, and is then written out in
//! contiguous runs. A large result is written with non-temporal stores, while the next tile is
//! prefetched.

use std::slice;

use core_types::internal::{Bytes, with_scratch};
use core_types::{DType, Result};

use super::prefetcher::Prefetcher;
use super::transpose::{SourceTile, Transposer, transposer};
use crate::cpu::convert::{Converter, converter};
use crate::cpu::streaming::{CACHE_LINE, STREAMED_BYTES, fence, stream};
use crate::cpu::try_in_parallel;
use crate::ops::copy::plan::{MIN_TILE_SIZE, Strategy};
use crate::walk::{Axis, Walk};

/// How many elements are converted to the destination's dtype at a time.
const CONVERTED_RUN: usize = 512;
/// The current tile and the prefetched one fit the L1 cache together.
const TILE_BYTES: usize = 16 << 10;
/// The shortest contiguous run that a tile reads or writes. If the destination's rows do not start
/// on cache lines, each run has partial lines at its ends, so longer runs are used.
const RUN_BYTES: usize = 256;
const UNALIGNED_RUN_BYTES: usize = 1024;

pub(super) struct Tiles {
    /// The source's contiguous axis, and the destination's.
    axes: [Axis<2>; 2],
    /// The size of a tile along each of those axes. The last tile also takes any remainder.
    size: [usize; 2],
    outer: Walk<2>,
    transpose: Transposer,
    convert: Option<Converter>,
    /// The size of an element of the destination, and of the source.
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
                .max(MIN_TILE_SIZE.max(RUN_BYTES / from.size()))
                .min(axes[0].size),
            rows,
        ];
        Some(Self {
            axes,
            size,
            outer: Walk::new(others.map(|(_, axis)| *axis), walk.start),
            transpose: transposer(strategy, from.size(), axes.map(|axis| axis.size))?,
            convert: (from != to).then(|| converter(from, to)),
            element_bytes: [to.size(), from.size()],
        })
    }

    /// The start and the length of tile number `place` of `count` along an axis, where the first
    /// tile is longer by `lead`.
    fn span(&self, axis: usize, place: usize, count: usize, lead: usize) -> (usize, usize) {
        let edge = |place: usize| match place {
            0 => 0,
            _ if place == count => self.axes[axis].size,
            _ => place * self.size[axis] + lead,
        };
        (edge(place), edge(place + 1) - edge(place))
    }

    /// # Safety
    /// Both contain every position of the walk, are disjoint, and are not used elsewhere meanwhile.
    pub(super) unsafe fn copy(&self, source: Bytes, destination: Bytes) -> Result<()> {
        let ([written, read], [to_bytes, from_bytes]) =
            ([self.axes[1], self.axes[0]], self.element_bytes);
        // The first tile is lengthened so that the others start on cache lines, and no line is
        // shared by two tiles.
        let first = destination.start().wrapping_add(self.outer.start[0] as usize * to_bytes);
        let leads = [0, first.align_offset(CACHE_LINE) / to_bytes];
        let counts = [0, 1].map(|axis| {
            (self.axes[axis].size.saturating_sub(leads[axis] + MIN_TILE_SIZE) / self.size[axis]) + 1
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
                SourceTile { first, pitch: written.strides[1], columns, rows },
                destination.start().wrapping_add(to as usize * to_bytes),
            )
        };
        let is_streamed =
            self.outer.count() * read.size * written.size * to_bytes >= STREAMED_BYTES;
        let largest = [0, 1]
            .map(|axis| (self.size[axis] + leads[axis] + MIN_TILE_SIZE).min(self.axes[axis].size));
        let tile_bytes = (largest[0] * largest[1] * from_bytes).next_multiple_of(CACHE_LINE);

        try_in_parallel(total, self.size[0] * self.size[1], |numbers| {
            with_scratch(tile_bytes + CONVERTED_RUN * to_bytes, |scratch| {
                let (transposed, converted) = scratch.split_at_mut(tile_bytes);
                for number in numbers {
                    let ((from, to), (next, _)) = (tile(number), tile((number + 1).min(total - 1)));
                    let mut prefetcher = Prefetcher::new(next, from_bytes);
                    // SAFETY: the tile is within the walk, and the scratch holds the largest.
                    unsafe { (self.transpose)(from, transposed.as_mut_ptr(), &mut prefetcher) };
                    let is_one_run = read.strides[0] == from.rows as isize;
                    let length = if is_one_run { from.columns * from.rows } else { from.rows };
                    let runs = transposed[..from.columns * from.rows * from_bytes]
                        .chunks_exact(length * from_bytes);
                    for (column, run) in runs.enumerate() {
                        // SAFETY: no other tile writes this run.
                        let to = unsafe {
                            slice::from_raw_parts_mut(
                                to.offset(column as isize * read.strides[0] * to_bytes as isize),
                                length * to_bytes,
                            )
                        };
                        match self.convert {
                            None if is_streamed => stream(run, to, || prefetcher.fetch(1)),
                            None => to.copy_from_slice(run),
                            Some(convert) if is_streamed => {
                                self.stream_converted(convert, run, converted, to, &mut prefetcher)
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
        prefetcher: &mut Prefetcher,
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
            stream(&scratch[..len], target, || prefetcher.fetch(lines_read));
        }
    }
}
