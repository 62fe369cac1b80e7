//! Captured commands, bound to memory of their own and ready to run again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, mem};

use smallvec::SmallVec;

use crate::hal::backend::LoadedGraph;
use crate::hal::command::{Command, Dispatch, GraphStep, Region};
use crate::host::process_id::process_id;
use crate::runtime::cpu::routine::{Bytes, Routine};
use crate::runtime::graph::arena_plan::{self, Intermediate};
use crate::runtime::graph::capture::{self, Action, Capture, Purpose};
use crate::runtime::guard;
use crate::runtime::kernel::arguments::write_addresses;
use crate::runtime::kernel::launch::images_among;
use crate::schedule::hazards::{Mode, Use};
use crate::{Buffer, Error, Event, Kernel, Queue, Result};

/// A sequence of commands that runs as one.
pub struct Replay {
    queue: Queue,
    /// All the memory that the commands touch, with one entry for each block.
    memory: Vec<(Buffer, Mode)>,
    program: Program,
    commands: usize,
    arena_bytes: usize,
}

enum Program {
    Host(Vec<(Arc<Routine>, Vec<Bytes>)>),
    Device(Arc<Recorded>),
}

/// The driver's graph and its kernels, which each submission keeps alive.
struct Recorded {
    graph: Box<LoadedGraph>,
    _kernels: Vec<Kernel>,
    /// The process that recorded it.
    process: u32,
}

impl Drop for Recorded {
    fn drop(&mut self) {
        if self.process != process_id() {
            // Destroying the graph calls the driver, which can hang in a forked child.
            mem::forget(mem::replace(&mut self.graph, Box::new(())));
        }
    }
}

struct BoundStep {
    action: Action,
    operands: Vec<(Buffer, Mode)>,
}

impl Replay {
    /// Records the commands that `body` gives to the device of `queue`, without running them.
    /// Whatever `body` allocates and drops again moves to an arena. Replays use all other buffers
    /// in place.
    ///
    /// # Errors
    /// Those of `body`; or if memory runs out, or the driver fails.
    pub fn record(queue: &Queue, body: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (mut capture, outcome) = Capture::run(queue.device(), Purpose::Replay, &[], body)?;
        outcome?;
        capture.keep_survivors();
        let (steps, arena_bytes) = bind(&mut capture, queue)?;
        let (memory, commands) = (footprint(&steps), steps.len());
        let program = if queue.is_host() { for_host(steps) } else { for_device(queue, steps)? };
        Ok(Self { queue: queue.clone(), memory, program, commands, arena_bytes })
    }

    /// How many kernels, copies and fills a replay runs.
    pub fn command_count(&self) -> usize {
        self.commands
    }

    /// The memory that the intermediates share.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    /// Copies the first buffer of each pair to the second, and then runs the commands.
    ///
    /// # Errors
    /// If the buffers of a pair differ in size or device, a destination overlaps another of the
    /// buffers, or the device fails.
    pub fn run(&self, copies: &[[Buffer; 2]]) -> Result<Event> {
        let device = self.queue.device();
        capture::refuse("replay", device)?;
        for [source, destination] in copies {
            [source, destination]
                .iter()
                .try_for_each(|b| device.expect_same("replay", b.device()))?;
            crate::runtime::queue::transfer::check_same_size(
                "replay",
                source.len(),
                destination.len(),
            )?;
            if copies.iter().flatten().filter(|other| other.overlaps(destination)).count() > 1 {
                return Err(Error::Overlap { operation: "replay", with: "another input" });
            }
        }
        let own = self.memory.iter().map(|(buffer, mode)| (buffer, *mode));
        match &self.program {
            Program::Host(steps) => self.queue.on_host(|| {
                copies.iter().try_for_each(|[from, to]| self.queue.copy(from, to).map(drop))?;
                let _leases = guard::lease_all("replay", &own.collect::<SmallVec<[_; 64]>>())?;
                steps.iter().try_for_each(|(routine, bytes)| routine(bytes))
            }),
            Program::Device(recorded) => {
                let copied =
                    copies.iter().flat_map(|[from, to]| [(from, Mode::Read), (to, Mode::Write)]);
                let operands = copied.chain(own);
                let regions: SmallVec<[_; 4]> = (copies.iter())
                    .filter_map(|[from, to]| Some([from.region()?, to.region()?]))
                    .collect();
                let command = Command::Replay {
                    copies: &regions,
                    graph: &*recorded.graph,
                    writes_host_memory: (operands.clone())
                        .any(|(buffer, mode)| mode == Mode::Write && buffer.is_host_visible()),
                };
                let accesses: SmallVec<[_; 64]> =
                    operands.filter_map(|(buffer, mode)| buffer.access(mode)).collect();
                // SAFETY: the copies are checked above, and `memory` covers all that the graph touches.
                unsafe {
                    self.queue.submit_holding("replay", &command, &accesses, Some(recorded.clone()))
                }
            }
        }
    }
}

/// Places the intermediates in arenas, and gives each step its buffers. Also returns the total size
/// of the arenas.
fn bind(capture: &mut Capture, queue: &Queue) -> Result<(Vec<BoundStep>, usize)> {
    let mut lives = BTreeMap::<usize, Intermediate>::new();
    for (at, step) in capture.steps.iter().enumerate() {
        for &(number, _) in &step.operands {
            let block = &capture.blocks[number];
            if let (None, Some(made)) = (&block.held, &block.made) {
                let first = Intermediate { bytes: made.len(), steps: at..at };
                lives.entry(number).or_insert(first).steps.end = at + 1;
            }
        }
    }
    let intermediates: Vec<_> = lives.values().cloned().collect();
    let (slots, sizes) = arena_plan::plan(&intermediates, queue.device().limits().buffer_bytes);
    let slots: BTreeMap<_, _> = lives.into_keys().zip(slots).collect();
    let arenas = sizes.iter().map(|&bytes| queue.allocate(bytes)).collect::<Result<Vec<_>>>()?;

    let buffer = |(number, Use { range, mode }): (usize, Use)| {
        let block = &capture.blocks[number];
        if let Some(held) = &block.held {
            return Ok((Buffer::of(held.clone(), range, queue), mode));
        }
        let (slot, made) = (slots[&number], block.made.as_ref().expect("it is an intermediate"));
        let start = slot.offset + range.start - made.start;
        Ok((arenas[slot.arena].slice(start..start + range.len())?, mode))
    };
    let steps = std::mem::take(&mut capture.steps).into_iter().map(|step| {
        let operands = step.operands.into_iter().map(buffer).collect::<Result<_>>()?;
        Ok(BoundStep { action: step.action, operands })
    });
    Ok((steps.collect::<Result<_>>()?, sizes.iter().sum()))
}

/// For each block, the range that covers all its uses, and whether any of them writes.
fn footprint(steps: &[BoundStep]) -> Vec<(Buffer, Mode)> {
    let mut blocks = BTreeMap::new();
    for (buffer, mode) in steps.iter().flat_map(|step| &step.operands) {
        let Some(access) = buffer.access(*mode) else { continue };
        let first = (access.allocation, access.used.clone(), buffer.queue());
        let (_, all, _) = blocks.entry(Arc::as_ptr(access.allocation)).or_insert(first);
        let range = access.used.range;
        all.range = all.range.start.min(range.start)..all.range.end.max(range.end);
        if *mode == Mode::Write {
            all.mode = Mode::Write;
        }
    }
    (blocks.into_values())
        .map(|(allocation, all, queue)| {
            (Buffer::of(allocation.clone(), all.range, queue), all.mode)
        })
        .collect()
}

fn for_host(steps: Vec<BoundStep>) -> Program {
    let step = |BoundStep { action, operands }| {
        let Action::Host(routine) = action else { unreachable!("the host has no commands") };
        (routine, operands.iter().map(|(buffer, _)| Bytes::of(buffer)).collect())
    };
    Program::Host(steps.into_iter().map(step).collect())
}

fn for_device(queue: &Queue, mut steps: Vec<BoundStep>) -> Result<Program> {
    let mut kernels = Vec::new();
    for BoundStep { action, operands } in &mut steps {
        if let Action::Dispatch { kernel, arguments, .. } = action {
            write_addresses(&kernel.0.source, operands.iter().map(|(buffer, _)| buffer), arguments);
            kernels.push(kernel.clone());
        }
    }
    let images: Vec<_> = (steps.iter())
        .map(|step| images_among(step.operands.iter().map(|(buffer, mode)| (buffer, *mode))))
        .collect();
    let mut since_barrier = 0;
    let commands = steps.iter().zip(&images).enumerate().map(|(at, (step, images))| {
        let needs_barrier =
            steps[since_barrier..at].iter().any(|earlier| earlier.conflicts_with(step));
        if needs_barrier {
            since_barrier = at;
        }
        let region =
            |at: usize| -> Region<'_> { step.operands[at].0.region().expect("it is not empty") };
        let command = match step.action {
            Action::Operation(_) => unreachable!("only a trace has whole operations"),
            Action::Host(_) => unreachable!("a GPU runs no routines"),
            Action::Copy => Command::Copy { source: region(0), destination: region(1) },
            Action::CopyRows(rows) => {
                Command::CopyRows { source: region(0), destination: region(1), rows }
            }
            Action::Fill(word) => Command::Fill { destination: region(0), word },
            Action::Gemm(gemm) => Command::Gemm { gemm, regions: [0, 1, 2, 3].map(region) },
            Action::Dispatch {
                ref kernel,
                ref arguments,
                groups,
                group_size,
                shared_memory_bytes,
                work,
            } => Command::Dispatch(Dispatch {
                kernel: &*kernel.0.loaded,
                arguments,
                images,
                groups,
                group_size,
                shared_memory_bytes,
                work,
                writes_host_memory: false,
            }),
        };
        GraphStep { command, needs_barrier }
    });
    // SAFETY: each command was checked when it was logged, and its memory has moved to places of the same
    // size and alignment. Submissions keep that memory and the kernels.
    let graph = unsafe { queue.device().backend().record(&commands.collect::<Vec<_>>())? };
    Ok(Program::Device(Arc::new(Recorded { graph, _kernels: kernels, process: process_id() })))
}

impl BoundStep {
    fn conflicts_with(&self, other: &Self) -> bool {
        self.operands.iter().any(|(ours, our_mode)| {
            (other.operands.iter()).any(|(theirs, their_mode)| {
                [our_mode, their_mode].contains(&&Mode::Write) && ours.overlaps(theirs)
            })
        })
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Replay({} commands on {})", self.commands, self.queue.device())
    }
}
