//! A stream's command buffers, and handing them to its hardware queue.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::lock;
use smallvec::SmallVec;

use crate::context::Context;
use crate::recording::Recording;

/// Timeline semaphores, each with the value that a submission waits for.
pub(crate) type SemaphoreWaits = SmallVec<[(vk::Semaphore, u64); 4]>;

pub(crate) struct Submitter {
    context: Arc<Context>,
    hardware_queue: usize,
    command_pool: vk::CommandPool,
    /// The submitted command buffers, each with the tick after which it can be reused, oldest
    /// first.
    submitted: VecDeque<(u64, Recording)>,
}

impl Submitter {
    pub(crate) fn new(context: &Arc<Context>, hardware_queue: usize) -> Result<Self> {
        let info = vk::CommandPoolCreateInfo::default()
            .flags(
                vk::CommandPoolCreateFlags::TRANSIENT
                    | vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER,
            )
            .queue_family_index(context.adapter.queue_family);
        // SAFETY: the device has this family.
        let command_pool = unsafe { context.device.create_command_pool(&info, None) }
            .map_err(context.failed("vkCreateCommandPool"))?;
        let (context, submitted) = (context.clone(), VecDeque::new());
        Ok(Self { context, hardware_queue, command_pool, submitted })
    }

    /// An empty command buffer that is recording.
    ///
    /// # Safety
    /// The stream has completed the tick `completed`.
    pub(crate) unsafe fn begin(&mut self, completed: u64) -> Result<Recording> {
        let context = &self.context;
        let mut recording = match self.submitted.pop_front_if(|(tick, _)| *tick <= completed) {
            Some((_, recording)) => recording,
            None => {
                let info = vk::CommandBufferAllocateInfo::default()
                    .command_pool(self.command_pool)
                    .command_buffer_count(1);
                // SAFETY: `&mut self` keeps other threads from the pool.
                let buffers = unsafe { context.device.allocate_command_buffers(&info) }
                    .map_err(context.failed("vkAllocateCommandBuffers"))?;
                Recording::new(buffers[0])
            }
        };
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the buffer is new or complete, and its pool lets `vkBeginCommandBuffer` reset it.
        unsafe { recording.begin(context, &info)? };
        Ok(recording)
    }

    /// Submits `recording`, which may be used again once the stream has completed `free_after`.
    ///
    /// # Safety
    /// `recording` came from [`begin`](Self::begin), and what its commands use is alive. The value
    /// of `signal` is above any that its semaphore has been given.
    pub(crate) unsafe fn submit(
        &mut self,
        recording: Recording,
        waits: &SemaphoreWaits,
        signal: Option<(vk::Semaphore, u64)>,
        free_after: u64,
    ) -> Result<()> {
        let (context, commands) = (&self.context, [recording.commands]);
        // SAFETY: the buffer is recording.
        let ended = unsafe { recording.end(context) };
        self.submitted.push_back((free_after, recording));
        ended?;

        let (semaphores, values): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) =
            waits.iter().copied().unzip();
        let stages =
            SmallVec::<[_; 4]>::from_elem(vk::PipelineStageFlags::ALL_COMMANDS, values.len());
        let (signalled, tick) = signal.unzip();
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&values)
            .signal_semaphore_values(tick.as_slice());
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&semaphores)
            .wait_dst_stage_mask(&stages)
            .command_buffers(&commands)
            .signal_semaphores(signalled.as_slice())
            .push_next(&mut timeline);
        let queue = lock(&context.queues[self.hardware_queue]);
        // SAFETY: the queue is locked, and the caller vouches for the rest.
        unsafe { context.device.queue_submit(*queue, &[info], vk::Fence::null()) }
            .map_err(context.failed("vkQueueSubmit"))
    }

    /// Blocks until the hardware queue has finished all that was submitted to it.
    pub(crate) fn wait_idle(&self) {
        let queue = lock(&self.context.queues[self.hardware_queue]);
        // SAFETY: the queue is locked. If this fails the device is lost, and runs nothing more.
        let _ = unsafe { self.context.device.queue_wait_idle(*queue) };
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        // SAFETY: the runtime waits for all streams before it drops any.
        unsafe { self.context.device.destroy_command_pool(self.command_pool, None) }
    }
}
