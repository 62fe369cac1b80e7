//! Timing a command with a pair of timestamps.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use ash::vk;
use core_types::internal::Timer;
use core_types::{Error, Result};

use crate::context::Context;

pub(crate) struct VulkanTimer {
    context: Arc<Context>,
    pool: vk::QueryPool,
}

impl VulkanTimer {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        if context.adapter.timestamp_bits == 0 {
            return Err(Error::unsupported("queue", &context.adapter.info, "timing"));
        }
        let info =
            vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2);
        // SAFETY: the description is complete.
        let pool = unsafe { context.device.create_query_pool(&info, None) }
            .map_err(context.failed("vkCreateQueryPool"))?;
        Ok(Self { context: context.clone(), pool })
    }

    pub(crate) fn of(timer: &dyn Timer) -> &Self {
        (timer as &dyn Any).downcast_ref().expect("commands name only this backend's timers")
    }

    /// Writes a timestamp once all earlier work has ended. `which` is 0 for the start and 1 for the
    /// end.
    ///
    /// # Safety
    /// `commands` is recording.
    pub(crate) unsafe fn mark(&self, commands: vk::CommandBuffer, which: u32) {
        let (device, stage) = (&self.context.device, vk::PipelineStageFlags::BOTTOM_OF_PIPE);
        // SAFETY: the pool has both queries, and the queue has timestamps.
        unsafe {
            device.cmd_reset_query_pool(commands, self.pool, which, 1);
            device.cmd_write_timestamp(commands, stage, self.pool, which);
        }
    }
}

impl Timer for VulkanTimer {
    fn read(&self) -> Result<Duration> {
        let (context, mut ticks) = (&self.context, [0_u64; 2]);
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: the pool is alive, and the results fit.
        unsafe { context.device.get_query_pool_results(self.pool, 0, &mut ticks, flags) }
            .map_err(context.failed("vkGetQueryPoolResults"))?;
        let elapsed =
            ticks[1].wrapping_sub(ticks[0]) & u64::MAX >> (64 - context.adapter.timestamp_bits);
        Ok(Duration::from_nanos((elapsed as f64 * context.adapter.nanoseconds_per_tick) as u64))
    }
}

impl Drop for VulkanTimer {
    fn drop(&mut self) {
        // SAFETY: a command keeps its timer until it is complete, so none is using this.
        unsafe { self.context.device.destroy_query_pool(self.pool, None) }
    }
}
