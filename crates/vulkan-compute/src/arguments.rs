//! Device-visible memory for the few bytes that commands read: arguments that do not fit in the
//! push constants, and the unaligned edges of a fill.

use std::ptr;
use std::sync::Arc;

use core_types::Result;
use core_types::internal::{ALIGNMENT, MAX_ARGUMENT_BYTES, Memory, Region};

use crate::context::Context;
use crate::memory::VulkanMemory;

const BLOCK_BYTES: usize = 4 * MAX_ARGUMENT_BYTES;

/// A bump allocator over a list of blocks. It is emptied all at once.
#[derive(Default)]
pub(crate) struct ArgumentArena {
    blocks: Vec<VulkanMemory>,
    /// The offset of the first free byte, counted across all the blocks.
    used_bytes: usize,
}

impl ArgumentArena {
    /// Makes sure that the next [`store`](Self::store) has room.
    pub(crate) fn reserve(&mut self, context: &Arc<Context>) -> Result<()> {
        if self.used_bytes % BLOCK_BYTES + MAX_ARGUMENT_BYTES > BLOCK_BYTES {
            self.used_bytes = self.used_bytes.next_multiple_of(BLOCK_BYTES);
        }
        if self.used_bytes / BLOCK_BYTES == self.blocks.len() {
            self.blocks.push(VulkanMemory::for_arguments(context, BLOCK_BYTES)?);
        }
        Ok(())
    }

    /// Copies `bytes` to the room that was reserved, and returns where they are.
    pub(crate) fn store(&mut self, bytes: &[u8]) -> Region<'_> {
        let memory = &self.blocks[self.used_bytes / BLOCK_BYTES];
        let offset = self.used_bytes % BLOCK_BYTES;
        assert!(offset + bytes.len() <= BLOCK_BYTES);
        let mapped = memory.host_pointer().expect("memory for arguments is mapped");
        // SAFETY: the bytes fit, and no command has been given this part since the arena was emptied.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), mapped.as_ptr().add(offset), bytes.len())
        };
        self.used_bytes += bytes.len().next_multiple_of(ALIGNMENT);
        Region { memory, offset, len: bytes.len() }
    }

    /// # Safety
    /// No unfinished command reads what was stored.
    pub(crate) unsafe fn clear(&mut self) {
        self.used_bytes = 0;
    }
}
