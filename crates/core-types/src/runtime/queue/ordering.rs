//! Ordering work by hand: wait lists, barriers, and one queue after another.

use std::slice;
use std::sync::Arc;

use crate::hal::backend::Wait;
use crate::hal::command::Command;
use crate::host::sync::lock;
use crate::schedule::hazards::{Point, WaitSet};
use crate::schedule::timeline::{Resources, Timeline};
use crate::{Event, Queue, Result};

impl Queue {
    /// A handle to this queue with a wait list: every command through it follows `events`, which
    /// may be of any queue on any device.
    ///
    /// The host does not wait, unless this is a queue of the CPU.
    ///
    /// ```
    /// # let (queue, other) = (core_types::Queue::cpu(), core_types::Queue::cpu());
    /// # let (first, second) = (queue.allocate(8)?, queue.allocate(8)?);
    /// let filled = other.fill(&first, 1)?;
    /// queue.after(&[filled])?.fill(&second, 2)?;
    /// # Ok::<(), core_types::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a device was lost.
    pub fn after(&self, events: &[Event]) -> Result<Self> {
        if self.is_host() {
            return events.iter().try_for_each(Event::wait).map(|()| self.clone());
        }
        self.device().check_process("after")?;
        let mut points = self.wait_list.as_deref().cloned().unwrap_or_default();
        for event in events {
            match &event.device {
                Some(device) if device != self.device() => {
                    device.check_process("after")?;
                    for point in event.points.points() {
                        let foreign = device.streams().get(point.stream);
                        if !foreign.has_completed(point.tick) {
                            points.insert(self.bridge(&foreign, point.tick)?);
                        }
                    }
                }
                _ => points.extend(&event.points),
            }
        }
        Ok(Self { shared: self.shared.clone(), wait_list: Some(Arc::new(points)) })
    }

    /// Submits a command on this queue that completes after `tick` of another device's stream.
    fn bridge(&self, foreign: &Timeline, tick: u64) -> Result<Point> {
        let own = self.choose_timeline(&WaitSet::default());
        own.wait_for_capacity()?;
        if !own.stream().can_wait_for(&**foreign.stream()) {
            return own.submit_gate(foreign.stream().clone(), tick);
        }
        let wait = Wait { stream: &**foreign.stream(), tick };
        // SAFETY: a marker touches nothing, and our stream can wait for the foreign one.
        unsafe { own.submit(&Command::Marker, &[wait], Resources::default()) }
    }

    /// Makes all later commands on this queue follow all earlier ones, and the wait list.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn barrier(&self) -> Result<Event> {
        self.wait_for(self)
    }

    /// Makes all later commands on this queue follow those that are now on `other`, which may be
    /// on any device. The host does not wait, unless this is a queue of the CPU.
    ///
    /// # Errors
    /// If a device was lost.
    pub fn wait_for(&self, other: &Self) -> Result<Event> {
        let event = self.after(slice::from_ref(&other.all_submitted()?))?.no_op()?;
        self.add_to_barrier(&event);
        Ok(event)
    }

    pub(crate) fn add_to_barrier(&self, event: &Event) {
        if !self.is_host() {
            lock(&self.shared.barrier).extend(&event.points);
        }
    }

    /// Blocks until all work on this queue has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn synchronize(&self) -> Result<()> {
        self.all_submitted()?.wait()
    }

    /// An event that completes after the wait list and all commands submitted so far.
    pub(crate) fn all_submitted(&self) -> Result<Event> {
        self.device().check_process("wait")?;
        let mut points = self.wait_list.as_deref().cloned().unwrap_or_default();
        self.shared.timelines.iter().for_each(|timeline| points.insert(timeline.newest()));
        Ok(Event { device: (!self.is_host()).then(|| self.device().clone()), points, timers: None })
    }

    /// Blocks until the barriers and the wait list are complete. Call it before the host does part
    /// of a command itself.
    pub(crate) fn wait_on_host(&self) -> Result<()> {
        if self.is_host() {
            return Ok(());
        }
        self.device().check_process("transfer")?;
        let mut points = self.wait_list.as_deref().cloned().unwrap_or_default();
        points.extend(&lock(&self.shared.barrier));
        self.device().streams().wait(&points)
    }
}
