//! The options for creating a queue.

use crate::Priority;

/// How [`Device::queue_with`](crate::Device::queue_with) makes a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct QueueOptions {
    pub(crate) is_out_of_order: bool,
    pub(crate) priority: Priority,
    pub(crate) is_timed: bool,
}

impl QueueOptions {
    /// In order, at normal priority, and not timed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets a command overtake earlier ones, unless it shares bytes with them, has them in its
    /// wait list, or follows a [barrier](crate::Queue::barrier).
    pub fn out_of_order(self) -> Self {
        Self { is_out_of_order: true, ..self }
    }

    /// Sets the priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Measures every command, for [`Event::duration`](crate::Event::duration). That makes each
    /// slower to submit.
    pub fn timed(self) -> Self {
        Self { is_timed: true, ..self }
    }
}
