//! Where commands are submitted.

mod blas;
mod fill;
pub(crate) mod options;
mod ordering;
mod peer_copy;
pub(crate) mod rect;
pub(crate) mod transfer;

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use smallvec::SmallVec;

use crate::hal::backend::{ALIGNMENT, ImageShape, StreamOrigin, Timer};
use crate::hal::command::Command;
use crate::hal::raw_handles::RawStream;
use crate::host::sync::lock;
use crate::runtime::graph::capture;
use crate::schedule::allocation::{Access, Claim};
use crate::schedule::hazards::WaitSet;
use crate::schedule::pool::Request;
use crate::schedule::timeline::{Resources, Timeline};
use crate::{Buffer, Device, Event, Kernel, MemoryKind, QueueOptions, Result};

/// Enough for a copy in each direction beside two kernels.
const OUT_OF_ORDER_STREAMS: usize = 4;

/// Runs commands on a device, with the results that running them one at a time would give.
///
/// On a GPU a command returns at once, and follows the earlier commands, on any queue, that use
/// the same bytes. On the CPU it has finished when it returns. Clones are the same queue.
///
/// Any command is refused if it would write read-only memory, or if this thread holds a guard on
/// the bytes that it needs.
#[derive(Clone)]
pub struct Queue {
    pub(crate) shared: Arc<Shared>,
    /// The commands that every command submitted through this handle waits for.
    pub(crate) wait_list: Option<Arc<WaitSet>>,
}

pub(crate) struct Shared {
    /// The queue's streams: none on the CPU, one for an in-order queue, and several for an
    /// out-of-order queue.
    pub(crate) timelines: SmallVec<[Arc<Timeline>; 1]>,
    /// The commands before the last barrier. One stream is ordered after them anyway, but the other
    /// streams of an out-of-order queue, and work that the host does, must wait for them
    /// explicitly.
    pub(crate) barrier: Mutex<WaitSet>,
    next_timeline: AtomicUsize,
    is_timed: bool,
    allocator: Option<Box<Allocator>>,
    device: Device,
}

type Allocator = dyn Fn(usize, MemoryKind) -> Result<Buffer> + Send + Sync;

impl Drop for Shared {
    fn drop(&mut self) {
        if self.device.check_process("drop").is_err() {
            // In a forked child the streams may be locked for ever, so they are left with the
            // device.
            return;
        }
        for timeline in self.timelines.drain(..) {
            if matches!(timeline.origin, StreamOrigin::Adopted(_)) {
                // Its owner may now destroy the stream, and HIP's events point to it.
                let _ = timeline.wait_idle();
            }
            self.device.streams().release(timeline);
        }
    }
}

impl Queue {
    pub(crate) fn new(
        device: &Device,
        options: QueueOptions,
        adopted: Option<RawStream>,
    ) -> Result<Self> {
        device.check_process("queue")?;
        let mut shared = Shared {
            timelines: SmallVec::new(),
            barrier: Mutex::default(),
            next_timeline: AtomicUsize::new(0),
            is_timed: options.is_timed,
            allocator: None,
            device: device.clone(),
        };
        if !device.is_cpu() {
            let origin = adopted.map_or(StreamOrigin::Own(options.priority), StreamOrigin::Adopted);
            for _ in 0..if options.is_out_of_order { OUT_OF_ORDER_STREAMS } else { 1 } {
                shared.timelines.push(device.streams().claim(device.backend(), origin)?);
            }
        }
        Ok(Self { shared: Arc::new(shared), wait_list: None })
    }

    /// A queue on the CPU.
    pub fn cpu() -> Self {
        Device::cpu().queue().expect("a queue on the host asks nothing of a driver")
    }

    /// A new queue that gets every buffer, scratch and staging too, from `allocator`. The
    /// conformance cases put their guard bytes in place this way.
    ///
    /// # Safety
    /// Each buffer from `allocator` is memory of the kind that was asked for, and is not an image.
    /// While it lives, nothing else uses its bytes: operations write their results and their
    /// scratch without checking that these do not overlap their operands.
    #[doc(hidden)]
    pub unsafe fn with_allocator(
        device: &Device,
        options: QueueOptions,
        allocator: impl Fn(usize, MemoryKind) -> Result<Buffer> + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut queue = device.queue_with(options)?;
        let shared = Arc::get_mut(&mut queue.shared).expect("a new queue has one handle");
        shared.allocator = Some(Box::new(allocator));
        Ok(queue)
    }

    /// The device that runs this queue's commands.
    pub fn device(&self) -> &Device {
        &self.shared.device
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
    /// If the device lacks that kind, the size is above its limit, or memory runs out.
    pub fn allocate_in(&self, kind: MemoryKind, bytes: usize) -> Result<Buffer> {
        if bytes == 0 {
            return Ok(Buffer::new(None, 0, self.clone()));
        }
        let buffer = if let Some(allocator) = &self.shared.allocator {
            let buffer = capture::without_capture(|| allocator(bytes, kind))?.with_queue(self)?;
            // Kernels rely on these for their bounds and their loads.
            assert!(buffer.len() == bytes && buffer.address().is_multiple_of(ALIGNMENT as u64));
            buffer
        } else {
            self.take_from_pool(bytes, kind, None)?
        };
        capture::note_allocation(&buffer);
        Ok(buffer)
    }

    /// Allocates an image. The buffer that stands for it can only be an argument of a kernel that
    /// uses images.
    ///
    /// # Safety
    /// The shape is within the device's limit. The buffer is put to no other use, and is written
    /// before it is read.
    #[doc(hidden)]
    pub unsafe fn allocate_image(&self, shape: ImageShape) -> Result<Buffer> {
        self.take_from_pool(shape.bytes(), MemoryKind::Device, Some(shape))
            .inspect(capture::note_allocation)
    }

    fn take_from_pool(
        &self,
        bytes: usize,
        kind: MemoryKind,
        image: Option<ImageShape>,
    ) -> Result<Buffer> {
        self.device().check_process("allocate")?;
        // An out-of-order queue would gain nothing from memory that its own commands still use.
        let stream = match &self.shared.timelines[..] {
            [only] => Some(only.number),
            _ => None,
        };
        let allocation = self.device().allocate(Request { bytes, kind, image }, stream)?;
        Ok(Buffer::new(Some(allocation), bytes, self.clone()))
    }

    pub(crate) fn is_host(&self) -> bool {
        self.shared.timelines.is_empty()
    }

    /// Runs `work` on this thread as one command, and times it if the queue is timed.
    #[doc(hidden)]
    pub fn on_host(&self, work: impl FnOnce() -> Result<()>) -> Result<Event> {
        let start = self.shared.is_timed.then(Instant::now);
        work()?;
        let timers = start.map(|start| vec![Arc::new(start.elapsed()) as Arc<dyn Timer>]);
        Ok(Event { timers, ..Event::default() })
    }

    /// Runs a command that does no work. Its event still follows the wait list.
    pub(crate) fn no_op(&self) -> Result<Event> {
        if self.wait_list.is_none() { self.on_host(|| Ok(())) } else { self.marker() }
    }

    pub(crate) fn marker(&self) -> Result<Event> {
        // SAFETY: a marker touches nothing.
        unsafe { self.submit("barrier", &Command::Marker, [], None) }
    }

    /// Submits `command` to a GPU, after everything that conflicts with `accesses`.
    ///
    /// # Safety
    /// The command is valid for this device. It touches no memory outside `accesses`, which are
    /// on this device, writes none that they only read, and runs no kernel but `kernel`.
    pub(crate) unsafe fn submit<'a>(
        &self,
        operation: &'static str,
        command: &Command<'_>,
        accesses: impl IntoIterator<Item = Access<'a>>,
        kernel: Option<&Kernel>,
    ) -> Result<Event> {
        let accesses: SmallVec<[Access<'_>; 4]> = accesses.into_iter().collect();
        capture::logging_command(operation, self.device(), (command, kernel), &accesses, || {
            let code = kernel.map(|kernel| kernel.0.clone() as _);
            // SAFETY: the caller's promise.
            unsafe { self.submit_holding(operation, command, &accesses, code) }
        })
    }

    /// As [`submit`](Self::submit), outside any recording, for a command that keeps `code`, a
    /// kernel or a graph, alive until it completes.
    pub(crate) unsafe fn submit_holding(
        &self,
        operation: &'static str,
        command: &Command<'_>,
        accesses: &[Access<'_>],
        code: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Result<Event> {
        let _span = tracing::trace_span!("submit", operation).entered();
        self.device().check_process(operation)?;
        let (mut event, mut resources, mut waits) = self.prepare(accesses)?;
        resources.code = code;

        let mut claim = Claim::new(operation, accesses)?;
        let timelines = self.device().streams().all();
        for access in accesses {
            claim.collect_conflicts(access, |point| timelines.has_completed(point), &mut waits);
        }
        let timeline = self.choose_timeline(&waits);
        // SAFETY: the caller vouches for the command, and all points have been submitted.
        let point = unsafe { timeline.submit(command, &timelines.waits(&waits), resources)? };
        accesses.iter().for_each(|access| claim.record(access, point));
        event.points.insert(point);
        Ok(event)
    }

    /// Waits until the streams can take another command. Returns the command's event, which has no
    /// point yet; the resources that it keeps alive; and the commands that it must wait for
    /// whatever its operands are.
    pub(crate) fn prepare(&self, accesses: &[Access<'_>]) -> Result<(Event, Resources, WaitSet)> {
        let Shared { timelines, barrier, is_timed, device, .. } = &*self.shared;
        timelines.iter().try_for_each(|timeline| timeline.wait_for_capacity())?;
        device.loans().fence_before(device, accesses)?;
        let timer = is_timed.then(|| device.backend().create_timer().map(Arc::from)).transpose()?;
        let timers = timer.clone().map(|timer| vec![timer]);
        let mut resources = Resources::default();
        resources.timer = timer;
        accesses.iter().for_each(|access| resources.hold(access.allocation));
        let mut waits = self.wait_list.as_deref().cloned().unwrap_or_default();
        if timelines.len() > 1 {
            waits.extend(&lock(barrier));
        }
        let event = Event { device: Some(device.clone()), points: WaitSet::default(), timers };
        Ok((event, resources, waits))
    }

    /// Picks the stream for a command. A chain of dependent commands stays on one stream, where it
    /// needs no cross-stream waits. Any other command takes an idle stream, or else the next in
    /// turn.
    pub(crate) fn choose_timeline(&self, waits: &WaitSet) -> &Arc<Timeline> {
        let timelines = &self.shared.timelines;
        if let [only] = &timelines[..] {
            return only;
        }
        let continues = |timeline: &&Arc<Timeline>| waits.points().contains(&timeline.newest());
        let is_idle = |timeline: &&Arc<Timeline>| timeline.has_completed(timeline.newest().tick);
        (timelines.iter().find(continues).or_else(|| timelines.iter().find(is_idle)))
            .unwrap_or_else(|| {
                &timelines
                    [self.shared.next_timeline.fetch_add(1, Ordering::Relaxed) % timelines.len()]
            })
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Queue({})", self.device())
    }
}
