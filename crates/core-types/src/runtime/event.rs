//! The completion of a command.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::hal::backend::Timer;
use crate::schedule::hazards::WaitSet;
use crate::{Device, Error, Result};

/// Marks the end of a command.
///
/// Waiting is never needed for a right result. It is for timing, for pacing the host, and for
/// ordering work that shares no buffer; see [`Queue::after`](crate::Queue::after).
#[derive(Clone, Default)]
pub struct Event {
    /// `None` for work that was finished when its call returned.
    pub(crate) device: Option<Device>,
    /// One call may submit several commands to the device, on several streams.
    pub(crate) points: WaitSet,
    /// `None` if the queue is not timed.
    pub(crate) timers: Option<Vec<Arc<dyn Timer>>>,
}

impl Timer for Duration {
    fn read(&self) -> Result<Duration> {
        Ok(*self)
    }
}

impl Event {
    /// Merges `other` into this event, which then completes when both have. They must be on the
    /// same device.
    #[doc(hidden)]
    pub fn include(&mut self, other: Self) {
        self.device = other.device.or(self.device.take());
        self.points.extend(&other.points);
        if let Some(timers) = other.timers {
            self.timers.get_or_insert_default().extend(timers);
        }
    }

    /// Whether the command has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn is_done(&self) -> Result<bool> {
        let Some(device) = &self.device else { return Ok(true) };
        device.check_process("is_done")?;
        for point in self.points.points() {
            let timeline = device.streams().get(point.stream);
            timeline.poll()?;
            if !timeline.has_completed(point.tick) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Blocks until the command has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn wait(&self) -> Result<()> {
        let Some(device) = &self.device else { return Ok(()) };
        device.check_process("wait")?;
        device.streams().wait(&self.points)
    }

    /// Waits for the command, and returns the time that the device spent on it.
    ///
    /// # Errors
    /// If its queue is not [timed](crate::QueueOptions::timed), or the device was lost.
    pub fn duration(&self) -> Result<Duration> {
        let timers = (self.timers.as_ref())
            .ok_or_else(|| Error::invalid("duration", "the event's queue is not timed"))?;
        self.wait()?;
        timers.iter().map(|timer| timer.read()).sum()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Event");
        fields.field("device", &self.device).finish_non_exhaustive()
    }
}
