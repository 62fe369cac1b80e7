//! Timing a command with a pair of events.

use std::sync::Arc;
use std::time::Duration;

use core_types::Result;
use core_types::internal::Timer;

use crate::Driver;
use crate::session::{Event, Session};

pub(crate) struct DriverTimer<D: Driver> {
    pub(crate) start: Event<D>,
    pub(crate) end: Event<D>,
    session: Arc<Session<D>>,
}

impl<D: Driver> DriverTimer<D> {
    pub(crate) fn new(session: &Arc<Session<D>>) -> Result<Self> {
        session.run(|_| {
            // SAFETY: the device is current.
            let (start, end) =
                unsafe { (session.create_event(true)?, session.create_event(true)?) };
            Ok(Self { start, end, session: session.clone() })
        })
    }
}

impl<D: Driver> Timer for DriverTimer<D> {
    fn read(&self) -> Result<Duration> {
        let [start, end] = [&self.start, &self.end].map(|event| event.handle);
        // SAFETY: the events are ours, and the device is current.
        let elapsed =
            self.session.run(|driver| unsafe { driver.elapsed_milliseconds(start, end) })?;
        Ok(Duration::try_from_secs_f32(elapsed / 1000.0).unwrap_or_default())
    }
}
