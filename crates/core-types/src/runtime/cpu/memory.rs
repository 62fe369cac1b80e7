//! Blocks of host memory.

use std::alloc;
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw};

use crate::hal::backend::{ALIGNMENT, Memory};

const HUGE_PAGE: usize = 2 << 20;
/// A block of this size is mapped, so that its pages cost nothing until they are used, and return to
/// the system when it is freed. The heap would write the zeros of an aligned block at once.
const MIN_MAPPED_BYTES: usize = 128 << 10;

/// Zeroed memory, or `None` if there is not enough. `bytes` is not zero.
pub(super) fn allocate(bytes: usize) -> Option<Box<dyn Memory>> {
    if bytes < MIN_MAPPED_BYTES {
        let layout = alloc::Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        return Some(Box::new(HeapBlock { start, layout }));
    }
    let spare = if bytes < HUGE_PAGE { 0 } else { HUGE_PAGE };
    let map = MmapOptions::new().len(bytes.checked_add(spare)?).map_anon().ok()?;
    let offset = map.as_ptr().align_offset(spare.max(1));
    // Faulting in a large tensor 4 KiB at a time costs more than filling it. Huge pages are only a
    // hint, so a failure is ignored. One at the block's end would be mostly waste.
    #[cfg(target_os = "linux")]
    let _ = map.advise_range(memmap2::Advice::HugePage, offset, bytes - bytes % HUGE_PAGE);
    Some(Box::new(MappedBlock { map: map.into(), offset }))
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

/// The mapping of a large block has one huge page to spare, so that the block can start on a huge-page
/// boundary.
struct MappedBlock {
    map: MmapRaw,
    offset: usize,
}

impl MappedBlock {
    fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr().wrapping_add(self.offset)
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
