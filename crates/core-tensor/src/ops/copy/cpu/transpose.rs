//! Transposing one tile on the CPU, with SIMD.

use std::{array, slice};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u16x8, u16x16, u32x4, u32x16, u64x2, u64x8};

use super::prefetcher::Prefetcher;
use crate::cpu::streaming::CACHE_LINE;
use crate::cpu::with_vectors;
use crate::ops::copy::plan::{MIN_TILE_SIZE, Strategy};

/// A tile of the source: `rows` of `columns` contiguous elements. The rows start `pitch` elements
/// apart.
#[derive(Clone, Copy)]
pub(super) struct SourceTile {
    pub(super) first: *const u8,
    pub(super) pitch: isize,
    pub(super) columns: usize,
    pub(super) rows: usize,
}

/// Writes each column of the tile as a contiguous row of the scratch. It may prefetch the next tile
/// meanwhile.
///
/// # Safety
/// The tile is readable, and is as large as [`transposer`] requires. The scratch has room for it.
pub(super) type Transposer = unsafe fn(SourceTile, *mut u8, &mut Prefetcher);

/// Picks the routine for a copy of this many columns and rows, whose elements have `size` bytes. A
/// tile may be less than [`MIN_TILE_SIZE`] along an axis only if it spans that whole axis.
pub(super) fn transposer(
    strategy: Strategy,
    size: usize,
    [columns, rows]: [usize; 2],
) -> Option<Transposer> {
    // Without AVX-512 a square of wide vectors does not fit in the registers, and shuffles across
    // 128-bit lanes are slow.
    #[cfg(target_arch = "x86_64")]
    let is_wide = Level::new().as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    let is_wide = false;
    macro_rules! in_squares {
        ($vector:ident $lanes:literal) => {
            |source, to, prefetcher| {
                // SAFETY: the promise of whoever calls a `Transposer`.
                dispatch!(Level::new(), simd => unsafe { transpose::<_, $vector<_>, $lanes>(simd, source, to.cast(), prefetcher) })
            }
        };
    }
    macro_rules! for_words {
        ($($size:literal $word:ty, $wide:ident $wide_lanes:literal, $narrow:ident $lanes:literal;)*) => {
            match (size, strategy, columns, rows) {
                $(
                    ($size, Strategy::Shuffle(_), 2, _) => deinterleave::<$word, 2>,
                    ($size, Strategy::Shuffle(_), 3, _) => deinterleave::<$word, 3>,
                    ($size, Strategy::Shuffle(_), 4, _) => deinterleave::<$word, 4>,
                    ($size, Strategy::Shuffle(_), _, 2) => interleave::<$word, 2>,
                    ($size, Strategy::Shuffle(_), _, 3) => interleave::<$word, 3>,
                    ($size, Strategy::Shuffle(_), _, 4) => interleave::<$word, 4>,
                    ($size, _, MIN_TILE_SIZE.., MIN_TILE_SIZE..) if is_wide => in_squares!($wide $wide_lanes),
                    ($size, _, $lanes.., $lanes..) => in_squares!($narrow $lanes),
                    ($size, ..) => one_by_one::<$word>,
                )*
                _ => return None,
            }
        };
    }
    Some(for_words!(
        1 u8, u8x16 16, u8x16 16;
        2 u16, u16x16 16, u16x8 8;
        4 u32, u32x16 16, u32x4 4;
        8 u64, u64x8 8, u64x2 2;
    ))
}

/// Transposes the tile in squares of `LANES`. Those at the edges overlap their neighbours, so that
/// none is partial.
#[inline(always)]
unsafe fn transpose<S: Simd, V: SimdBase<S>, const LANES: usize>(
    simd: S,
    source: SourceTile,
    to: *mut V::Element,
    prefetcher: &mut Prefetcher,
) {
    let SourceTile { first, pitch, columns, rows } = source;
    let starts = |size: usize| (0..size).step_by(LANES).map(move |start| start.min(size - LANES));
    for row in starts(rows) {
        for column in starts(columns) {
            prefetcher.fetch((LANES * LANES * size_of::<V::Element>()).div_ceil(CACHE_LINE));
            // SAFETY: the square lies in the tile.
            let mut square: [V; LANES] = array::from_fn(
                #[inline(always)]
                |line| unsafe {
                    let from = first
                        .cast::<V::Element>()
                        .offset((row + line) as isize * pitch)
                        .add(column);
                    V::from_slice(simd, slice::from_raw_parts(from, LANES))
                },
            );
            for _ in 0..LANES.ilog2() {
                let before = square;
                for pair in 0..LANES / 2 {
                    (square[2 * pair], square[2 * pair + 1]) =
                        before[pair].interleave(before[pair + LANES / 2]);
                }
            }
            for (line, vector) in square.iter().enumerate() {
                // SAFETY: its transpose lies in the scratch.
                vector.store_slice(unsafe {
                    slice::from_raw_parts_mut(to.add((column + line) * rows + row), LANES)
                });
            }
        }
    }
}

/// Deinterleaves pixels of `CHANNELS` into planes. The compiler turns the loop into shuffles.
unsafe fn deinterleave<Word: Copy, const CHANNELS: usize>(
    SourceTile { first, rows, .. }: SourceTile,
    to: *mut u8,
    _: &mut Prefetcher,
) {
    let (from, to) = (first.cast::<[Word; CHANNELS]>(), to.cast::<Word>());
    with_vectors(
        #[inline(always)]
        move || {
            for pixel in 0..rows {
                for channel in 0..CHANNELS {
                    // SAFETY: the pixels have no gaps, and the scratch holds a plane for each channel.
                    unsafe { *to.add(channel * rows + pixel) = (*from.add(pixel))[channel] }
                }
            }
        },
    );
}

unsafe fn interleave<Word: Copy, const CHANNELS: usize>(
    SourceTile { first, pitch, columns, .. }: SourceTile,
    to: *mut u8,
    _: &mut Prefetcher,
) {
    let (from, to) = (first.cast::<Word>(), to.cast::<[Word; CHANNELS]>());
    with_vectors(
        #[inline(always)]
        move || {
            for pixel in 0..columns {
                for channel in 0..CHANNELS {
                    // SAFETY: each row of the tile is a channel, and the scratch holds all the pixels.
                    unsafe {
                        (*to.add(pixel))[channel] =
                            *from.offset(channel as isize * pitch).add(pixel)
                    }
                }
            }
        },
    );
}

/// The scalar fallback, whose inner loop runs along the longer axis.
unsafe fn one_by_one<Word: Copy>(
    SourceTile { first, pitch, columns, rows }: SourceTile,
    to: *mut u8,
    _: &mut Prefetcher,
) {
    let (from, to) = (first.cast::<Word>(), to.cast::<Word>());
    // SAFETY: the element is in the tile.
    let copy = |row: usize, column: usize| unsafe {
        *to.add(column * rows + row) = *from.offset(row as isize * pitch).add(column)
    };
    if rows > columns {
        (0..columns).for_each(|column| (0..rows).for_each(|row| copy(row, column)));
    } else {
        (0..rows).for_each(|row| (0..columns).for_each(|column| copy(row, column)));
    }
}
