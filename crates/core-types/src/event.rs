//! The completion of a command.

use crate::hazards::Point;
use crate::{Device, Result};

/// Marks the end of a command.
///
/// Waiting is never needed for a right result. It is for timing, and for pacing the host.
#[derive(Clone, Debug)]
pub struct Event(Option<(Device, Point)>);

impl Event {
    /// The event of work that was finished when its call returned.
    pub(crate) const DONE: Self = Self(None);

    pub(crate) fn new(device: &Device, point: Point) -> Self {
        Self(Some((device.clone(), point)))
    }

    /// Whether the command has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn is_done(&self) -> Result<bool> {
        let Some((device, point)) = &self.0 else { return Ok(true) };
        let timeline = device.streams().get(point.stream);
        timeline.poll()?;
        Ok(timeline.has_completed(point.tick))
    }

    /// Blocks until the command has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn wait(&self) -> Result<()> {
        let Some((device, point)) = &self.0 else { return Ok(()) };
        device.streams().get(point.stream).wait(point.tick)
    }
}
