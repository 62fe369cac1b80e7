//! Timeline semaphores.

use std::sync::Arc;

use ash::vk;
use core_types::Result;

use crate::context::Context;

/// A timeline semaphore: a counter that starts at zero and only rises.
pub(crate) struct Semaphore {
    context: Arc<Context>,
    pub(crate) raw: vk::Semaphore,
}

impl Semaphore {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        let mut timeline =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the device has timeline semaphores.
        let raw = unsafe { context.device.create_semaphore(&info, None) }
            .map_err(context.failed("vkCreateSemaphore"))?;
        Ok(Self { context: context.clone(), raw })
    }

    pub(crate) fn value(&self) -> Result<u64> {
        // SAFETY: the semaphore is alive.
        unsafe { self.context.device.get_semaphore_counter_value(self.raw) }
            .map_err(self.context.failed("vkGetSemaphoreCounterValue"))
    }

    /// Blocks until the value is at least `value`.
    pub(crate) fn wait(&self, value: u64) -> Result<()> {
        let (semaphores, values) = ([self.raw], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore is alive.
        unsafe { self.context.device.wait_semaphores(&info, u64::MAX) }
            .map_err(self.context.failed("vkWaitSemaphores"))
    }

    /// # Safety
    /// `value` is above the current value, and no submission signals this semaphore.
    pub(crate) unsafe fn signal(&self, value: u64) -> Result<()> {
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.raw).value(value);
        // SAFETY: the caller's promise.
        unsafe { self.context.device.signal_semaphore(&info) }
            .map_err(self.context.failed("vkSignalSemaphore"))
    }
}

impl Drop for Semaphore {
    fn drop(&mut self) {
        // SAFETY: the runtime waits for all streams before it drops any.
        unsafe { self.context.device.destroy_semaphore(self.raw, None) }
    }
}
