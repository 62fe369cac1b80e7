//! The pool's eviction policy: which freed blocks it keeps.
//!
//! The cache keeps about as many bytes as were recently in use at once. A loop that goes through
//! many sizes needs more than that, which shows when it asks again for a size that was just
//! evicted. The cache then grows by that size, so from its third round such a loop allocates
//! nothing.

use std::collections::VecDeque;

use crate::MemoryKind;
use crate::hal::backend::ImageShape;
use crate::schedule::block::Block;
use crate::schedule::hazards::Point;

/// The cache may always hold this much, however little was in use, because so little is not worth
/// freeing.
const ALWAYS_KEPT_BYTES: usize = 16 << 20;
/// Bounds the search for a block that fits, and for a size that was evicted.
const MAX_BLOCKS: usize = 1024;
/// Time is counted in requests. "Recently" is the current period of this many, and the one before.
const PERIOD: u64 = 8192;

/// Taking a block that another stream still uses makes one stream wait for the other. The cache
/// does that, instead of allocating, only once it has at least this many busy blocks of the size,
/// and they total at least `MAX_BUSY_BYTES`.
const MIN_BUSY_BLOCKS: usize = 2;
const MAX_BUSY_BYTES: usize = 256 << 20;

/// Whether a block's next owner can be ordered after this command without waiting for another
/// stream.
pub(crate) type IsFree<'a> = &'a dyn Fn(Point) -> bool;

/// Blocks with the same key are interchangeable.
pub(crate) type Key = (usize, MemoryKind, Option<ImageShape>);

fn key(block: &Block) -> Key {
    (block.size(), block.kind, block.image)
}

#[derive(Default)]
pub(crate) struct PoolCache {
    /// The free blocks, each with the time at which it was freed, oldest first.
    blocks: VecDeque<(Block, u64)>,
    bytes: usize,
    /// What was evicted for lack of room and when, oldest first.
    evicted: VecDeque<(Key, u64)>,
    /// How many blocks have been asked for.
    time: u64,
    /// The number of the current period.
    period: u64,
    /// The most bytes that were in use at once in the previous period, and in the current one.
    peaks: [usize; 2],
    /// The bytes beyond the peak that a loop has been seen to need.
    allowance: usize,
}

impl PoolCache {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The position of the newest matching block that needs no wait. The newest is the most likely
    /// to be in the processor's caches still.
    pub(crate) fn find_free(&self, wanted: Key, is_free: IsFree<'_>) -> Option<usize> {
        self.blocks.iter().rposition(|(block, _)| {
            key(block) == wanted && block.earlier_uses.points().iter().all(|&point| is_free(point))
        })
    }

    /// The oldest of the blocks that other streams are using, if there are so many of them that
    /// allocating another would waste memory.
    fn find_busy(&self, wanted: Key) -> Option<usize> {
        let fits = |(block, _): &(Block, u64)| key(block) == wanted;
        let count = self.blocks.iter().filter(|kept| fits(kept)).count();
        let is_enough = count >= MIN_BUSY_BLOCKS && count * wanted.0 >= MAX_BUSY_BYTES;
        self.blocks.iter().position(fits).filter(|_| is_enough)
    }

    /// A block with this key, if one is kept.
    pub(crate) fn take(&mut self, wanted: Key, is_free: IsFree<'_>) -> Option<Block> {
        self.time += 1;
        if let Some(at) = self.find_free(wanted, is_free).or_else(|| self.find_busy(wanted)) {
            self.bytes -= wanted.0;
            return self.blocks.remove(at).map(|(block, _)| block);
        }
        if let Some(at) = self.evicted.iter().rposition(|(key, _)| *key == wanted) {
            self.evicted.remove(at);
            self.allowance = self.allowance.saturating_add(wanted.0);
        }
        None
    }

    /// Notes that `used_bytes` are in use after a request. Returns the blocks that have lain unused
    /// for a whole period.
    pub(crate) fn note_use(&mut self, used_bytes: usize) -> Vec<Block> {
        self.peaks[1] = self.peaks[1].max(used_bytes);
        if self.time < (self.period + 1) * PERIOD {
            return Vec::new();
        }
        let (start, mut stale) = (self.period * PERIOD, Vec::new());
        while let Some((block, _)) = self.blocks.pop_front_if(|(_, freed)| *freed <= start) {
            self.bytes -= block.size();
            stale.push(block);
        }
        self.evicted.retain(|&(_, time)| time > start);
        self.allowance = self.allowance.min(self.bytes + used_bytes);
        (self.period, self.peaks) = (self.period + 1, [self.peaks[1], used_bytes]);
        stale
    }

    /// Caches `block`, and returns the blocks that were evicted to make room for it. No more than
    /// `max_bytes` are kept, but the newest block stays whatever its size, so that a loop over one
    /// huge tensor allocates nothing.
    pub(crate) fn insert(&mut self, block: Block, max_bytes: usize) -> Vec<Block> {
        let peak = self.peaks[0].max(self.peaks[1]).max(ALWAYS_KEPT_BYTES);
        let (limit, mut surplus) = (peak.saturating_add(self.allowance).min(max_bytes), Vec::new());
        while (self.bytes + block.size() > limit || self.blocks.len() >= MAX_BLOCKS)
            && let Some((oldest, _)) = self.blocks.pop_front()
        {
            if self.evicted.len() >= MAX_BLOCKS {
                self.evicted.pop_front();
            }
            self.evicted.push_back((key(&oldest), self.time));
            self.bytes -= oldest.size();
            surplus.push(oldest);
        }
        self.bytes += block.size();
        self.blocks.push_back((block, self.time));
        surplus
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::fake_backend::FakeBackend;
    use crate::schedule::pool::{Pool, Request};

    const MIB: usize = 1 << 20;

    /// Uses a block of each size in turn.
    fn use_each(pool: &Pool, sizes: impl IntoIterator<Item = usize>) {
        for bytes in sizes {
            let request = Request { bytes, kind: MemoryKind::Device, image: None };
            pool.give_back(pool.take(&FakeBackend, request, &|_| true).unwrap());
        }
    }

    #[test]
    fn sizes_that_never_return_take_no_more_than_was_in_use_at_once() {
        let pool = Pool::new(usize::MAX, None);
        for bytes in (10..=60).step_by(2).map(|size| size * MIB) {
            use_each(&pool, [bytes; 3]);
            assert!(pool.stats().cached_bytes <= bytes.max(ALWAYS_KEPT_BYTES));
        }
    }

    #[test]
    fn a_loop_over_many_sizes_allocates_nothing_from_its_third_round() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 1..20 {
            let sizes = Vec::from_iter((0..count).map(|_| random.usize(1..40 * MIB)));
            let pool = Pool::new(usize::MAX, None);
            use_each(&pool, sizes.repeat(2));
            let allocations = pool.stats().driver_allocations;
            use_each(&pool, sizes.iter().copied().cycle().take(3 * PERIOD as usize));
            assert_eq!(pool.stats().driver_allocations, allocations, "{sizes:?}");
        }
    }

    #[test]
    fn what_a_finished_loop_needed_is_given_back() {
        let pool = Pool::new(usize::MAX, None);
        use_each(&pool, [20 * MIB, 30 * MIB, 40 * MIB].repeat(3));
        assert_eq!(pool.stats().cached_bytes, 90 * MIB);
        use_each(&pool, [1024].repeat(2 * PERIOD as usize));
        assert_eq!(pool.stats().cached_bytes, 1024);
    }
}
