//! Prefetching the next tile while the processor is busy with the current one.

use super::transpose::SourceTile;
use crate::cpu::streaming::{CACHE_LINE, prefetch};

/// The cache lines of a tile that are still to be prefetched.
pub(super) struct Prefetcher {
    row: *const u8,
    pitch: isize,
    row_bytes: usize,
    rows: usize,
    offset: usize,
}

impl Prefetcher {
    pub(super) fn new(tile: SourceTile, element_bytes: usize) -> Self {
        let is_one_run = tile.pitch == tile.columns as isize;
        let (columns, rows) =
            if is_one_run { (tile.columns * tile.rows, 1) } else { (tile.columns, tile.rows) };
        let row_bytes = columns * element_bytes + tile.first.addr() % CACHE_LINE;
        let pitch = tile.pitch * element_bytes as isize;
        Self { row: tile.first, pitch, row_bytes, rows, offset: 0 }
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self, lines: usize) {
        for _ in 0..lines {
            if self.rows > 0 {
                prefetch(self.row.wrapping_add(self.offset));
                self.offset += CACHE_LINE;
                if self.offset >= self.row_bytes {
                    (self.row, self.rows, self.offset) =
                        (self.row.wrapping_offset(self.pitch), self.rows - 1, 0);
                }
            }
        }
    }
}
