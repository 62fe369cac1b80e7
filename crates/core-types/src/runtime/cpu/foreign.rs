//! Buffers on host memory that another library owns.

use std::ptr::NonNull;

use crate::hal::backend::Memory;
use crate::schedule::allocation::Allocation;
use crate::schedule::block::Block;
use crate::{Buffer, MemoryKind, Queue};

impl Buffer {
    /// Wraps host memory as a CPU buffer. `owner` keeps the memory alive, and is dropped with the
    /// buffer's last handle.
    ///
    /// # Safety
    /// The bytes are initialised, and live as long as `owner`. They are writable, unless the buffer
    /// is made [read-only](Self::make_read_only) before any use. The caller synchronises any other
    /// use of them with this buffer's, including a use through another such buffer.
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
