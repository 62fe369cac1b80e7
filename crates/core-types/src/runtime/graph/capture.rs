//! Logging the work that one thread gives to one device, so that it can be replayed.
//!
//! Host code runs only during the recording, and not in a replay. So it may create constants, but
//! it may not read any buffer whose contents a replay would change.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use crate::hal::command::{Command, Rows};
use crate::hal::gemm::Gemm;
use crate::runtime::cpu::routine::Routine;
use crate::schedule::allocation::{Access, Allocation};
use crate::schedule::hazards::{Mode, Use};
use crate::{Buffer, Device, Error, Kernel, MemoryKind, Result};

thread_local!(static ACTIVE: RefCell<Option<Capture>> = const { RefCell::new(None) });

/// What a capture does with the work that it logs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The work is logged and also runs. A tensor operation is one step. See `trace.rs`.
    Trace,
    /// As `Trace`, but the work does not run.
    DryTrace,
    /// The work is logged but does not run. Each command of a tensor operation is a step. See
    /// `replay.rs`.
    Replay,
}

pub(crate) struct Capture {
    device: Device,
    purpose: Purpose,
    pub(crate) blocks: Vec<Tracked>,
    /// Each block's position in `blocks`. The weak handle there keeps the address from being
    /// reused.
    numbers: HashMap<*const Allocation, usize>,
    pub(crate) steps: Vec<Step>,
}

pub(crate) struct Tracked {
    pub(crate) allocation: Weak<Allocation>,
    /// Keeps the block alive for replays. `None` for an intermediate, which a replay places in its
    /// arena.
    pub(crate) held: Option<Arc<Allocation>>,
    /// The range that was allocated, if the block was allocated during the capture.
    pub(crate) made: Option<Range<usize>>,
    is_constant: bool,
    is_read: bool,
    /// Whether its contents can differ between replays: it is an input, or a step writes it.
    pub(crate) varies: bool,
}

pub(crate) struct Step {
    pub(crate) action: Action,
    /// Each operand's position in [`Capture::blocks`], and the range and mode of its access.
    pub(crate) operands: Vec<(usize, Use)>,
}

/// A command without its operands.
#[derive(Clone)]
pub(crate) enum Action {
    /// A tensor operation, as the crate that traced it described it.
    Operation(Arc<dyn Any>),
    Host(Arc<Routine>),
    Copy,
    CopyRows(Rows),
    Fill([u8; 4]),
    Gemm(Gemm),
    Dispatch {
        kernel: Kernel,
        arguments: Vec<u8>,
        groups: [u32; 3],
        group_size: [u32; 3],
        shared_memory_bytes: u32,
        work: u64,
    },
}

impl Action {
    /// `None` for a command that only synchronises.
    fn of(
        operation: &'static str,
        command: &Command<'_>,
        kernel: Option<&Kernel>,
    ) -> Result<Option<Self>> {
        Ok(Some(match (*command, kernel) {
            (Command::Marker | Command::Gate { .. } | Command::Follow(_), _) => return Ok(None),
            (Command::Copy { .. }, _) => Self::Copy,
            (Command::CopyRows { rows, .. }, _) => Self::CopyRows(rows),
            (Command::Fill { word, .. }, _) => Self::Fill(word),
            (Command::Gemm { gemm, .. }, _) => Self::Gemm(gemm),
            (Command::Dispatch(dispatch), Some(kernel)) => Self::Dispatch {
                kernel: kernel.clone(),
                arguments: dispatch.arguments.into(),
                groups: dispatch.groups,
                group_size: dispatch.group_size,
                shared_memory_bytes: dispatch.shared_memory_bytes,
                work: dispatch.work,
            },
            _ => return Err(not_recordable(operation)),
        }))
    }
}

impl Capture {
    /// Logs what `body` runs on `device`. Other threads cannot use `inputs` meanwhile.
    pub(crate) fn run<T>(
        device: &Device,
        purpose: Purpose,
        inputs: &[Buffer],
        body: impl FnOnce() -> T,
    ) -> Result<(Self, T)> {
        if ACTIVE.with_borrow(Option::is_some) {
            return Err(Error::invalid("record", "this thread is recording a graph already"));
        }
        let (blocks, numbers, steps) = Default::default();
        let mut capture = Self { device: device.clone(), purpose, blocks, numbers, steps };
        for access in inputs.iter().filter_map(|input| input.access(Mode::Write)) {
            access.allocation.reserve_for_thread(true);
            capture.track(access.allocation).1.varies = true;
        }
        let _restore = Restore(ACTIVE.replace(Some(capture)));
        let outcome = body();
        Ok((ACTIVE.take().expect("the capture is restored after every pause"), outcome))
    }

    fn track(&mut self, allocation: &Arc<Allocation>) -> (usize, &mut Tracked) {
        let number = *self.numbers.entry(Arc::as_ptr(allocation)).or_insert_with(|| {
            self.blocks.push(Tracked {
                allocation: Arc::downgrade(allocation),
                held: Some(allocation.clone()),
                made: None,
                is_constant: false,
                is_read: false,
                varies: false,
            });
            self.blocks.len() - 1
        });
        (number, &mut self.blocks[number])
    }

    /// Makes replays use this allocation itself, rather than a slot in the arena.
    pub(crate) fn keep(&mut self, allocation: &Arc<Allocation>) {
        self.track(allocation).1.held = Some(allocation.clone());
    }

    /// As [`keep`](Self::keep), for each intermediate that somebody still has a handle to.
    pub(crate) fn keep_survivors(&mut self) {
        for block in self.blocks.iter_mut().filter(|block| block.held.is_none()) {
            block.held = block.allocation.upgrade();
        }
    }

    fn admit(
        &mut self,
        operation: &'static str,
        action: Action,
        accesses: &[Access<'_>],
    ) -> Result<Step> {
        let operand = |access: &Access<'_>| {
            let (number, block) = self.track(access.allocation);
            if access.used.mode == Mode::Write && block.is_constant {
                let reason = "a graph cannot write what the host used while it was recorded, \
                              since that happens only once; write to a copy";
                return Err(Error::invalid(operation, reason));
            }
            block.varies |= access.used.mode == Mode::Write;
            block.is_read = true;
            Ok((number, access.used.clone()))
        };
        Ok(Step { action, operands: accesses.iter().map(operand).collect::<Result<_>>()? })
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let live = self.blocks.iter().filter_map(|block| block.allocation.upgrade());
        live.for_each(|allocation| allocation.reserve_for_thread(false));
    }
}

/// Restores the thread's previous capture when it is dropped, also after a panic.
struct Restore(Option<Capture>);

impl Drop for Restore {
    fn drop(&mut self) {
        drop(ACTIVE.replace(self.0.take()));
    }
}

/// Runs `body` outside any recording, for work whose results outlive it, such as a plan's tables.
pub fn without_capture<T>(body: impl FnOnce() -> T) -> T {
    let _restore = Restore(ACTIVE.take());
    body()
}

fn with_capture<T>(device: &Device, body: impl FnOnce(&mut Capture) -> T) -> Option<T> {
    ACTIVE.with_borrow_mut(|active| {
        active.as_mut().filter(|capture| capture.device == *device).map(body)
    })
}

fn not_recordable(operation: &'static str) -> Error {
    Error::invalid(operation, "this cannot be part of a recorded graph")
}

/// Returns an error if this thread is recording on `device`. It is for commands that no graph can
/// hold.
pub(crate) fn refuse(operation: &'static str, device: &Device) -> Result<()> {
    with_capture(device, |_| Err(not_recordable(operation))).unwrap_or(Ok(()))
}

pub(crate) fn note_allocation(buffer: &Buffer) {
    let Some(Access { allocation, used }) = buffer.access(Mode::Write) else { return };
    with_capture(buffer.device(), |capture| {
        allocation.reserve_for_thread(true);
        let block = capture.track(allocation).1;
        block.made = Some(used.range);
        if allocation.block().kind == MemoryKind::Device && allocation.block().image.is_none() {
            block.held = None;
        }
    });
}

/// Checks that the host may use `buffer` during a recording, and marks it as a constant of the
/// graph.
pub(crate) fn note_host_access(operation: &'static str, buffer: &Buffer, mode: Mode) -> Result<()> {
    let Some(access) = buffer.access(mode) else { return Ok(()) };
    let outcome = with_capture(buffer.device(), |capture| {
        let block = capture.track(access.allocation).1;
        if block.varies || mode == Mode::Write && block.is_read {
            let reason = "the host cannot use a tensor of a graph while that is being recorded, \
                          since a replay would not do so again";
            return Err(Error::invalid(operation, reason));
        }
        block.is_constant = true;
        block.held = Some(access.allocation.clone());
        Ok(())
    });
    outcome.unwrap_or(Ok(()))
}

/// Checks that `buffer` may be exported to another library, whose work a replay would not repeat.
///
/// # Errors
/// If this thread is recording a graph, of which `buffer` is an input or a result.
pub fn note_export(buffer: &Buffer) -> Result<()> {
    note_host_access("record", buffer, Mode::Read)
}

/// As [`logging`], for a command of a GPU.
pub(crate) fn logging_command<T: Default>(
    operation: &'static str,
    device: &Device,
    (command, kernel): (&Command<'_>, Option<&Kernel>),
    accesses: &[Access<'_>],
    submit: impl FnOnce() -> Result<T>,
) -> Result<T> {
    logging(operation, device, || Action::of(operation, command, kernel), accesses, submit)
}

/// Calls `run`, and logs `action` if that succeeds and this thread is capturing. Under
/// [`Purpose::DryTrace`] and [`Purpose::Replay`] it logs `action` without calling `run`.
pub(crate) fn logging<T: Default>(
    operation: &'static str,
    device: &Device,
    action: impl FnOnce() -> Result<Option<Action>>,
    accesses: &[Access<'_>],
    run: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let admit = |capture: &mut Capture| {
        action()?.map(|action| capture.admit(operation, action, accesses)).transpose()
    };
    let Some(step) = with_capture(device, admit).transpose()?.flatten() else { return run() };
    let outcome = match purpose(device) {
        Some(Purpose::DryTrace | Purpose::Replay) => T::default(),
        _ => without_capture(run)?,
    };
    with_capture(device, |capture| capture.steps.push(step));
    Ok(outcome)
}

/// The purpose of this thread's capture, if it has one on `device`.
pub(crate) fn purpose(device: &Device) -> Option<Purpose> {
    with_capture(device, |capture| capture.purpose)
}

pub(crate) fn is_capturing(device: &Device) -> bool {
    purpose(device).is_some()
}
