//! Buffers on host memory that another library owns.

use std::ptr::NonNull;

use crate::hal::backend::Memory;
use crate::schedule::allocation::Allocation;
use crate::schedule::block::Block;
use crate::{Buffer, MemoryKind, Queue};

impl Buffer {
    /// A buffer of the CPU on memory that `owner` keeps alive, and that is dropped with the last
    /// handle.
    ///
    /// # Safety
    /// The bytes are initialised, and live as long as `owner`. They are writable, unless the
    /// buffer is made [read-only](Self::make_read_only) before any use. Any other use of them, through
    /// another such buffer too, is ordered with this one's by the caller.
    pub unsafe fn from_host_memory(
        bytes: NonNull<[u8]>,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        let memory = Box::new(ForeignBlock { start: bytes.cast(), _owner: Box::new(owner) });
        let block = Block::new(memory, MemoryKind::Device, bytes.len(), None);
        Self::new(Some(Allocation::new(block, None)), bytes.len(), Queue::cpu())
    }
}

struct ForeignBlock {
    start: NonNull<u8>,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the owner may be on any thread, and the block only hands out the pointer.
unsafe impl Send for ForeignBlock {}
// SAFETY: as for `Send`.
unsafe impl Sync for ForeignBlock {}

impl Memory for ForeignBlock {
    fn address(&self) -> u64 {
        self.start.addr().get() as u64
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        Some(self.start)
    }
}
