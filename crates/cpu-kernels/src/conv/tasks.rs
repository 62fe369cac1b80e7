//! Dividing a matrix of results into blocks that suit the caches and the threads.

use std::ops::Range;

use core_types::internal::try_for_each;
use core_types::{Result, num_threads};

use crate::microkernel::TILE_ROWS;

/// The fewest multiply-adds of vectors for which it is worth waking a thread.
const THREAD_COST: usize = 1 << 13;

/// One of `parts` ranges of nearly equal length that make up `0..count`.
#[inline(always)]
pub(super) fn part(count: usize, parts: usize, number: usize) -> Range<usize> {
    let start = |number: usize| number * (count / parts) + number.min(count % parts);
    start(number)..start(number + 1)
}

/// A result of rows by panels.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) rows: usize,
    /// The most rows that one task should have.
    pub(super) max_rows: usize,
    pub(super) panels: usize,
    /// The multiply-adds of vectors in one row.
    pub(super) row_cost: usize,
    /// Whether the weights are larger than the input. Threads then divide the weights between
    /// them, and each reads all the input.
    pub(super) divides_weights: bool,
    pub(super) tasks_per_thread: usize,
}

impl Work {
    /// Into how many parts the rows and the panels are divided.
    fn divide(self, threads: usize) -> [usize; 2] {
        let threads = threads.min(self.rows.saturating_mul(self.row_cost) / THREAD_COST);
        let tiles = self.rows.div_ceil(TILE_ROWS);
        let mut blocks = tiles.div_ceil(self.max_rows.div_ceil(TILE_ROWS));
        if threads <= 1 {
            return [blocks, 1];
        }
        let wanted = threads * self.tasks_per_thread;
        if !self.divides_weights {
            blocks = blocks.max(wanted).min(tiles);
        }
        let parts = wanted.div_ceil(blocks).min(self.panels);
        // A few equal tasks keep all threads busy only if each thread gets as many.
        while blocks < tiles && blocks * parts < 8 * threads && blocks * parts % threads != 0 {
            blocks += 1;
        }
        [blocks, parts]
    }

    /// Calls `body` with the rows and the panels of each task, on several threads.
    pub(super) fn share(
        self,
        body: impl Fn(Range<usize>, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let [blocks, parts] = self.divide(num_threads());
        try_for_each(0..blocks * parts, |task| {
            let tiles = part(self.rows.div_ceil(TILE_ROWS), blocks, task / parts);
            let rows = tiles.start * TILE_ROWS..self.rows.min(tiles.end * TILE_ROWS);
            body(rows, part(self.panels, parts, task % parts))
        })
    }
}
