//! Fetching the next block of a map's operands while the current one is computed.

use std::ptr::NonNull;

use core_graph::Map;

use crate::cpu::streaming::{CACHE_LINE, prefetch};

/// Runs of memory that are still to be fetched, each as its next line and its end.
#[derive(Default)]
pub(super) struct Prefetcher {
    runs: [(*const u8, *const u8); Map::MAX_TENSORS + 1],
    count: usize,
}

impl Prefetcher {
    /// For the bytes that follow each of `blocks`, and are as many.
    #[inline]
    pub(super) fn after(blocks: impl Iterator<Item = NonNull<[u8]>>) -> Self {
        let mut prefetcher = Self::default();
        for block in blocks {
            let end = block.as_ptr().cast::<u8>().cast_const().wrapping_add(block.len());
            prefetcher.runs[prefetcher.count] = (end, end.wrapping_add(block.len()));
            prefetcher.count += 1;
        }
        prefetcher
    }

    /// Starts to fetch up to this many more cache lines of each run.
    #[inline(always)]
    pub(super) fn fetch(&mut self, lines: usize) {
        for (next, end) in &mut self.runs[..self.count] {
            for _ in 0..lines {
                if *next < *end {
                    prefetch(*next);
                    *next = next.wrapping_add(CACHE_LINE);
                }
            }
        }
    }
}
