//! The memory pool, which keeps freed memory for the next allocation of its size.
//!
//! Device memory is reused in stream order: a block returns to the pool as soon as its last buffer
//! is dropped, and its next owner's commands wait for those that still use it. So a loop needs no
//! more blocks, however far the host runs ahead of the device.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use crate::hal::backend::{Backend, ImageShape};
use crate::host::process_id::process_id;
use crate::host::process_local::ProcessLocal;
use crate::host::sync::lock;
use crate::schedule::block::Block;
use crate::schedule::pool_cache::{IsFree, Key, PoolCache};
use crate::{MemoryKind, Result};

const SMALLEST_BLOCK: usize = 256;
const COARSEST_STEP: usize = 2 << 20;

/// How much memory a device's pool holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Bytes that buffers hold.
    pub used_bytes: usize,
    /// Bytes that are free and kept for reuse.
    pub cached_bytes: usize,
    /// How many blocks have ever been allocated from the driver.
    pub driver_allocations: u64,
}

/// What is to be allocated. `bytes` is within the backend's limit.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) bytes: usize,
    pub(crate) kind: MemoryKind,
    pub(crate) image: Option<ImageShape>,
}

impl Request {
    fn key(self, backend: &dyn Backend) -> Key {
        (size_class(self.bytes).min(backend.limits().buffer_bytes), self.kind, self.image)
    }
}

pub(crate) struct Pool {
    cache: ProcessLocal<Mutex<PoolCache>>,
    cache_limit: usize,
    /// The only process that may free blocks, if freeing them calls a driver.
    driver_process: Option<u32>,
    used_bytes: AtomicUsize,
    driver_allocations: AtomicU64,
}

impl Pool {
    pub(crate) fn new(cache_limit: usize, driver_process: Option<u32>) -> Self {
        Self {
            cache: ProcessLocal::new(),
            cache_limit,
            driver_process,
            used_bytes: AtomicUsize::new(0),
            driver_allocations: AtomicU64::new(0),
        }
    }

    /// Whether the cache has a block for `request` that can be used without waiting.
    pub(crate) fn has_free(
        &self,
        backend: &dyn Backend,
        request: Request,
        is_free: IsFree<'_>,
    ) -> bool {
        lock(self.cache.get()).find_free(request.key(backend), is_free).is_some()
    }

    pub(crate) fn take(
        &self,
        backend: &dyn Backend,
        request: Request,
        is_free: IsFree<'_>,
    ) -> Result<Block> {
        let (key @ (size, kind, image), cache) = (request.key(backend), self.cache.get());
        let cached = lock(cache).take(key, is_free);
        let block = match cached {
            Some(block) => block,
            None => {
                let memory = match image {
                    Some(shape) => backend.allocate_image(shape)?,
                    None => backend.allocate(size, kind)?,
                };
                self.driver_allocations.fetch_add(1, Ordering::Relaxed);
                Block::new(memory, kind, size, image)
            }
        };
        let used_bytes = self.used_bytes.fetch_add(size, Ordering::Relaxed) + size;
        let stale = lock(cache).note_use(used_bytes);
        // Freeing can block in the driver, so it is never done under the lock.
        drop(stale);
        Ok(block)
    }

    /// Takes back a block, which the commands in its `earlier_uses` may still be using.
    pub(crate) fn give_back(&self, block: Block) {
        self.used_bytes.fetch_sub(block.size(), Ordering::Relaxed);
        if self.driver_process.is_some_and(|owner| owner != process_id()) {
            // A call into the driver can hang in a forked child.
            return mem::forget(block);
        }
        let surplus = lock(self.cache.get()).insert(block, self.cache_limit);
        drop(surplus);
    }

    pub(crate) fn release_cached(&self) {
        let released = mem::take(&mut *lock(self.cache.get()));
        drop(released);
    }

    pub(crate) fn stats(&self) -> MemoryStats {
        MemoryStats {
            used_bytes: self.used_bytes.load(Ordering::Relaxed),
            cached_bytes: lock(self.cache.get()).bytes(),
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
    use crate::schedule::fake_backend::FakeBackend;

    #[test]
    fn size_classes_waste_at_most_a_quarter() {
        for bytes in (256..100_000).chain([(1 << 30) + 1]) {
            let waste = size_class(bytes) - bytes;
            assert!(waste <= (bytes / 4).min(COARSEST_STEP), "{bytes}");
        }
    }

    #[test]
    fn blocks_are_reused_and_the_oldest_go_first_over_the_limit() {
        let pool = Pool::new(3000, None);
        let take = |bytes| {
            let request = Request { bytes, kind: MemoryKind::Device, image: None };
            pool.take(&FakeBackend, request, &|_| true).unwrap()
        };
        for bytes in [1000, 1024, 990, 512, 1024, 512] {
            pool.give_back(take(bytes));
        }
        assert_eq!(pool.stats().driver_allocations, 2);

        pool.give_back(take(2048));
        let expected = MemoryStats { used_bytes: 0, cached_bytes: 2560, driver_allocations: 3 };
        assert_eq!(pool.stats(), expected);
    }
}
