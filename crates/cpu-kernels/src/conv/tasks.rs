//! Dividing a matrix of results into blocks that suit the caches and the threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use core_types::internal::try_for_each;
use core_types::{Result, num_threads};

use crate::microkernel::TILE_ROWS;

/// The fewest multiply-adds of vectors for which it is worth waking a thread.
const THREAD_COST: usize = 1 << 13;
/// With more threads than this, several start in one stretch of the tasks.
const MAX_STRETCHES: usize = 32;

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
    /// Whether threads divide the weights between them, and each reads all the input. That suits
    /// weights which are larger than the input and the result, since those then move between cores.
    pub(super) divides_weights: bool,
    pub(super) tasks_per_thread: usize,
}

impl Work {
    /// Into how many parts the rows and the panels are divided, and among how many threads.
    fn divide(self, threads: usize) -> ([usize; 2], usize) {
        let threads = threads.min(self.rows.saturating_mul(self.row_cost) / THREAD_COST);
        let tiles = self.rows.div_ceil(TILE_ROWS);
        let mut blocks = tiles.div_ceil(self.max_rows.div_ceil(TILE_ROWS));
        if threads <= 1 {
            return ([blocks, 1], 1);
        }
        let wanted = threads * self.tasks_per_thread;
        if !self.divides_weights {
            blocks = blocks.max(wanted).min(tiles);
        }
        let parts = wanted.div_ceil(blocks).min(self.panels);
        // A few equal tasks keep all threads busy only if each thread gets as many.
        while blocks < tiles
            && blocks * parts < 8 * threads
            && !(blocks * parts).is_multiple_of(threads)
        {
            blocks += 1;
        }
        ([blocks, parts], threads)
    }

    /// Calls `body` with the rows and the panels of each task, on several threads.
    pub(super) fn share(
        self,
        body: impl Fn(Range<usize>, Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        let ([blocks, parts], threads) = self.divide(num_threads());
        in_stretches(blocks * parts, threads, |task| {
            let (block, panels) = match self.divides_weights {
                true => (task % blocks, task / blocks),
                false => (task / parts, task % parts),
            };
            let tiles = part(self.rows.div_ceil(TILE_ROWS), blocks, block);
            let rows = tiles.start * TILE_ROWS..self.rows.min(tiles.end * TILE_ROWS);
            body(rows, part(self.panels, parts, panels))
        })
    }
}

/// Calls `body` with each number below `count`. Each thread starts with a stretch of its own, and then
/// helps the others. So in one layer after another, a thread mostly has the same part of the image,
/// which is still in its cache.
fn in_stretches(
    count: usize,
    threads: usize,
    body: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    /// How many tasks of a stretch have been taken. Each count has a cache line to itself.
    #[repr(align(64))]
    struct Taken(AtomicUsize);
    if threads <= 1 {
        return try_for_each(0..count, body);
    }
    let (taken, stretches) =
        ([const { Taken(AtomicUsize::new(0)) }; MAX_STRETCHES], threads.min(MAX_STRETCHES));
    try_for_each(0..threads.min(count), |thread| {
        for stretch in (thread..thread + stretches).map(|number| number % stretches) {
            let tasks = part(count, stretches, stretch);
            while let Some(task) =
                tasks.clone().nth(taken[stretch].0.fetch_add(1, Ordering::Relaxed))
            {
                body(task)?;
            }
        }
        Ok(())
    })
}
