//! A stream, with the resources that its unfinished commands hold.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::hal::backend::{Stream, StreamOrigin, Timer, Wait};
use crate::hal::command::Command;
use crate::host::sync::lock;
use crate::schedule::allocation::Allocation;
use crate::schedule::block::{Block, Storage};
use crate::schedule::gate::Gatekeeper;
use crate::schedule::hazards::Point;
use crate::{Error, MemoryKind, Result};

/// Backpressure: a host that runs ahead of the device waits at these bounds, so that memory use
/// does not grow.
const MAX_COMMANDS_IN_FLIGHT: usize = 64;
const MAX_PINNED_BYTES_IN_FLIGHT: usize = 64 << 20;
/// This bounds the memory that only unfinished commands keep alive: another library's, and blocks
/// that the pool has evicted. A block may be of any size, so the bound is raised to
/// `ABANDONED_BLOCKS_ALLOWED` times the largest of them.
const MAX_ABANDONED_BYTES: usize = 256 << 20;
const ABANDONED_BLOCKS_ALLOWED: usize = 4;
/// Polling a driver costs a good part of a launch's time, so it is done only once in this many
/// commands.
const COMMANDS_PER_POLL: usize = 8;
/// When a stream is full the host waits for this many commands at once, so that it need not sleep
/// once for each.
const COMMANDS_PER_WAIT: u64 = 16;

/// What one command keeps alive.
#[derive(Default)]
pub(crate) struct Resources {
    /// Memory that the pool may give to a new owner meanwhile.
    storage: SmallVec<[Arc<Storage>; 4]>,
    /// Memory that stays out of the pool until the command is complete.
    allocations: SmallVec<[Arc<Allocation>; 1]>,
    /// A kernel, or a graph.
    pub(crate) code: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) timer: Option<Arc<dyn Timer>>,
}

impl Resources {
    pub(crate) fn hold(&mut self, allocation: &Arc<Allocation>) {
        if allocation.block().is_reused_in_stream_order() {
            self.storage.push(allocation.block().storage.clone());
        } else {
            self.allocations.push(allocation.clone());
        }
    }

    fn pinned_bytes(&self) -> usize {
        let blocks = self.allocations.iter().map(|allocation| allocation.block());
        blocks.filter(|block| block.kind == MemoryKind::Pinned).map(Block::size).sum()
    }

    fn storage_bytes(&self) -> usize {
        self.storage.iter().map(|storage| storage.size).sum()
    }
}

pub(crate) struct Timeline {
    pub(crate) number: usize,
    pub(crate) origin: StreamOrigin,
    gatekeeper: Gatekeeper,
    stream: Arc<dyn Stream>,
    in_flight: Mutex<InFlight>,
    /// The newest tick that the host has seen complete.
    completed: AtomicU64,
}

#[derive(Default)]
struct InFlight {
    /// The resources of each unretired command, oldest first. The last is that of the tick
    /// `submitted`.
    commands: VecDeque<Resources>,
    submitted: u64,
    pinned_bytes: usize,
    /// A block counts once for each command that holds it.
    storage_bytes: usize,
}

impl InFlight {
    fn oldest_tick(&self) -> u64 {
        self.submitted + 1 - self.commands.len() as u64
    }

    fn holds_too_much(&self) -> bool {
        self.commands.len() > 1
            && (self.pinned_bytes > MAX_PINNED_BYTES_IN_FLIGHT
                || self.storage_bytes > MAX_ABANDONED_BYTES && self.holds_too_much_abandoned())
    }

    fn holds_too_much_abandoned(&self) -> bool {
        let held = self.commands.iter().flat_map(|resources| &resources.storage);
        let mut blocks: SmallVec<[(usize, u64); 16]> = (held.filter(|one| one.is_abandoned()))
            .map(|storage| (storage.size, storage.memory.address()))
            .collect();
        // Another library's tensor is wrapped again for each call, so duplicates are removed by
        // address.
        blocks.sort_unstable();
        blocks.dedup();
        let largest = blocks.last().map_or(0, |&(size, _)| size);
        let bytes: usize = blocks.iter().map(|&(size, _)| size).sum();
        bytes > MAX_ABANDONED_BYTES.max(ABANDONED_BLOCKS_ALLOWED * largest)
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

    /// Whether `tick` is already known to be complete. This does not ask the driver.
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
        // SAFETY: the lock serialises the calls, and the resources are kept below.
        unsafe { self.stream.submit(tick, command, waits, resources.timer.as_deref())? };
        in_flight.submitted = tick;
        in_flight.pinned_bytes += resources.pinned_bytes();
        in_flight.storage_bytes += resources.storage_bytes();
        in_flight.commands.push_back(resources);
        Ok(Point { stream: self.number, tick })
    }

    /// Submits a gate, which completes after `tick` of a stream that this stream's driver cannot
    /// wait for.
    pub(crate) fn submit_gate(&self, foreign: Arc<dyn Stream>, tick: u64) -> Result<Point> {
        self.gatekeeper.hold(&self.stream, foreign, tick, |number| {
            // SAFETY: a gate touches no memory.
            unsafe { self.submit(&Command::Gate { number }, &[], Resources::default()) }
        })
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

    /// Blocks until the stream can take one more command without exceeding the bounds on what is in
    /// flight.
    pub(crate) fn wait_for_capacity(&self) -> Result<()> {
        let mut has_polled = false;
        loop {
            let in_flight = lock(&self.in_flight);
            let count = in_flight.commands.len();
            let holds_too_much = in_flight.holds_too_much();
            let oldest = in_flight.oldest_tick();
            drop(in_flight);
            if !has_polled && count > 0 && count.is_multiple_of(COMMANDS_PER_POLL) {
                has_polled = true;
                self.poll()?;
            } else if count >= MAX_COMMANDS_IN_FLIGHT {
                self.wait(oldest + COMMANDS_PER_WAIT - 1)?;
            } else if holds_too_much {
                self.wait(oldest)?;
            } else {
                return Ok(());
            }
        }
    }

    fn retire(&self, completed: u64) {
        // These are dropped after the lock is released, because dropping them can block in the
        // driver, or run the destructor of another library's memory.
        let mut retired = SmallVec::<[Resources; 2]>::new();
        let mut in_flight = lock(&self.in_flight);
        while in_flight.oldest_tick() <= completed
            && let Some(resources) = in_flight.commands.pop_front()
        {
            in_flight.pinned_bytes -= resources.pinned_bytes();
            in_flight.storage_bytes -= resources.storage_bytes();
            retired.push(resources);
        }
        self.completed.fetch_max(completed, Ordering::AcqRel);
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        if !matches!(self.wait_idle(), Ok(()) | Err(Error::DeviceLost { .. })) {
            // The device may still be using these resources, so they are leaked.
            mem::forget(mem::take(&mut lock(&self.in_flight).commands));
        }
    }
}
