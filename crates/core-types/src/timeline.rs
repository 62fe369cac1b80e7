//! A stream, with the resources that its unfinished commands hold.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::allocation::Allocation;
use crate::backend::{Command, Stream, Wait};
use crate::kernel::Kernel;
use crate::sync::lock;
use crate::{MemoryKind, Result};

/// A host that outruns the device waits at these bounds, so that memory stays flat.
const MOST_COMMANDS_IN_FLIGHT: usize = 64;
const MOST_PINNED_BYTES_IN_FLIGHT: usize = 64 << 20;

/// What one command keeps alive.
pub(crate) struct Resources {
    pub(crate) allocations: SmallVec<[Arc<Allocation>; 4]>,
    #[expect(dead_code, reason = "held only to be dropped late")]
    pub(crate) kernel: Option<Kernel>,
}

impl Resources {
    fn pinned_bytes(&self) -> usize {
        let blocks = self.allocations.iter().map(|allocation| allocation.block());
        blocks.filter(|block| block.kind == MemoryKind::Pinned).map(|block| block.size).sum()
    }
}

pub(crate) struct Timeline {
    stream: Box<dyn Stream>,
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
    pub(crate) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, in_flight: Mutex::default(), completed: AtomicU64::new(0) }
    }

    pub(crate) fn stream(&self) -> &dyn Stream {
        &*self.stream
    }

    /// Answers from what is known already, without asking the driver.
    pub(crate) fn has_completed(&self, tick: u64) -> bool {
        self.completed.load(Ordering::Acquire) >= tick
    }

    /// Submits `command`, and returns its tick.
    ///
    /// # Safety
    /// The conditions of [`Stream::submit`] on the command and the waits hold, and `resources`
    /// owns all that the command uses.
    pub(crate) unsafe fn submit(
        &self,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        resources: Resources,
    ) -> Result<u64> {
        let mut in_flight = lock(&self.in_flight);
        let tick = in_flight.submitted + 1;
        // SAFETY: the lock keeps calls apart and in order, and the resources are kept below.
        unsafe { self.stream.submit(tick, command, waits)? };
        in_flight.submitted = tick;
        in_flight.pinned_bytes += resources.pinned_bytes();
        in_flight.commands.push_back(resources);
        Ok(tick)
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
        let newest = lock(&self.in_flight).submitted;
        self.wait(newest)
    }

    /// Waits until one more command is within the bounds.
    pub(crate) fn make_room(&self) -> Result<()> {
        self.poll()?;
        loop {
            let in_flight = lock(&self.in_flight);
            let count = in_flight.commands.len();
            let holds_too_much = count > 1 && in_flight.pinned_bytes > MOST_PINNED_BYTES_IN_FLIGHT;
            if count < MOST_COMMANDS_IN_FLIGHT && !holds_too_much {
                return Ok(());
            }
            let oldest = in_flight.oldest_tick();
            drop(in_flight);
            self.wait(oldest)?;
        }
    }

    fn retire(&self, completed: u64) {
        let mut in_flight = lock(&self.in_flight);
        while in_flight.oldest_tick() <= completed
            && let Some(resources) = in_flight.commands.pop_front()
        {
            in_flight.pinned_bytes -= resources.pinned_bytes();
        }
        self.completed.fetch_max(completed, Ordering::AcqRel);
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if self.wait_idle().is_err() {
            // The device may still be using these.
            mem::forget(mem::take(&mut lock(&self.in_flight).commands));
        }
    }
}
