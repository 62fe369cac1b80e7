//! A stream, with the resources that its unfinished commands hold.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::allocation::Allocation;
use crate::backend::{Stream, StreamOrigin, Timer, Wait};
use crate::command::Command;
use crate::gate::Gatekeeper;
use crate::hazards::Point;
use crate::sync::lock;
use crate::{Error, MemoryKind, Result};

/// A host that outruns the device waits at these bounds, so that memory stays flat.
const MOST_COMMANDS_IN_FLIGHT: usize = 64;
const MOST_PINNED_BYTES_IN_FLIGHT: usize = 64 << 20;
/// Asking a driver what is complete costs a good part of a launch.
const COMMANDS_PER_POLL: usize = 8;

/// What one command keeps alive.
#[derive(Default)]
pub(crate) struct Resources {
    pub(crate) allocations: SmallVec<[Arc<Allocation>; 4]>,
    /// A kernel, or a graph.
    pub(crate) code: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) timer: Option<Arc<dyn Timer>>,
}

impl Resources {
    fn pinned_bytes(&self) -> usize {
        let blocks = self.allocations.iter().map(|allocation| allocation.block());
        blocks.filter(|block| block.kind == MemoryKind::Pinned).map(|block| block.size).sum()
    }
}

pub(crate) struct Timeline {
    pub(crate) number: usize,
    pub(crate) origin: StreamOrigin,
    pub(crate) gatekeeper: Gatekeeper,
    stream: Arc<dyn Stream>,
    in_flight: Mutex<InFlight>,
    /// The newest tick that the host has seen complete.
    completed: AtomicU64,
}

#[derive(Default)]
struct InFlight {
    /// The resources of the newest ticks, ending with `submitted`.
    commands: VecDeque<Resources>,
    submitted: u64,
    pinned_bytes: usize,
}

impl InFlight {
    fn oldest_tick(&self) -> u64 {
        self.submitted + 1 - self.commands.len() as u64
    }
}

impl Timeline {
    pub(crate) fn new(number: usize, origin: StreamOrigin, stream: Box<dyn Stream>) -> Self {
        let (gatekeeper, in_flight, completed) = Default::default();
        Self { number, origin, gatekeeper, stream: stream.into(), in_flight, completed }
    }

    pub(crate) fn stream(&self) -> &Arc<dyn Stream> {
        &self.stream
    }

    /// The last command that was submitted; its tick is 0 if there is none.
    pub(crate) fn newest(&self) -> Point {
        Point { stream: self.number, tick: lock(&self.in_flight).submitted }
    }

    /// Answers from what is known already, without asking the driver.
    pub(crate) fn has_completed(&self, tick: u64) -> bool {
        self.completed.load(Ordering::Acquire) >= tick
    }

    /// Submits `command`.
    ///
    /// # Safety
    /// The conditions of [`Stream::submit`] on the command and the waits hold, and `resources`
    /// owns all that the command uses.
    pub(crate) unsafe fn submit(
        &self,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        resources: Resources,
    ) -> Result<Point> {
        let mut in_flight = lock(&self.in_flight);
        let tick = in_flight.submitted + 1;
        // SAFETY: the lock keeps calls apart and in order, and the resources are kept below.
        unsafe { self.stream.submit(tick, command, waits, resources.timer.as_deref())? };
        in_flight.submitted = tick;
        in_flight.pinned_bytes += resources.pinned_bytes();
        in_flight.commands.push_back(resources);
        Ok(Point { stream: self.number, tick })
    }

    /// Releases what finished commands hold.
    pub(crate) fn poll(&self) -> Result<()> {
        if !lock(&self.in_flight).commands.is_empty() {
            self.retire(self.stream.completed()?);
        }
        Ok(())
    }

    pub(crate) fn wait(&self, tick: u64) -> Result<()> {
        if !self.has_completed(tick) {
            self.stream.wait(tick)?;
            self.retire(tick);
        }
        Ok(())
    }

    pub(crate) fn wait_idle(&self) -> Result<()> {
        self.wait(self.newest().tick)
    }

    /// Waits until one more command is within the bounds.
    pub(crate) fn make_room(&self) -> Result<()> {
        let mut has_polled = false;
        loop {
            let in_flight = lock(&self.in_flight);
            let count = in_flight.commands.len();
            let holds_too_much = count > 1 && in_flight.pinned_bytes > MOST_PINNED_BYTES_IN_FLIGHT;
            let oldest = in_flight.oldest_tick();
            drop(in_flight);
            if !has_polled && count > 0 && count.is_multiple_of(COMMANDS_PER_POLL) {
                has_polled = true;
                self.poll()?;
            } else if count >= MOST_COMMANDS_IN_FLIGHT || holds_too_much {
                self.wait(oldest)?;
            } else {
                return Ok(());
            }
        }
    }

    fn retire(&self, completed: u64) {
        // Dropped after the lock, because that can block in the driver, or run an owner's code.
        let mut retired = SmallVec::<[Resources; 2]>::new();
        let mut in_flight = lock(&self.in_flight);
        while in_flight.oldest_tick() <= completed
            && let Some(resources) = in_flight.commands.pop_front()
        {
            in_flight.pinned_bytes -= resources.pinned_bytes();
            retired.push(resources);
        }
        self.completed.fetch_max(completed, Ordering::AcqRel);
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if !matches!(self.wait_idle(), Ok(()) | Err(Error::DeviceLost { .. })) {
            // The device may still be using these.
            mem::forget(mem::take(&mut lock(&self.in_flight).commands));
        }
    }
}
