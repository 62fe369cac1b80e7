//! Detecting that the host is short of memory, early enough to return an error.
//!
//! Rust aborts the process when an ordinary allocation fails. So each large allocation must leave
//! headroom for the small ones that follow it. Before a library that allocates for itself is
//! called, a trial allocation of the same size checks that it will succeed.

use std::hint::black_box;

use memmap2::MmapOptions;
use once_cell::race::OnceBox;

use crate::{Error, Result};

/// The headroom that a large allocation must leave for handles, plans and error messages.
pub(crate) const HEADROOM_BYTES: usize = 2 << 20;

/// The CPU device belongs to a higher layer, so it registers the function that empties its memory
/// pool. This cell takes no lock, so a fork can never leave it locked.
static RELEASE_CACHED_MEMORY: OnceBox<fn()> = OnceBox::new();

/// Registers the function that frees cached memory before a failed allocation is tried again.
/// Only the first call has an effect.
pub(crate) fn set_handler(release_cached_memory: fn()) {
    RELEASE_CACHED_MEMORY.get_or_init(|| Box::new(release_cached_memory));
}

/// Whether the system would give the process `bytes` more. No page of them is touched.
pub fn can_map(bytes: usize) -> bool {
    MmapOptions::new().len(bytes).map_anon().is_ok()
}

/// Tries an allocation of `bytes`. If it fails, frees the memory pool's cache and tries once more.
pub(super) fn allocate_or_refuse<T>(bytes: usize, attempt: impl Fn() -> Option<T>) -> Result<T> {
    let after_release = || {
        RELEASE_CACHED_MEMORY.get().inspect(|release| release());
        attempt()
    };
    attempt()
        .or_else(after_release)
        .ok_or_else(|| Error::OutOfMemory { device: "cpu".into(), bytes })
}

/// Checks that the heap has `bytes` for a library that is about to allocate them.
///
/// # Errors
/// If the system refuses them.
pub fn check_host_memory(bytes: usize) -> Result<()> {
    allocate_or_refuse(bytes, || {
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(bytes).ok()?;
        // Otherwise the optimiser removes the allocation, and assumes that it succeeded.
        black_box(room);
        Some(())
    })
}
