//! The first half of recording a graph: running the user's code once, and noting what it does.
//!
//! A trace holds tensor operations whole, so that they can still be fused, and all other work as
//! its commands. The second half is [`Replay::record`](super::replay::Replay::record).

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::runtime::graph::capture::{self, Action, Capture, Purpose, Tracked};
use crate::schedule::hazards::{Mode, Use};
use crate::{Buffer, Device, Queue, Result};

/// The steps that one thread ran on one device, and the blocks of memory that they used.
pub struct Trace {
    capture: Capture,
    queue: Queue,
}

/// A block of memory that a trace used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum TracedBlock {
    /// It was allocated and dropped during the trace, and had this size.
    Intermediate { bytes: usize },
    /// Replays must use this very memory. It `is_aliased` if it overlaps another such block, as
    /// two imports of one array do. It `varies` if it is an input, or a step writes it.
    Kept { is_aliased: bool, varies: bool },
}

/// The memory of one operand of a step.
#[derive(Clone, Debug)]
pub struct TracedOperand {
    /// The block's position in [`Trace::blocks`].
    pub block: usize,
    /// The part of the block that the step uses.
    pub bytes: Range<usize>,
    /// Whether the step may write it.
    pub is_written: bool,
}

/// Whether this thread is making a [`Trace`] on `device`.
pub fn is_tracing(device: &Device) -> bool {
    matches!(capture::purpose(device), Some(Purpose::Trace | Purpose::DryTrace))
}

/// Calls `run`, and adds it to this thread's trace as one step that `description` describes. Each
/// operand comes with whether it is written, and none is empty.
///
/// # Errors
/// Those of `run`; or if it would write a constant of the graph.
pub fn traced(
    operation: &'static str,
    description: impl Any,
    operands: &[(&Buffer, bool)],
    run: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let accesses = operands.iter().map(|&(buffer, is_written)| {
        buffer.access(if is_written { Mode::Write } else { Mode::Read }).expect("it is not empty")
    });
    let action = || Ok(Some(Action::Operation(Arc::new(description))));
    capture::logging(operation, operands[0].0.device(), action, &Vec::from_iter(accesses), run)
}

impl Trace {
    /// Runs `body`, and traces what this thread does on the device of `queue`. Beside its value,
    /// `body` returns its output buffers. Those are kept, as is any other buffer that outlives it.
    ///
    /// # Errors
    /// Those of `body`; or if an output is on another device.
    pub fn record<T>(
        queue: &Queue,
        inputs: &[Buffer],
        body: impl FnOnce() -> Result<(T, Vec<Buffer>)>,
    ) -> Result<(Self, T)> {
        Self::capture(queue, Purpose::Trace, inputs, body)
    }

    /// As [`record`](Self::record), but the steps are only noted, and compute nothing.
    ///
    /// # Errors
    /// Those of `body`.
    pub fn record_dry<T>(
        queue: &Queue,
        inputs: &[Buffer],
        body: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        Self::capture(queue, Purpose::DryTrace, inputs, || Ok((body()?, Vec::new())))
    }

    fn capture<T>(
        queue: &Queue,
        purpose: Purpose,
        inputs: &[Buffer],
        body: impl FnOnce() -> Result<(T, Vec<Buffer>)>,
    ) -> Result<(Self, T)> {
        let (mut capture, outcome) = Capture::run(queue.device(), purpose, inputs, body)?;
        let (value, outputs) = outcome?;
        for output in &outputs {
            queue.device().expect_same("record", output.device())?;
            output.access(Mode::Write).inspect(|access| capture.keep(access.allocation));
        }
        capture.keep_survivors();
        Ok((Self { capture, queue: queue.clone() }, value))
    }

    /// The blocks that the steps refer to by position.
    pub fn blocks(&self) -> Vec<TracedBlock> {
        let blocks = &self.capture.blocks;
        let addresses = |(number, block): (usize, &Tracked)| {
            let held = block.held.as_ref().filter(|held| held.block().image.is_none())?;
            let whole = Buffer::of(held.clone(), 0..held.block().size(), &self.queue);
            Some((whole.address(), whole.address() + whole.len() as u64, number))
        };
        let mut kept = Vec::from_iter(blocks.iter().enumerate().filter_map(addresses));
        kept.sort_unstable();
        let mut is_aliased = vec![false; blocks.len()];
        // The end and the number of the block that reaches furthest so far.
        let mut furthest = (0, 0);
        for (start, end, number) in kept {
            if start < furthest.0 {
                (is_aliased[furthest.1], is_aliased[number]) = (true, true);
            }
            furthest = furthest.max((end, number));
        }
        let describe = |(block, is_aliased): (&Tracked, bool)| match allocated_range(block) {
            Some(range) => TracedBlock::Intermediate { bytes: range.len() },
            None => TracedBlock::Kept { is_aliased, varies: block.varies },
        };
        blocks.iter().zip(is_aliased).map(describe).collect()
    }

    /// How many steps there are.
    pub fn step_count(&self) -> usize {
        self.capture.steps.len()
    }

    /// The description that [`traced`] was given for a step, or `None` if the step is a command.
    pub fn description(&self, step: usize) -> Option<&dyn Any> {
        match &self.capture.steps[step].action {
            Action::Operation(description) => Some(&**description),
            _ => None,
        }
    }

    /// The operands of a step, in the order in which it was given them.
    pub fn operands(&self, step: usize) -> impl Iterator<Item = TracedOperand> {
        self.capture.steps[step].operands.iter().map(|(block, Use { range, mode })| {
            let start = allocated_range(&self.capture.blocks[*block]).map_or(0, |made| made.start);
            let bytes = range.start - start..range.end - start;
            TracedOperand { block: *block, bytes, is_written: *mode == Mode::Write }
        })
    }

    /// These bytes of a kept block, or `None` if the block is an intermediate.
    pub fn kept_buffer(&self, block: usize, bytes: Range<usize>) -> Option<Buffer> {
        Some(Buffer::of(self.capture.blocks[block].held.clone()?, bytes, &self.queue))
    }

    /// Adds a step that is a command to the replay which this thread is recording.
    ///
    /// # Errors
    /// If it writes a constant of that replay.
    ///
    /// # Safety
    /// There is a buffer for each of the step's [`operands`](Self::operands), of the same size and
    /// alignment, and two overlap only as those did.
    pub unsafe fn repeat(&self, step: usize, buffers: &[Buffer]) -> Result<()> {
        let (step, device) = (&self.capture.steps[step], self.queue.device());
        assert!(capture::purpose(device) == Some(Purpose::Replay), "no replay is being recorded");
        let accesses = buffers.iter().zip(&step.operands);
        let accesses =
            Vec::from_iter(accesses.filter_map(|(buffer, (_, used))| buffer.access(used.mode)));
        capture::logging("record", device, || Ok(Some(step.action.clone())), &accesses, || Ok(()))
    }
}

/// What was allocated of a block, if it is an intermediate.
fn allocated_range(block: &Tracked) -> Option<&Range<usize>> {
    block.made.as_ref().filter(|_| block.held.is_none())
}

impl fmt::Debug for Trace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Trace({} steps on {})", self.step_count(), self.queue.device())
    }
}
