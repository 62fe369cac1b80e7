//! Graphs, which are built by stream capture on a temporary stream.

use std::sync::Arc;

use core_types::internal::{GraphStep, StreamOrigin};
use core_types::{Priority, RawStream, Result};

use crate::session::{Owned, Session};
use crate::stream::DriverStream;
use crate::{Driver, Handle, Resource, Status};

/// An executable graph, or `None` if the graph has no steps.
pub(crate) struct DriverGraph<D: Driver>(Option<(Handle, Owned<D>)>);

impl<D: Driver> DriverGraph<D> {
    /// # Safety
    /// As `Backend::record`.
    pub(crate) unsafe fn record(
        session: &Arc<Session<D>>,
        steps: &[GraphStep<'_>],
    ) -> Result<Self> {
        if steps.is_empty() {
            return Ok(Self(None));
        }
        let stream = DriverStream::new(session, StreamOrigin::Own(Priority::Normal))?;
        session.closed_gates.wait_for_none();
        // SAFETY: the device is current, the caller vouches for the steps, and the handles are new.
        session.run(|driver| unsafe {
            driver.begin_capture(stream.raw)?;
            let enqueued = steps.iter().try_for_each(|step| stream.enqueue(&step.command));
            // The capture is ended even after a failure, since a stream cannot be destroyed while
            // it captures.
            let template = driver.end_capture(stream.raw);
            let _template = template.map(|template| session.own(Resource::Graph(template)));
            let ready = driver.instantiate(enqueued.and(template)?)?;
            Ok(Self(Some((ready, session.own(Resource::GraphExec(ready))))))
        })
    }

    /// # Safety
    /// The graph's memory and kernels are alive, and its device is current.
    pub(crate) unsafe fn launch(&self, driver: &D, stream: RawStream) -> Status {
        // SAFETY: the caller's promise.
        self.0.as_ref().map_or(Ok(()), |(ready, _)| unsafe { driver.launch_graph(*ready, stream) })
    }
}
