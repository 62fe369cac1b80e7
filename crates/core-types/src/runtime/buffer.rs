//! Handles to device memory.

use std::fmt;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use crate::data::range::{ranges_overlap, resolve_range};
use crate::hal::command::Region;
use crate::runtime::device::WeakDevice;
use crate::runtime::guard::{self, ReadGuard, WriteGuard};
use crate::schedule::allocation::{Access, Allocation};
use crate::schedule::hazards::{Mode, Use};
use crate::{Device, MemoryKind, Queue, Result};

/// A range of bytes on a device. Clones and slices share the memory.
///
/// Commands and host guards that touch the same bytes are ordered automatically, so safe code
/// cannot race. Dropping a buffer is always safe: later users of its memory wait for the commands
/// that are still running.
#[derive(Clone)]
pub struct Buffer {
    /// `None` for a buffer that was allocated with size zero, which never reaches the backend.
    allocation: Option<Arc<Allocation>>,
    range: Range<usize>,
    queue: Queue,
}

impl Buffer {
    pub(crate) fn new(allocation: Option<Allocation>, len: usize, queue: Queue) -> Self {
        Self { allocation: allocation.map(Arc::new), range: 0..len, queue }
    }

    pub(crate) fn of(allocation: Arc<Allocation>, range: Range<usize>, queue: &Queue) -> Self {
        Self { allocation: Some(allocation), range, queue: queue.clone() }
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether the size is zero.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The device that holds the memory.
    pub fn device(&self) -> &Device {
        self.queue.device()
    }

    /// Where the memory lives; `None` if the buffer is empty.
    pub fn memory_kind(&self) -> Option<MemoryKind> {
        self.access(Mode::Read).map(|access| access.allocation.block().kind)
    }

    /// The queue on which tensor operations on this handle run. Any queue of the device may use
    /// the buffer.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// A handle to the same memory whose [`queue`](Self::queue) is `queue`.
    ///
    /// # Errors
    /// If `queue` belongs to another device.
    pub fn with_queue(&self, queue: &Queue) -> Result<Self> {
        queue.device().expect_same("with_queue", self.device())?;
        Ok(Self { queue: queue.clone(), ..self.clone() })
    }

    /// A handle to a range of these bytes.
    ///
    /// # Errors
    /// If the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let range = resolve_range("slice", range, self.len())?;
        let start = self.range.start;
        Ok(Self { range: start + range.start..start + range.end, ..self.clone() })
    }

    /// Whether the two buffers share any byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        let Some((ours, theirs)) = self.allocation.as_ref().zip(other.allocation.as_ref()) else {
            return false;
        };
        if Arc::ptr_eq(ours, theirs) {
            return ranges_overlap(&self.range, &other.range);
        }
        let addresses =
            |buffer: &Self| buffer.address() as usize..buffer.address() as usize + buffer.len();
        (ours.is_foreign() || theirs.is_foreign())
            && self.device() == other.device()
            && ranges_overlap(&addresses(self), &addresses(other))
    }

    /// Makes every later write an error, through any handle, to all of the allocation that this is a
    /// slice of.
    pub fn make_read_only(&self) {
        self.allocation.iter().for_each(|allocation| allocation.make_read_only());
    }

    /// Whether writes are refused.
    pub fn is_read_only(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| allocation.is_read_only())
    }

    /// Whether the host can [`read`](Self::read) and [`write`](Self::write) the memory in place.
    pub fn is_host_visible(&self) -> bool {
        self.is_empty()
            || self.region().is_some_and(|region| region.memory.host_pointer().is_some())
    }

    /// Waits for pending writes to these bytes, and lets the host read them in place.
    ///
    /// # Errors
    /// If the host cannot see the memory (use [`Queue::download`]), or this thread holds a
    /// [`WriteGuard`] for any of it.
    pub fn read(&self) -> Result<ReadGuard> {
        guard::acquire("read", [self], []).map(|([guard], [])| guard)
    }

    /// Waits for all pending uses of these bytes, and lets the host write them in place.
    ///
    /// # Errors
    /// If the host cannot see the memory (use [`Queue::upload`]), or this thread holds a guard for
    /// any of it.
    pub fn write(&self) -> Result<WriteGuard> {
        guard::acquire("write", [], [self]).map(|([], [guard])| guard)
    }

    /// The address at which kernels see the first byte, or 0 if the buffer is empty.
    #[doc(hidden)]
    pub fn address(&self) -> u64 {
        self.region().map_or(0, |region| region.address())
    }

    pub(crate) fn is_image(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| allocation.block().image.is_some())
    }

    /// `None` if the buffer is empty.
    pub(crate) fn region(&self) -> Option<Region<'_>> {
        let memory =
            &*self.allocation.as_ref().filter(|_| !self.is_empty())?.block().storage.memory;
        Some(Region { memory, offset: self.range.start, len: self.len() })
    }

    /// `None` if the buffer is empty.
    pub(crate) fn access(&self, mode: Mode) -> Option<Access<'_>> {
        let allocation = self.allocation.as_ref().filter(|_| !self.is_empty())?;
        Some(Access { allocation, used: Use { range: self.range.clone(), mode } })
    }
}

/// A buffer that does not keep its device open, so that the device's own caches can hold it without
/// a reference cycle.
pub struct DetachedBuffer {
    allocation: Option<Arc<Allocation>>,
    range: Range<usize>,
    device: WeakDevice,
}

impl Buffer {
    #[doc(hidden)]
    pub fn detach(self) -> DetachedBuffer {
        DetachedBuffer {
            device: self.device().downgrade(),
            allocation: self.allocation,
            range: self.range,
        }
    }
}

impl DetachedBuffer {
    /// The buffer, on a queue of its device.
    ///
    /// # Panics
    /// If the queue is another device's.
    pub fn attach(&self, queue: &Queue) -> Buffer {
        assert!(self.device.is(queue.device()), "the buffer is not on {}", queue.device());
        Buffer {
            allocation: self.allocation.clone(),
            range: self.range.clone(),
            queue: queue.clone(),
        }
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.range.len()
    }
}

impl fmt::Debug for DetachedBuffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "DetachedBuffer({} bytes)", self.bytes())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Buffer({} bytes on {})", self.len(), self.device())
    }
}
