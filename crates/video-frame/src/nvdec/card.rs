//! The hardware decoders of one GPU, which all videos share.
//!
//! Decoders are kept from run to run. The GPU's number of engines and its memory limit how many
//! exist, and how much memory they use. Idle decoders are freed with the device's other caches, and
//! when the device closes.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use core_types::Device;
use core_types::internal::lock;

use super::Demand;
use super::api::{Capabilities, Context};
use super::cost::{self, Choice, Load};
use super::hardware::HardwareDecoder;
use super::shape::{Coding, Shape};
use crate::error::Fault;
use crate::progress::{Stage, report};

/// Decoders use at most `1 / PARTS_OF_MEMORY` of the GPU's memory, unless a single decoder needs
/// more.
const PARTS_OF_MEMORY: usize = 8;
/// Each engine serves one run at a time, and also this many sequential reads, which pause between
/// requests.
const SEQUENTIAL_READS_PER_ENGINE: usize = 2;
/// This limit includes idle decoders.
const DECODERS_PER_ENGINE: usize = 1 + SEQUENTIAL_READS_PER_ENGINE;
/// A decoder's capacity is rounded up to the largest block size of any codec, so that more streams
/// fit it.
const BLOCK_SIDE: usize = 128;
/// How often a run that is waiting for a decoder checks for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Card {
    state: Mutex<State>,
    lease_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// The least recently used is first.
    idle: Vec<HardwareDecoder>,
    capabilities: HashMap<Coding, Capabilities>,
    /// The leases that end with their run.
    runs: Leases,
    /// The leases of sequential reads, which are kept between requests. No run waits for these,
    /// because they may never end.
    sequential_reads: Leases,
    /// These three fields are described in [`Load`].
    creating: usize,
    backlog: f64,
    forgone: f64,
}

#[derive(Clone, Copy, Default)]
struct Leases {
    count: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Limits {
    engines: usize,
    bytes: usize,
}

impl State {
    /// The smallest idle decoder that is large enough for `shape`.
    fn best_idle(&self, shape: Shape) -> Option<usize> {
        let fitting =
            (0..self.idle.len()).rev().filter(|&at| self.idle[at].capacity().holds(shape));
        fitting.min_by_key(|&at| self.idle[at].capacity().size.iter().product::<usize>())
    }

    fn has_room_for_run(&self, bytes: usize, limits: Limits) -> bool {
        let Self { runs, sequential_reads, .. } = self;
        runs.count == 0
            || runs.count < limits.engines
                && runs.bytes + sequential_reads.bytes + bytes <= limits.bytes
    }

    fn has_room_for_sequential_read(&self, bytes: usize, limits: Limits) -> bool {
        let Self { runs, sequential_reads, .. } = self;
        sequential_reads.count < SEQUENTIAL_READS_PER_ENGINE * limits.engines
            && sequential_reads.bytes + bytes <= limits.bytes / 2
            && runs.bytes + sequential_reads.bytes + bytes <= limits.bytes
    }

    fn leases(&mut self, is_sequential: bool) -> &mut Leases {
        if is_sequential { &mut self.sequential_reads } else { &mut self.runs }
    }

    /// Removes and returns the idle decoders that exceed the limits.
    fn surplus(&mut self, limits: Limits) -> Vec<HardwareDecoder> {
        let (mut count, mut bytes) = (
            self.runs.count + self.sequential_reads.count,
            self.runs.bytes + self.sequential_reads.bytes,
        );
        let is_allowed = |decoder: &&HardwareDecoder| {
            (count, bytes) = (count + 1, bytes + decoder.capacity().bytes());
            count == 1 || count <= DECODERS_PER_ENGINE * limits.engines && bytes <= limits.bytes
        };
        let allowed = self.idle.iter().rev().take_while(is_allowed).count();
        self.idle.drain(..self.idle.len() - allowed).collect()
    }
}

impl Card {
    /// Leases one of the device's decoders, or returns `None` if the CPU should decode the run.
    pub(super) fn lend(
        device: &Device,
        shape: Shape,
        demand: Demand,
    ) -> Result<Option<Lease>, Fault> {
        let card = device.attachment::<Self>();
        let memory = device.info().memory_bytes().map_or(0, |bytes| bytes as usize);
        loop {
            let mut state = lock(&card.state);
            let capabilities = state.capabilities.get(&shape.coding).copied();
            capabilities.iter().try_for_each(|of| shape.check_support(of))?;
            // Old drivers leave the number of engines at zero.
            let engines = capabilities.map_or(1, |of| usize::from(of.engines).max(1));
            let limits = Limits { engines, bytes: memory / PARTS_OF_MEMORY };
            let idle = state.best_idle(shape);
            let capacity = match (idle, &capabilities) {
                (Some(at), _) => state.idle[at].capacity(),
                (None, Some(capabilities)) => capacity_for(shape, &state.idle, capabilities),
                (None, None) => shape,
            };
            let is_sequential = demand.is_sequential
                && state.has_room_for_sequential_read(capacity.bytes(), limits);
            let load = Load {
                engines,
                running: state.runs.count + state.sequential_reads.count,
                has_room: is_sequential || state.has_room_for_run(capacity.bytes(), limits),
                is_warm: idle.is_some(),
                creating: state.creating,
                backlog: state.backlog,
                forgone: state.forgone,
            };
            let choice = match (demand.is_forced, load.has_room) {
                (true, true) => Choice::Nvdec,
                (true, false) => Choice::Wait,
                // A sequential read that cannot keep its decoder would restart from a key frame at
                // each request.
                (false, _) if demand.is_sequential && !is_sequential => return Ok(None),
                (false, _) => cost::choose(demand.estimate, demand.later_seconds, load),
            };
            let seconds = demand.estimate.on_engine;
            match (choice, capabilities) {
                (Choice::Cpu { forgone }, _) => {
                    state.forgone += forgone;
                    return Ok(None);
                }
                // The library is loaded only now that it is needed. The loop then chooses again,
                // with the real capabilities.
                (_, None) => {
                    drop(state);
                    let capabilities = shape.coding.capabilities(Context::of(device)?)?;
                    lock(&card.state).capabilities.insert(shape.coding, capabilities);
                }
                (Choice::Wait, _) => {
                    state.backlog += seconds;
                    let woken = card.lease_ended.wait_timeout(state, POLL_INTERVAL);
                    woken.unwrap_or_else(PoisonError::into_inner).0.backlog -= seconds;
                    report(Stage::Waiting, 0, None)?;
                }
                (Choice::Nvdec, Some(capabilities)) => {
                    let context = Context::of(device)?;
                    let decoder = idle.map(|at| state.idle.remove(at));
                    let account = Account { is_sequential, seconds, bytes: capacity.bytes() };
                    account.open(&mut state);
                    let is_creating = decoder.is_none();
                    if is_creating {
                        (state.creating, state.forgone) = (state.creating + 1, 0.0);
                    }
                    let surplus = state.surplus(limits);
                    // Destroying a decoder is slow, so the lock is released first.
                    drop((state, surplus));
                    return Ok(Some(Lease {
                        card: Arc::downgrade(&card),
                        context,
                        capabilities,
                        limits,
                        account,
                        capacity,
                        decoder,
                        is_creating,
                    }));
                }
            }
        }
    }
}

/// The capacity of a new decoder for `shape`. It also covers an idle decoder that proved too small,
/// so that files of many sizes soon need no more decoders.
fn capacity_for(shape: Shape, idle: &[HardwareDecoder], capabilities: &Capabilities) -> Shape {
    let rounded = shape.size.map(|side| side.next_multiple_of(BLOCK_SIDE));
    let too_small =
        idle.iter().map(HardwareDecoder::capacity).rfind(|of| of.coding == shape.coding);
    let joined = too_small.map(|other| [0, 1].map(|axis| other.size[axis].max(rounded[axis])));
    let mut capacities = joined.into_iter().chain([rounded]).map(|size| Shape { size, ..shape });
    capacities.find(|capacity| capacity.check_support(capabilities).is_ok()).unwrap_or(shape)
}

/// A lease's contribution to the totals in its card's state.
#[derive(Clone, Copy)]
struct Account {
    is_sequential: bool,
    seconds: f64,
    bytes: usize,
}

impl Account {
    fn open(self, state: &mut State) {
        let Leases { count, bytes } = *state.leases(self.is_sequential);
        *state.leases(self.is_sequential) = Leases { count: count + 1, bytes: bytes + self.bytes };
        state.backlog += self.seconds;
    }

    fn close(self, state: &mut State) {
        let Leases { count, bytes } = *state.leases(self.is_sequential);
        *state.leases(self.is_sequential) = Leases { count: count - 1, bytes: bytes - self.bytes };
        state.backlog -= self.seconds;
    }
}

/// The exclusive use of one decoder, which returns to the card when the lease is dropped. The
/// device must still be open then.
pub(super) struct Lease {
    /// Weak, so that releasing the device's memory frees the idle decoders at once.
    card: Weak<Card>,
    context: Context,
    capabilities: Capabilities,
    limits: Limits,
    account: Account,
    capacity: Shape,
    /// A new decoder is created only after the parser has reported what the stream needs.
    decoder: Option<HardwareDecoder>,
    /// Whether the card counts this lease's decoder as still being created.
    is_creating: bool,
}

impl Lease {
    pub(super) fn coding(&self) -> Coding {
        self.capacity.coding
    }

    pub(super) fn is_sequential(&self) -> bool {
        self.account.is_sequential
    }

    pub(super) fn decoder(&self) -> Option<&HardwareDecoder> {
        self.decoder.as_ref()
    }

    /// Creates or reconfigures the decoder for a sequence of this shape.
    pub(super) fn configure(&mut self, shape: Shape) -> Result<(), Fault> {
        shape.check_support(&self.capabilities)?;
        if let Some(decoder) = self.decoder.as_mut().filter(|of| of.capacity().holds(shape))
            && decoder.reconfigure(shape).is_ok()
        {
            return Ok(());
        }
        // The old decoder is freed first, so that two decoders' memory is never held at once.
        self.decoder = None;
        let capacity = if self.capacity.holds(shape) { self.capacity.size } else { shape.size };
        self.decoder = Some(HardwareDecoder::new(self.context, shape, capacity)?);
        if let Some(card) = self.card.upgrade() {
            lock(&card.state).creating -= usize::from(std::mem::take(&mut self.is_creating));
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A broken decoder is destroyed before its slot is given to another run.
        let decoder = self.decoder.take().filter(|decoder| !decoder.has_failed());
        let Some(card) = self.card.upgrade() else { return };
        let mut state = lock(&card.state);
        self.account.close(&mut state);
        state.creating -= usize::from(self.is_creating);
        state.idle.extend(decoder);
        let surplus = state.surplus(self.limits);
        drop((state, surplus));
        card.lease_ended.notify_all();
    }
}
