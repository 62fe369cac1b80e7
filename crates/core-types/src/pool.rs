//! Keeps freed memory for the next allocation of its size.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::backend::{Backend, ImageShape, Memory};
use crate::process_local::ProcessLocal;
use crate::sync::lock;
use crate::{MemoryKind, Result};

const SMALLEST_BLOCK: usize = 256;
const COARSEST_STEP: usize = 2 << 20;
/// Bounds the search for a block that fits.
const MOST_CACHED_BLOCKS: usize = 1024;

/// How much memory a device's pool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Bytes that buffers or unfinished commands hold.
    pub used_bytes: usize,
    /// Bytes that are free and kept for reuse.
    pub cached_bytes: usize,
    /// How many blocks have ever been asked of the driver.
    pub driver_allocations: u64,
}

pub(crate) struct Block {
    pub(crate) memory: Box<dyn Memory>,
    pub(crate) kind: MemoryKind,
    pub(crate) size: usize,
    pub(crate) image: Option<ImageShape>,
}

pub(crate) struct Pool {
    cache: ProcessLocal<Mutex<Cache>>,
    cache_limit: usize,
    used_bytes: AtomicUsize,
    driver_allocations: AtomicU64,
}

#[derive(Default)]
struct Cache {
    /// Oldest first.
    blocks: VecDeque<Block>,
    bytes: usize,
}

impl Pool {
    pub(crate) fn new(cache_limit: usize) -> Self {
        Self {
            cache: ProcessLocal::new(),
            cache_limit,
            used_bytes: AtomicUsize::new(0),
            driver_allocations: AtomicU64::new(0),
        }
    }

    /// A block of at least `bytes`, which is within the backend's limit.
    pub(crate) fn take(
        &self,
        backend: &dyn Backend,
        bytes: usize,
        kind: MemoryKind,
        image: Option<ImageShape>,
    ) -> Result<Block> {
        let size = size_class(bytes).min(backend.limits().buffer_bytes);
        let block = match self.take_cached(size, kind, image) {
            Some(block) => block,
            None => {
                let memory = match image {
                    Some(shape) => backend.allocate_image(shape)?,
                    None => backend.allocate(size, kind)?,
                };
                self.driver_allocations.fetch_add(1, Ordering::Relaxed);
                Block { memory, kind, size, image }
            }
        };
        self.used_bytes.fetch_add(size, Ordering::Relaxed);
        Ok(block)
    }

    fn take_cached(
        &self,
        size: usize,
        kind: MemoryKind,
        image: Option<ImageShape>,
    ) -> Option<Block> {
        let mut cache = lock(self.cache.get());
        // The newest is the most likely to be in the processor's caches still.
        let at = cache
            .blocks
            .iter()
            .rposition(|block| (block.size, block.kind, block.image) == (size, kind, image))?;
        cache.bytes -= size;
        cache.blocks.remove(at)
    }

    /// Takes back a block that no command uses any more.
    pub(crate) fn give_back(&self, block: Block) {
        self.used_bytes.fetch_sub(block.size, Ordering::Relaxed);
        let mut cache = lock(self.cache.get());
        // The newest block stays whatever its size, so that a loop over one huge tensor is steady.
        while (cache.bytes + block.size > self.cache_limit
            || cache.blocks.len() >= MOST_CACHED_BLOCKS)
            && let Some(oldest) = cache.blocks.pop_front()
        {
            cache.bytes -= oldest.size;
        }
        cache.bytes += block.size;
        cache.blocks.push_back(block);
    }

    pub(crate) fn release_cached(&self) {
        *lock(self.cache.get()) = Cache::default();
    }

    pub(crate) fn stats(&self) -> MemoryStats {
        MemoryStats {
            used_bytes: self.used_bytes.load(Ordering::Relaxed),
            cached_bytes: lock(self.cache.get()).bytes,
            driver_allocations: self.driver_allocations.load(Ordering::Relaxed),
        }
    }
}

/// Rounds up by at most a quarter, so that similar sizes share blocks.
fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(SMALLEST_BLOCK);
    let step = (1 << (bytes.ilog2() - 2)).min(COARSEST_STEP);
    bytes.next_multiple_of(step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;

    #[test]
    fn size_classes_waste_at_most_a_quarter() {
        for bytes in (256..100_000).chain([(1 << 30) + 1]) {
            let waste = size_class(bytes) - bytes;
            assert!(waste <= (bytes / 4).min(COARSEST_STEP), "{bytes}");
        }
    }

    #[test]
    fn blocks_are_reused_and_the_oldest_go_first_over_the_limit() {
        let (pool, device) = (Pool::new(3000), Device::cpu());
        let take = |bytes| pool.take(device.backend(), bytes, MemoryKind::Device, None).unwrap();
        for bytes in [1000, 1024, 990, 512, 1024, 512] {
            pool.give_back(take(bytes));
        }
        assert_eq!(pool.stats().driver_allocations, 2);

        pool.give_back(take(2048));
        let expected = MemoryStats { used_bytes: 0, cached_bytes: 2560, driver_allocations: 3 };
        assert_eq!(pool.stats(), expected);
    }
}
