//! Blocks of host memory.

use std::alloc;
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw};

use crate::hal::backend::{ALIGNMENT, Memory};

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory, or `None` if there is not enough. `bytes` is not zero.
pub(super) fn allocate(bytes: usize) -> Option<Box<dyn Memory>> {
    if bytes < HUGE_PAGE {
        let layout = alloc::Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        return Some(Box::new(HeapBlock { start, layout }));
    }
    let map = MmapOptions::new().len(bytes.checked_add(HUGE_PAGE)?).map_anon().ok()?;
    // Faulting in a large tensor 4 KiB at a time costs more than filling it. Huge pages are only a
    // hint, so a failure is ignored.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Some(Box::new(MappedBlock(map.into())))
}

struct HeapBlock {
    start: NonNull<u8>,
    layout: alloc::Layout,
}

// SAFETY: the block owns its memory, and only hands out the pointer.
unsafe impl Send for HeapBlock {}
// SAFETY: as for `Send`.
unsafe impl Sync for HeapBlock {}

impl Memory for HeapBlock {
    fn address(&self) -> u64 {
        self.start.addr().get() as u64
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        Some(self.start)
    }
}

impl Drop for HeapBlock {
    fn drop(&mut self) {
        // SAFETY: `start` was allocated with `layout`.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// A mapping with one huge page to spare, so that the block can start on a huge-page boundary.
struct MappedBlock(MmapRaw);

impl MappedBlock {
    fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr().map_addr(|address| address.next_multiple_of(HUGE_PAGE))
    }
}

impl Memory for MappedBlock {
    fn address(&self) -> u64 {
        self.start().addr() as u64
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.start())
    }
}
