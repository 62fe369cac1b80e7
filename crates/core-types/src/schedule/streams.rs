//! The streams of one device.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::Result;
use crate::hal::backend::{Backend, StreamOrigin, Wait};
use crate::host::sync::lock;
use crate::schedule::hazards::{Point, WaitSet};
use crate::schedule::timeline::Timeline;

/// Streams live as long as their device, since hazards and events name them by number. A dropped
/// queue leaves its streams to the next one.
#[derive(Default)]
pub(crate) struct Streams {
    /// The list is replaced, not changed, when it grows. So a submission takes a snapshot by
    /// cloning one `Arc`.
    all: Mutex<Timelines>,
    unclaimed: Mutex<Vec<Arc<Timeline>>>,
}

/// Every stream so far, by number.
#[derive(Clone, Default)]
pub(crate) struct Timelines(Arc<[Arc<Timeline>]>);

impl Timelines {
    pub(crate) fn has_completed(&self, point: Point) -> bool {
        self.0[point.stream].has_completed(point.tick)
    }

    /// A wait for each of `points` that may still be running.
    pub(crate) fn waits(&self, points: &WaitSet) -> SmallVec<[Wait<'_>; 4]> {
        (points.points().iter().filter(|&&point| !self.has_completed(point)))
            .map(|point| Wait { stream: &**self.0[point.stream].stream(), tick: point.tick })
            .collect()
    }
}

impl Streams {
    /// Takes a stream that no queue is using, or creates one.
    pub(crate) fn claim(
        &self,
        backend: &dyn Backend,
        origin: StreamOrigin,
    ) -> Result<Arc<Timeline>> {
        let mut unclaimed = lock(&self.unclaimed);
        if let Some(at) = unclaimed.iter().rposition(|timeline| timeline.origin == origin) {
            return Ok(unclaimed.remove(at));
        }
        let stream = backend.create_stream(origin)?;
        let all = &mut lock(&self.all).0;
        let timeline = Arc::new(Timeline::new(all.len(), origin, stream));
        *all = all.iter().cloned().chain([timeline.clone()]).collect();
        Ok(timeline)
    }

    pub(crate) fn release(&self, timeline: Arc<Timeline>) {
        lock(&self.unclaimed).push(timeline);
    }

    pub(crate) fn get(&self, number: usize) -> Arc<Timeline> {
        lock(&self.all).0[number].clone()
    }

    pub(crate) fn all(&self) -> Timelines {
        lock(&self.all).clone()
    }

    pub(crate) fn wait(&self, points: &WaitSet) -> Result<()> {
        points.points().iter().try_for_each(|point| self.get(point.stream).wait(point.tick))
    }

    /// Asks the driver what has completed, and releases the resources of those commands.
    pub(crate) fn poll(&self) -> Result<()> {
        self.all().0.iter().try_for_each(|timeline| timeline.poll())
    }

    pub(crate) fn wait_idle(&self) -> Result<()> {
        self.all().0.iter().try_for_each(|timeline| timeline.wait_idle())
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        // Streams wait on one another, so none may be destroyed until all are idle.
        for timeline in &*self.all().0 {
            let _ = timeline.wait_idle();
        }
    }
}
