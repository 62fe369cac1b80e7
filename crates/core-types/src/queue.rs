//! Where commands are submitted.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::allocation::Access;
use crate::backend::{ALIGNMENT, Command};
use crate::cpu::threads;
use crate::hazards::Mode;
use crate::kernel::Kernel;
use crate::{Buffer, Device, Error, Event, MemoryKind, Result, guard};

/// Enough work for one thread to be worth waking.
const HOST_CHUNK_BYTES: usize = 2 << 20;

/// Runs commands on a device, with the results that running them one at a time would give.
///
/// On a GPU a command returns at once, and follows the earlier commands, on any queue, that use
/// the same bytes. On the CPU it has finished when it returns. Clones are the same queue.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    device: Device,
    /// `None` on the host.
    stream: Option<usize>,
    allocator: Option<Box<Allocator>>,
}

type Allocator = dyn Fn(usize, MemoryKind) -> Result<Buffer> + Send + Sync;

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(stream) = self.stream {
            self.device.streams().release(stream);
        }
    }
}

impl Queue {
    pub(crate) fn new(device: Device, stream: Option<usize>) -> Self {
        Self(Arc::new(Shared { device, stream, allocator: None }))
    }

    /// A queue on the CPU.
    pub fn cpu() -> Self {
        Self::new(Device::cpu(), None)
    }

    /// A new queue that gets every buffer, scratch and staging too, from `allocator`. The
    /// conformance cases put their guard bytes in place this way.
    #[doc(hidden)]
    pub fn with_allocator(
        device: &Device,
        allocator: impl Fn(usize, MemoryKind) -> Result<Buffer> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut queue = device.queue()?;
        let shared = Arc::get_mut(&mut queue.0).expect("a new queue has one handle");
        shared.allocator = Some(Box::new(allocator));
        Ok(queue)
    }

    /// The device that runs this queue's commands.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// A buffer of `bytes` in the device's own memory. Its contents are unspecified.
    ///
    /// # Errors
    /// If the size is above the device's limit, or memory runs out.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.allocate_in(MemoryKind::Device, bytes)
    }

    /// A buffer of `bytes` in memory of the given kind. Its contents are unspecified.
    ///
    /// # Errors
    /// If the size is above the device's limit, or memory runs out.
    pub fn allocate_in(&self, kind: MemoryKind, bytes: usize) -> Result<Buffer> {
        if bytes == 0 {
            return Ok(Buffer::new(None, 0, self.clone()));
        }
        if let Some(allocator) = &self.0.allocator {
            let buffer = allocator(bytes, kind)?.with_queue(self)?;
            // Kernels rely on these for their bounds and their loads.
            assert!(buffer.len() == bytes && buffer.address().is_multiple_of(ALIGNMENT as u64));
            return Ok(buffer);
        }
        if let Some(stream) = self.0.stream {
            self.device().streams().get(stream).poll()?;
        }
        Ok(Buffer::new(Some(self.device().allocate(bytes, kind)?), bytes, self.clone()))
    }

    /// Copies `source` to `destination`.
    ///
    /// # Errors
    /// If the buffers differ in size, overlap, or belong to another device.
    pub fn copy(&self, source: &Buffer, destination: &Buffer) -> Result<Event> {
        self.device().expect_same("copy", source.device())?;
        self.device().expect_same("copy", destination.device())?;
        check_same_size("copy", source.len(), destination.len())?;
        if source.overlaps(destination) {
            return Err(Error::Overlap { operation: "copy", with: "the source" });
        }
        let (Some(from), Some(to)) = (source.region(), destination.region()) else {
            return Ok(Event::DONE);
        };
        if self.is_host() {
            let ([source], [mut destination]) = guard::acquire("copy", [source], [destination])?;
            copy_on_host(&source, &mut destination);
            return Ok(Event::DONE);
        }
        let accesses = [source.access(Mode::Read), destination.access(Mode::Write)];
        let command = Command::Copy { source: from, destination: to };
        // SAFETY: the regions are those of the accesses, disjoint, of one size and on this device.
        unsafe { self.submit("copy", &command, accesses.into_iter().flatten(), None) }
    }

    /// Sets every byte of `destination` to `value`.
    ///
    /// # Errors
    /// If the buffer belongs to another device.
    pub fn fill(&self, destination: &Buffer, value: u8) -> Result<Event> {
        self.device().expect_same("fill", destination.device())?;
        let Some(region) = destination.region() else { return Ok(Event::DONE) };
        if self.is_host() {
            let ([], [mut bytes]) = guard::acquire("fill", [], [destination])?;
            threads::for_each(bytes.chunks_mut(HOST_CHUNK_BYTES), |chunk| chunk.fill(value));
            return Ok(Event::DONE);
        }
        let command = Command::Fill { destination: region, value };
        // SAFETY: the region is that of the access, and on this device.
        unsafe { self.submit("fill", &command, destination.access(Mode::Write), None) }
    }

    /// Blocks until all work on this queue has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn synchronize(&self) -> Result<()> {
        self.0.stream.map_or(Ok(()), |stream| self.device().streams().get(stream).wait_idle())
    }

    pub(crate) fn is_host(&self) -> bool {
        self.0.stream.is_none()
    }

    /// # Safety
    /// As for [`Streams::submit`](crate::streams::Streams::submit).
    pub(crate) unsafe fn submit<'a>(
        &self,
        operation: &'static str,
        command: &Command<'_>,
        accesses: impl IntoIterator<Item = Access<'a>>,
        kernel: Option<&Kernel>,
    ) -> Result<Event> {
        let stream = self.0.stream.expect("the host runs its commands itself, and has no kernels");
        let accesses: SmallVec<[Access<'_>; 4]> = accesses.into_iter().collect();
        let streams = self.device().streams();
        // SAFETY: the caller's promise.
        let point = unsafe { streams.submit(operation, stream, command, &accesses, kernel)? };
        Ok(Event::new(self.device(), point))
    }
}

pub(crate) fn check_same_size(
    operation: &'static str,
    source: usize,
    destination: usize,
) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let reason = format!("the source has {source} bytes and the destination {destination}");
    Err(Error::invalid(operation, reason))
}

pub(crate) fn copy_on_host(source: &[u8], destination: &mut [u8]) {
    let chunks = source.chunks(HOST_CHUNK_BYTES).zip(destination.chunks_mut(HOST_CHUNK_BYTES));
    threads::for_each(chunks, |(from, to)| to.copy_from_slice(from));
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Queue({})", self.device())
    }
}
