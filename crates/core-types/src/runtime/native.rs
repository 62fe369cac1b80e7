//! Sharing streams and memory with other libraries that use the same driver.

use std::cell::Cell;
use std::ffi::c_void;
use std::{fmt, ptr};

use crate::hal::backend::Interop;
use crate::hal::command::Command;
use crate::schedule::allocation::Allocation;
use crate::schedule::block::Block;
use crate::schedule::hazards::Mode;
use crate::{
    Buffer, Device, Error, Event, MemoryKind, PointerKind, Queue, QueueOptions, RawStream, Result,
};

/// The raw streams and pointers of a CUDA or HIP device.
#[derive(Clone, Copy)]
pub struct NativeHandles<'a> {
    device: &'a Device,
    interop: &'a dyn Interop,
}

impl Device {
    /// The handles for sharing streams and memory with other libraries, on CUDA and HIP.
    pub fn native_handles(&self) -> Option<NativeHandles<'_>> {
        self.backend().interop().map(|interop| NativeHandles { device: self, interop })
    }
}

impl NativeHandles<'_> {
    /// The primary `CUcontext`, which is valid while the device is open. HIP has none, so it is null.
    pub fn context(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.interop.context())
    }

    /// Which kind of memory `pointer` points into.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn locate(&self, pointer: *const c_void) -> Result<PointerKind> {
        self.device.check_process("locate")?;
        self.interop.locate(pointer.expose_provenance())
    }

    /// The device pointer to a buffer's first byte, or null if it is empty. Work that uses it is
    /// ordered with ours only if it goes through [`enqueue`](Self::enqueue).
    ///
    /// # Errors
    /// If the buffer belongs to another device, or the device was lost.
    pub fn pointer(&self, buffer: &Buffer) -> Result<*mut c_void> {
        self.device.expect_same("pointer", buffer.device())?;
        self.device.check_process("pointer")?;
        // The pool may have reused this block while its previous owner's commands are still
        // running. The caller cannot know of those, so wait for them here.
        if let Some(access) = buffer.access(Mode::Read) {
            for wait in self.device.streams().all().waits(&access.allocation.block().earlier_uses) {
                wait.stream.wait(wait.tick)?;
            }
        }
        Ok(ptr::with_exposed_provenance_mut(buffer.address() as usize))
    }

    /// The stream of an in-order queue, which is valid while the queue lives.
    ///
    /// # Errors
    /// If the queue belongs to another device, or is out of order.
    pub fn stream(&self, queue: &Queue) -> Result<RawStream> {
        self.device.expect_same("stream", queue.device())?;
        match &queue.shared.timelines[..] {
            [only] => Ok(self.interop.raw_stream(&**only.stream())),
            _ => Err(Error::invalid("stream", "an out-of-order queue has several streams")),
        }
    }

    /// An in-order queue whose commands go on another library's stream. Dropping its last handle
    /// waits for them, so keep it for as long as the stream is in use.
    ///
    /// # Errors
    /// If the driver says that the stream is of another device or context.
    ///
    /// # Safety
    /// The stream is of this device, and lives as long as the queue and the buffers made from it.
    pub unsafe fn adopt_stream(&self, stream: RawStream) -> Result<Queue> {
        Queue::new(self.device, QueueOptions::new(), Some(stream))
    }

    /// Wraps another library's memory as a buffer. Its uses wait for the work that is now on
    /// `queue`. `owner` is dropped once the buffer is, and the commands that use it are seen to be
    /// complete.
    ///
    /// # Errors
    /// If the memory is plain host memory or another device's, or the queue is another device's.
    ///
    /// # Safety
    /// The `len` bytes are one allocation that lives as long as `owner`. The caller synchronises
    /// any other use of them with the buffer's, including a use through another adopted buffer.
    pub unsafe fn adopt_memory(
        &self,
        queue: &Queue,
        pointer: *mut c_void,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer> {
        self.device.expect_same("adopt_memory", queue.device())?;
        if len == 0 {
            return queue.allocate(0);
        }
        self.device.check_process("adopt_memory")?;
        self.device.loans().fence_if_due(self.device)?;
        let (info, address) = (self.device.info(), pointer.expose_provenance());
        let refuse = |what: String| {
            Error::invalid(
                "adopt_memory",
                format!("{info} cannot use {pointer:p}, which is {what}"),
            )
        };
        let kind = match self.locate(pointer)? {
            PointerKind::Device(ordinal) if ordinal == info.ordinal() => MemoryKind::Device,
            PointerKind::Device(other) => {
                return Err(refuse(format!("on {}:{other}", info.backend())));
            }
            PointerKind::Host => return Err(refuse("plain host memory".into())),
            PointerKind::Pinned => MemoryKind::Pinned,
            PointerKind::Managed => MemoryKind::Managed,
        };
        // SAFETY: the driver gave the kind, and the caller vouches for the lifetime.
        let memory = unsafe { self.interop.adopt_memory(address, kind, Box::new(owner))? };
        let allocation = Allocation::new(Block::new(memory, kind, len, None), None);
        let buffer = Buffer::new(Some(allocation), len, queue.clone());
        // Record a marker as the memory's last write, so that other queues and the host wait for
        // whatever really wrote it.
        let writer = queue.after(&[queue.all_submitted()?])?;
        // SAFETY: a marker touches nothing.
        unsafe {
            writer.submit("adopt_memory", &Command::Marker, buffer.access(Mode::Write), None)?
        };
        Ok(buffer)
    }

    /// Calls `work` at once, with the device current, to put another library's work on a stream
    /// of `queue`. That work is ordered, and keeps its buffers alive, as any command does.
    ///
    /// # Errors
    /// If the queue or a buffer belongs to another device, or the driver fails.
    ///
    /// # Safety
    /// The work goes only on the given stream. Of our memory it only reads `inputs`, and reads
    /// and writes `outputs`. `work` submits nothing to framestride, and does not panic.
    pub unsafe fn enqueue(
        &self,
        queue: &Queue,
        inputs: &[&Buffer],
        outputs: &[&Buffer],
        work: impl FnOnce(RawStream),
    ) -> Result<Event> {
        self.device.expect_same("enqueue", queue.device())?;
        for buffer in inputs.iter().chain(outputs) {
            self.device.expect_same("enqueue", buffer.device())?;
        }
        let reads = inputs.iter().filter_map(|buffer| buffer.access(Mode::Read));
        let writes = outputs.iter().filter_map(|buffer| buffer.access(Mode::Write));
        let work = Cell::new(Some(work));
        let command =
            Command::Native(&|stream| work.take().into_iter().for_each(|work| work(stream)));
        // SAFETY: the backend has interop, and the caller vouches for the accesses.
        unsafe { queue.submit("enqueue", &command, reads.chain(writes), None) }
    }

    /// Makes all later commands on `queue` wait for the work that is now on `stream`. The host does
    /// not wait.
    ///
    /// # Errors
    /// If the queue belongs to another device, or the driver fails.
    ///
    /// # Safety
    /// `stream` is a live stream of this device.
    pub unsafe fn wait_for_stream(&self, queue: &Queue, stream: RawStream) -> Result<Event> {
        self.device.expect_same("wait_for_stream", queue.device())?;
        // SAFETY: the backend has interop, and the caller vouches for the stream.
        let event =
            unsafe { queue.submit("wait_for_stream", &Command::Follow(Some(stream)), [], None)? };
        queue.add_to_barrier(&event);
        Ok(event)
    }

    /// Takes back a buffer that another library may still be using, on streams that are not known.
    /// Our later uses of its memory wait for the work that is now on any stream of the GPU.
    ///
    /// # Errors
    /// If the buffer belongs to another device.
    pub fn take_back(&self, buffer: &Buffer) -> Result<()> {
        self.device.expect_same("take_back", buffer.device())?;
        self.device.check_process("take_back")?;
        buffer.access(Mode::Read).inspect(|used| self.device.loans().take_back(used.allocation));
        Ok(())
    }

    /// Makes all later work on `stream` wait for `event`. The host does not wait.
    ///
    /// # Errors
    /// If the event belongs to another device, or the driver fails.
    ///
    /// # Safety
    /// `stream` is a live stream of this device.
    pub unsafe fn make_stream_wait(&self, stream: RawStream, event: &Event) -> Result<()> {
        let Some(device) = &event.device else { return Ok(()) };
        self.device.expect_same("make_stream_wait", device)?;
        device.check_process("make_stream_wait")?;
        for wait in device.streams().all().waits(&event.points) {
            // SAFETY: the caller vouches for the stream.
            unsafe { self.interop.make_wait(stream, wait)? };
        }
        Ok(())
    }
}

impl fmt::Debug for NativeHandles<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "NativeHandles({})", self.device)
    }
}
