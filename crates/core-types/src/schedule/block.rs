//! A block of memory from a driver. It has one owner, and unfinished commands keep it from being
//! freed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::MemoryKind;
use crate::hal::backend::{ImageShape, Memory};
use crate::schedule::hazards::WaitSet;

/// A block's owner is either an allocation or the pool's cache.
pub(crate) struct Block {
    pub(crate) storage: Arc<Storage>,
    pub(crate) kind: MemoryKind,
    pub(crate) image: Option<ImageShape>,
    /// The commands of earlier owners that may still be using the memory.
    pub(crate) earlier_uses: WaitSet,
}

pub(crate) struct Storage {
    pub(crate) memory: Box<dyn Memory>,
    pub(crate) size: usize,
    is_abandoned: AtomicBool,
}

impl Block {
    pub(crate) fn new(
        memory: Box<dyn Memory>,
        kind: MemoryKind,
        size: usize,
        image: Option<ImageShape>,
    ) -> Self {
        let storage = Arc::new(Storage { memory, size, is_abandoned: AtomicBool::new(false) });
        Self { storage, kind, image, earlier_uses: WaitSet::default() }
    }

    pub(crate) fn size(&self) -> usize {
        self.storage.size
    }

    /// Whether the pool may give the block to a new owner while commands still use it. Host-visible
    /// memory is excluded, because the host would have to wait before touching it. Images are
    /// excluded, because an image's first use discards its contents.
    pub(crate) fn is_reused_in_stream_order(&self) -> bool {
        self.kind == MemoryKind::Device && self.image.is_none()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.storage.is_abandoned.store(true, Ordering::Relaxed);
    }
}

impl Storage {
    /// Whether its block has been dropped. Only unfinished commands then keep the memory alive, and
    /// it is freed when they complete.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }
}
