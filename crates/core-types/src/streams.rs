//! The streams of one device, and the ordering of commands among them.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::Result;
use crate::allocation::{Access, Claim};
use crate::backend::{Backend, Command, Wait};
use crate::hazards::{Point, WaitSet};
use crate::kernel::Kernel;
use crate::sync::lock;
use crate::timeline::{Resources, Timeline};

/// Streams live as long as their device, since hazards and events name them by number. A dropped
/// queue leaves its stream to the next one.
#[derive(Default)]
pub(crate) struct Streams {
    /// Replaced whole when it grows, so that a submission takes a snapshot with one count.
    all: Mutex<Arc<[Arc<Timeline>]>>,
    unclaimed: Mutex<Vec<usize>>,
}

impl Streams {
    /// The number of a stream that no queue has.
    pub(crate) fn claim(&self, backend: &dyn Backend) -> Result<usize> {
        if let Some(number) = lock(&self.unclaimed).pop() {
            return Ok(number);
        }
        let timeline = Arc::new(Timeline::new(backend.create_stream()?));
        let mut all = lock(&self.all);
        *all = all.iter().cloned().chain([timeline]).collect();
        Ok(all.len() - 1)
    }

    pub(crate) fn release(&self, number: usize) {
        lock(&self.unclaimed).push(number);
    }

    pub(crate) fn get(&self, number: usize) -> Arc<Timeline> {
        lock(&self.all)[number].clone()
    }

    pub(crate) fn all(&self) -> Arc<[Arc<Timeline>]> {
        lock(&self.all).clone()
    }

    /// Submits `command` to a stream, after everything that conflicts with `accesses`.
    ///
    /// # Safety
    /// The command is valid for this device. It touches no memory outside `accesses`, writes none
    /// that they only read, and runs no kernel but `kernel`.
    pub(crate) unsafe fn submit(
        &self,
        operation: &'static str,
        stream: usize,
        command: &Command<'_>,
        accesses: &[Access<'_>],
        kernel: Option<&Kernel>,
    ) -> Result<Point> {
        let _span = tracing::trace_span!("submit", operation, stream).entered();
        self.get(stream).make_room()?;

        let mut claim = Claim::new(operation, accesses)?;
        // Taken after the claim, so that it has every stream that the hazards name.
        let timelines = self.all();
        let mut conflicts = WaitSet::default();
        for access in accesses {
            let hazards = &mut claim.users(access).hazards;
            hazards.forget(|point| timelines[point.stream].has_completed(point.tick));
            hazards.collect_conflicts(&access.used, &mut conflicts);
        }
        let waits: SmallVec<[Wait<'_>; 4]> = (conflicts.points().iter())
            .map(|point| Wait { stream: timelines[point.stream].stream(), tick: point.tick })
            .collect();
        let resources = Resources {
            allocations: accesses.iter().map(|access| access.allocation.clone()).collect(),
            kernel: kernel.cloned(),
        };
        // SAFETY: the caller vouches for the command, and hazards name only submitted ticks.
        let tick = unsafe { timelines[stream].submit(command, &waits, resources)? };

        let point = Point { stream, tick };
        for access in accesses {
            claim.users(access).hazards.record(access.used.clone(), point);
        }
        Ok(point)
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        // Streams wait on one another, so none may go until all are idle.
        for timeline in &*self.all() {
            let _ = timeline.wait_idle();
        }
    }
}
