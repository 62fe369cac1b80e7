//! Streams, each on a timeline semaphore whose value is its newest complete tick.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use core_types::internal::{Command, Stream, Timer, Wait, lock};
use core_types::{Error, Priority, Result};

use crate::batcher::{Batcher, Entry};
use crate::context::Context;
use crate::deadline::Deadline;
use crate::kernel::VulkanKernel;
use crate::ordering::Ordering;
use crate::semaphore::Semaphore;
use crate::submitter::SemaphoreWaits;
use crate::timer::VulkanTimer;

/// How long a command may wait for others to share its submission. Only small commands wait, and
/// only while nothing asks for their results.
pub(crate) const LINGER: Duration = Duration::from_millis(1);

/// The streams of one device, by number.
#[derive(Clone, Default)]
pub(crate) struct StreamList(Arc<Mutex<Vec<Weak<Mutex<Batcher>>>>>);

pub(crate) struct VulkanStream {
    /// A timer that submits the open batch if nothing else has.
    deadline: Deadline,
    /// The stream's index in the device's [`StreamList`].
    number: usize,
    siblings: StreamList,
    batcher: Arc<Mutex<Batcher>>,
    ordering: Mutex<Ordering>,
    progress: Arc<Semaphore>,
    /// The host raises this to the number of the last gate that is open.
    gate: Semaphore,
}

impl VulkanStream {
    pub(crate) fn new(
        context: &Arc<Context>,
        siblings: &StreamList,
        priority: Priority,
        linger: Duration,
    ) -> Result<Self> {
        let (progress, gate) = (Arc::new(Semaphore::new(context)?), Semaphore::new(context)?);
        let mut list = lock(&siblings.0);
        let number = list.len();
        let batcher =
            Batcher::new(context, context.queue_for(number, priority), progress.clone(), linger)?;
        let batcher = Arc::new(Mutex::new(batcher));
        let overdue = batcher.clone();
        // The batcher remembers a failure, and reports it to the next caller.
        let deadline =
            Deadline::start(linger, move || _ = lock(&overdue).flush()).map_err(|error| {
                let device = context.adapter.info.to_string();
                Error::Driver { device, call: "starting a thread", reason: error.to_string() }
            })?;
        list.push(Arc::downgrade(&batcher));
        let (siblings, ordering) = (siblings.clone(), Mutex::default());
        Ok(Self { deadline, number, siblings, batcher, ordering, progress, gate })
    }

    fn of(stream: &dyn Stream) -> &Self {
        (stream as &dyn Any).downcast_ref().expect("waits name only this backend's streams")
    }

    fn flush_all_streams(&self) -> Result<()> {
        let all = Vec::from_iter(lock(&self.siblings.0).iter().filter_map(Weak::upgrade));
        all.iter().try_for_each(|batcher| lock(batcher).flush())
    }
}

impl Stream for VulkanStream {
    unsafe fn submit(
        &self,
        tick: u64,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        timer: Option<&dyn Timer>,
    ) -> Result<()> {
        let mut ordering = lock(&self.ordering);
        let points = waits.iter().map(|wait| (Self::of(wait.stream).number, wait.tick));
        let plan = ordering.plan(self.number, points);

        // Streams share hardware queues, and a wait blocks all that follows it in its queue. So
        // whatever a wait depends on is submitted first; otherwise it could end up behind the wait.
        let mut semaphores = SemaphoreWaits::new();
        for wait in waits {
            let other = Self::of(wait.stream);
            if plan.semaphores.contains(&(other.number, wait.tick)) {
                let batch_end = lock(&other.batcher).flush_through(wait.tick)?;
                semaphores.push((other.progress.raw, batch_end));
            }
        }
        match command {
            Command::Gate { number } => {
                // The other device's work may itself be waiting for any stream of this one.
                self.flush_all_streams()?;
                semaphores.push((self.gate.raw, *number));
            }
            // Making a pipeline is slow and can fail, so it is done before the batch is touched.
            // SAFETY: a dispatch is within the limits.
            Command::Dispatch(dispatch) => _ = unsafe { VulkanKernel::pipeline_of(dispatch)? },
            _ => {}
        }

        let (needs_barrier, timer) = (plan.barrier, timer.map(VulkanTimer::of));
        let entry = Entry { tick, command, waits: semaphores, needs_barrier, timer };
        // SAFETY: the caller vouches for the command and the tick, and the waits are submitted.
        let is_waiting = unsafe { lock(&self.batcher).add(entry)? };
        ordering.commit(self.number, tick, &plan);
        if is_waiting {
            self.deadline.arm();
        }
        Ok(())
    }

    fn completed(&self) -> Result<u64> {
        lock(&self.batcher).poll()
    }

    fn wait(&self, tick: u64) -> Result<()> {
        let batch_end = lock(&self.batcher).flush_through(tick)?;
        self.progress.wait(batch_end)?;
        lock(&self.batcher).read_progress().map(drop)
    }

    fn open_gate(&self, number: u64) -> Result<()> {
        // SAFETY: gates are opened in order, so the value rises, and nothing else signals it.
        unsafe { self.gate.signal(number) }
    }
}

#[cfg(test)]
mod tests;
