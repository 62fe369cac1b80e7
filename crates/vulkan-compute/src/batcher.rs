//! Gathering a stream's commands into few submissions.
//!
//! A submission costs the host, and the GPU, several times what a small command does. So commands
//! are recorded into an open batch, which is submitted once it is worth that cost, once anything
//! needs its results, or at the latest when the stream's 1 ms timer fires.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use core_types::internal::Command;
use core_types::{Error, Result};

use crate::context::Context;
use crate::graph::VulkanGraph;
use crate::recording::Recording;
use crate::semaphore::Semaphore;
use crate::submitter::{SemaphoreWaits, Submitter};
use crate::timer::VulkanTimer;
use crate::work;

/// Half of the commands that the runtime lets a stream have in flight, so that the host fills one
/// batch while the GPU runs another.
const MAX_COMMANDS: usize = 32;
/// A batch with this much work keeps even a fast GPU busy for as long as a submission takes.
const WORK_WORTH_SUBMITTING: u64 = 1 << 27;
/// The runtime polls a few times for every operation, to find memory that it can reuse. More polls
/// than this with no command between them come from a caller that is waiting for a result.
const MAX_POLLS: usize = 16;

pub(crate) struct Batcher {
    context: Arc<Context>,
    submitter: Submitter,
    /// The timeline semaphore whose value is the stream's newest complete tick.
    progress: Arc<Semaphore>,
    open: Option<Batch>,
    /// These three are the newest ticks that were added, submitted, and seen to be complete.
    added: u64,
    submitted: u64,
    completed: u64,
    /// The last tick of each submitted batch that has not been seen to be complete, oldest first.
    batch_ends: VecDeque<u64>,
    polls_since_command: usize,
    /// How long a command may stay in the open batch.
    linger: Duration,
    last_submission: Option<Instant>,
    /// Why commands that had been accepted could not be submitted.
    failure: Option<String>,
}

struct Batch {
    recording: Recording,
    waits: SemaphoreWaits,
    commands: usize,
    work: u64,
}

/// A command, with what must come before it.
pub(crate) struct Entry<'a> {
    pub(crate) tick: u64,
    pub(crate) command: &'a Command<'a>,
    pub(crate) waits: SemaphoreWaits,
    pub(crate) needs_barrier: bool,
    pub(crate) timer: Option<&'a VulkanTimer>,
}

impl Batcher {
    pub(crate) fn new(
        context: &Arc<Context>,
        hardware_queue: usize,
        progress: Arc<Semaphore>,
        linger: Duration,
    ) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            submitter: Submitter::new(context, hardware_queue)?,
            progress,
            open: None,
            added: 0,
            submitted: 0,
            completed: 0,
            batch_ends: VecDeque::new(),
            polls_since_command: 0,
            linger,
            last_submission: None,
            failure: None,
        })
    }

    /// Adds a command. Returns whether it is still waiting to be submitted.
    ///
    /// # Safety
    /// The entry is valid as for `Stream::submit`, and all that it waits for has been submitted.
    pub(crate) unsafe fn add(&mut self, mut entry: Entry<'_>) -> Result<bool> {
        self.check()?;
        // A semaphore wait blocks its whole batch, and the awaited work may itself depend on
        // commands earlier in that batch. A batch also completes as a whole, so a long command
        // would delay the results before it.
        if !entry.waits.is_empty() || work_of(entry.command) >= WORK_WORTH_SUBMITTING {
            self.flush()?;
        }
        let context = self.context.clone();
        self.batch()?.recording.reserve(&context, entry.command)?;

        // From here on a failure leaves a partly recorded command in the batch, which cannot be
        // undone.
        // SAFETY: the caller's promise, and room is reserved.
        unsafe { self.record(&context, &mut entry) }.map_err(|error| self.fail(&error))?;
        (self.added, self.polls_since_command) = (entry.tick, 0);

        let batch = self.open.as_mut().expect("the command was just recorded");
        batch.commands += 1;
        let is_worthwhile = batch.commands >= MAX_COMMANDS || batch.work >= WORK_WORTH_SUBMITTING;
        // A command that comes after a pause is probably not followed by others soon, so it is
        // submitted at once.
        let is_after_pause = self.last_submission.is_none_or(|at| at.elapsed() >= self.linger);
        if is_worthwhile || is_after_pause {
            self.flush()?;
        }
        Ok(self.open.is_some())
    }

    /// # Safety
    /// As for [`add`](Self::add), and the open batch has reserved room for the command.
    unsafe fn record(&mut self, context: &Arc<Context>, entry: &mut Entry<'_>) -> Result<()> {
        let batch = self.batch()?;
        batch.waits.append(&mut entry.waits);
        // SAFETY: the open batch is recording, and the caller vouches for the command.
        unsafe {
            // A timed command must not share the device with the one before it.
            if entry.needs_barrier || entry.timer.is_some() {
                batch.recording.barrier(context);
            }
            entry.timer.inspect(|timer| timer.mark(batch.recording.commands, 0));
            if let Command::Replay { copies, graph, writes_host_memory } = *entry.command {
                for &[source, destination] in copies {
                    self.record_in_pieces(context, &Command::Copy { source, destination })?;
                }
                if !copies.is_empty() {
                    self.batch()?.recording.barrier(context);
                }
                for (commands, work) in VulkanGraph::of(graph).parts() {
                    self.batch_with_room(work)?.execute(context, commands, writes_host_memory);
                }
            } else {
                self.record_in_pieces(context, entry.command)?;
            }
            let commands = self.batch()?.recording.commands;
            entry.timer.inspect(|timer| timer.mark(commands, 1));
        }
        Ok(())
    }

    /// # Safety
    /// `command` is valid as for `Stream::submit`.
    unsafe fn record_in_pieces(
        &mut self,
        context: &Arc<Context>,
        command: &Command<'_>,
    ) -> Result<()> {
        work::split(command, context.adapter.submission_work(), &mut |piece, work| {
            // SAFETY: the batch is recording, and a piece of a valid command is valid.
            unsafe { self.batch_with_room(work)?.encode(context, piece) }
        })
    }

    /// The open batch, which is begun if there is none.
    fn batch(&mut self) -> Result<&mut Batch> {
        if self.open.is_none() {
            // SAFETY: the semaphore has been seen to reach this tick.
            let recording = unsafe { self.submitter.begin(self.completed)? };
            let waits = SemaphoreWaits::new();
            self.open = Some(Batch { recording, waits, commands: 0, work: 0 });
        }
        Ok(self.open.as_mut().expect("it was just begun"))
    }

    /// Adds `work` to the open batch. If that would make the batch too long for the driver's
    /// watchdog, submits the batch first and begins another.
    fn batch_with_room(&mut self, work: u64) -> Result<&mut Recording> {
        let most = self.context.adapter.submission_work();
        let so_far = self.open.as_ref().map_or(0, |batch| batch.work);
        if so_far > 0 && so_far.saturating_add(work) > most {
            // The batch holds the first part of the command that is being added, so it is in use
            // until that command's tick is complete.
            self.submit_open_batch(self.added + 1)?;
        }
        let batch = self.batch()?;
        batch.work = batch.work.saturating_add(work);
        Ok(&mut batch.recording)
    }

    /// Submits every command that has been added.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.flush_through(self.added).map(drop)
    }

    /// Makes sure that `tick` has been submitted, and returns the value of the semaphore to wait for.
    /// That is the last tick of its batch: the validation layer hangs on a value that is skipped.
    pub(crate) fn flush_through(&mut self, tick: u64) -> Result<u64> {
        self.check()?;
        if tick <= self.completed {
            return Ok(self.completed);
        }
        if tick > self.submitted {
            self.submit_open_batch(self.added).map_err(|error| self.fail(&error))?;
        }
        Ok(self.batch_ends[self.batch_ends.partition_point(|&end| end < tick)])
    }

    fn submit_open_batch(&mut self, free_after: u64) -> Result<()> {
        let Some(Batch { recording, waits, .. }) = self.open.take() else { return Ok(()) };
        let signal = (self.added > self.submitted).then_some((self.progress.raw, self.added));
        // SAFETY: the runtime keeps what a command uses until its tick is complete, and ticks rise.
        unsafe { self.submitter.submit(recording, &waits, signal, free_after)? };
        self.batch_ends.extend(signal.map(|(_, tick)| tick));
        (self.submitted, self.last_submission) = (self.added, Some(Instant::now()));
        Ok(())
    }

    /// The newest complete tick.
    pub(crate) fn poll(&mut self) -> Result<u64> {
        self.check()?;
        self.polls_since_command = self.polls_since_command.saturating_add(1);
        if self.polls_since_command > MAX_POLLS {
            self.flush()?;
        }
        self.read_progress()
    }

    /// The newest complete tick. Unlike [`poll`](Self::poll), this never submits.
    pub(crate) fn read_progress(&mut self) -> Result<u64> {
        if self.completed < self.submitted {
            let value = self.progress.value()?;
            // When a GPU is reset, a driver may report no error, and instead release all waits by
            // setting the semaphore to its largest value. The commands have not run.
            if value > self.submitted {
                let device = self.context.adapter.info.to_string();
                let reason = "the driver abandoned its commands".into();
                return Err(self.fail(&Error::DeviceLost { device, reason }));
            }
            self.completed = value;
            self.batch_ends.drain(..self.batch_ends.partition_point(|&end| end <= value));
        }
        Ok(self.completed)
    }

    /// Marks the stream as failed. Callers were told that the commands of the batch had started,
    /// and later commands rely on their results, so this counts as a lost device.
    fn fail(&mut self, cause: &Error) -> Error {
        // The runtime frees what the commands of a lost device use, so none may still be running.
        self.submitter.wait_idle();
        self.open = None;
        self.failure = Some(match cause {
            Error::DeviceLost { reason, .. } => reason.clone(),
            other => format!("commands could not be submitted ({other})"),
        });
        self.check().expect_err("the failure was just noted")
    }

    fn check(&self) -> Result<()> {
        let Some(reason) = self.failure.clone() else { return Ok(()) };
        Err(Error::DeviceLost { device: self.context.adapter.info.to_string(), reason })
    }
}

fn work_of(command: &Command<'_>) -> u64 {
    match *command {
        Command::Replay { graph, .. } => {
            VulkanGraph::of(graph).parts().map(|(_, work)| work).fold(0, u64::saturating_add)
        }
        _ => work::estimate(command),
    }
}
