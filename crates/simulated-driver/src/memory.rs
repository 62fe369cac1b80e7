//! Blocks of memory, at addresses that are never used twice.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;

use crate::fault;
use crate::machine::{Gpu, Machine, Outcome, code};

pub(crate) const DEVICE_BYTES: usize = 8 << 30;
const ARENA_BYTES: usize = 1 << 40;
const PAGE: usize = 64 << 10;
/// The byte that new memory is filled with, and the most bytes of a block that are filled, since
/// filling more would be slow.
const JUNK: (u8, usize) = (0xcd, 1 << 20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Device,
    Pinned,
    Managed,
    /// HIP's word for a stream to wait on.
    Signal,
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub(crate) gpu: Gpu,
    pub(crate) kind: Kind,
    pub(crate) range: Range<usize>,
}

pub(crate) struct Arena {
    /// The live blocks, by their start address.
    pub(crate) blocks: BTreeMap<usize, Block>,
    used: Range<usize>,
}

impl Arena {
    pub(crate) fn reserve() -> Self {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it maps new addresses.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), ARENA_BYTES, libc::PROT_NONE, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED, "no addresses could be reserved");
        let start = start.expose_provenance();
        Self { blocks: BTreeMap::new(), used: start..start }
    }

    pub(crate) fn allocate(&mut self, gpu: Gpu, kind: Kind, bytes: usize) -> Outcome<usize> {
        let in_use = self.blocks.values().filter(|block| block.gpu == gpu && block.kind == kind);
        if bytes == 0 {
            return Err(code::INVALID_VALUE);
        }
        if bytes > DEVICE_BYTES - in_use.map(|block| block.range.len()).sum::<usize>() {
            return Err(code::OUT_OF_MEMORY);
        }
        let start = self.used.end + PAGE;
        self.used.end = start + bytes.next_multiple_of(PAGE);
        assert!(self.used.len() <= ARENA_BYTES, "the reserved addresses ran out");
        // SAFETY: the pages are reserved, and unused.
        unsafe {
            assert_eq!(libc::mprotect(start as _, bytes, libc::PROT_READ | libc::PROT_WRITE), 0);
            ptr::write_bytes(start as *mut u8, JUNK.0, bytes.min(JUNK.1));
        }
        self.blocks.insert(start, Block { gpu, kind, range: start..start + bytes });
        Ok(start)
    }

    /// Unlike a real driver, this does not wait for the work that uses the block.
    pub(crate) fn free(&mut self, gpu: Gpu, is_pinned: bool, start: usize) {
        let Some(block) = self.blocks.remove(&start) else {
            fault(format!("use after free: {start:#x} is not the start of a live block"));
        };
        if block.gpu != gpu {
            fault(format!("wrong context: the block is of {}, and {gpu} is current", block.gpu));
        }
        if (block.kind == Kind::Pinned) != is_pinned {
            fault(format!("{:?} memory was given to the wrong function to free", block.kind));
        }
        // SAFETY: the pages are this block's. A later use by the host then crashes.
        unsafe {
            libc::madvise(start as _, block.range.len(), libc::MADV_DONTNEED);
            libc::mprotect(start as _, block.range.len(), libc::PROT_NONE);
        }
    }

    pub(crate) fn find(&self, address: usize) -> Option<&Block> {
        let (_, block) = self.blocks.range(..=address).next_back()?;
        block.range.contains(&address).then_some(block)
    }
}

impl Machine {
    /// Checks that `gpu` may access these bytes, and returns the range of their block. An invalid
    /// access aborts the process.
    pub(crate) fn check_access(&self, gpu: Gpu, start: usize, len: usize) -> Range<usize> {
        let describe = || format!("{len} bytes at {start:#x}");
        let Some(block) = self.arena.find(start).filter(|block| len <= block.range.end - start)
        else {
            let before = self.arena.blocks.range(..=start).next_back();
            let is_near = before.is_some_and(|(_, block)| start < block.range.end + PAGE);
            let is_freed = self.arena.used.contains(&start) && !is_near;
            let problem = if is_freed { "use after free" } else { "out of bounds" };
            fault(format!("{problem}: {gpu} used {}", describe()));
        };
        let is_shared = block.kind != Kind::Device && block.gpu.vendor == gpu.vendor;
        if block.gpu != gpu && !is_shared && !self.peers.contains(&(gpu, block.gpu)) {
            fault(format!("wrong context: {gpu} used {} of {}", describe(), block.gpu));
        }
        block.range.clone()
    }
}
