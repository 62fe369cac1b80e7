//! Finding out that the host is short of memory while that can still be reported.
//!
//! Rust ends the process when an ordinary allocation fails. So each large allocation must leave room
//! for the small ones that follow it, and a library that allocates for itself is called only after
//! as much has been asked for on its behalf.

use std::hint::black_box;

use memmap2::MmapOptions;
use once_cell::race::OnceBox;

use crate::{Error, Result};

/// What a large allocation must leave for handles, plans and error messages.
pub(crate) const SPARE_BYTES: usize = 2 << 20;

/// The CPU device belongs to a higher layer, so it registers the function that empties its memory
/// pool. This cell takes no lock, so a fork can never leave it locked.
static RELEASE_CACHED_MEMORY: OnceBox<fn()> = OnceBox::new();

/// Registers the function that frees cached memory before a failed allocation is tried again.
/// Only the first call has an effect.
pub(crate) fn set_memory_pressure_handler(release_cached_memory: fn()) {
    RELEASE_CACHED_MEMORY.get_or_init(|| Box::new(release_cached_memory));
}

/// Whether the system would give the process `bytes` more. No page of them is touched.
pub fn can_map(bytes: usize) -> bool {
    MmapOptions::new().len(bytes).map_anon().is_ok()
}

/// Tries an allocation of `bytes`, and once more without the freed tensors that the pool keeps.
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
pub fn check_room(bytes: usize) -> Result<()> {
    allocate_or_refuse(bytes, || {
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(bytes).ok()?;
        // Otherwise the optimiser removes the allocation, and takes it to have succeeded.
        black_box(room);
        Some(())
    })
}
