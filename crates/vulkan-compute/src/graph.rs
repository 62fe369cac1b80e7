//! A graph, as a secondary command buffer that is recorded once.

use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::GraphStep;

use crate::context::Context;
use crate::recording::Recording;

pub(crate) struct VulkanGraph {
    context: Arc<Context>,
    pool: vk::CommandPool,
    pub(crate) commands: vk::CommandBuffer,
    /// They all name `commands`, and hold what each step needs beside it.
    steps: Vec<Recording>,
}

impl VulkanGraph {
    /// # Safety
    /// As `Backend::record`.
    pub(crate) unsafe fn record(context: &Arc<Context>, steps: &[GraphStep<'_>]) -> Result<Self> {
        let device = &context.device;
        let info =
            vk::CommandPoolCreateInfo::default().queue_family_index(context.adapter.queue_family);
        // SAFETY: the device has this family.
        let pool = unsafe { device.create_command_pool(&info, None) }
            .map_err(context.failed("vkCreateCommandPool"))?;
        let commands = vk::CommandBuffer::null();
        let mut graph = Self { context: context.clone(), pool, commands, steps: Vec::new() };

        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool)
            .level(vk::CommandBufferLevel::SECONDARY)
            .command_buffer_count(1);
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        // The next replay is submitted while this one is still running.
        let begin = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
            .inheritance_info(&inheritance);
        // SAFETY: the pool is this thread's alone, and the caller vouches for the steps.
        unsafe {
            graph.commands = (device.allocate_command_buffers(&info))
                .map_err(context.failed("vkAllocateCommandBuffers"))?[0];
            (device.begin_command_buffer(graph.commands, &begin))
                .map_err(context.failed("vkBeginCommandBuffer"))?;
            for step in steps {
                let mut recording = Recording::new(graph.commands);
                if step.needs_barrier {
                    recording.barrier(context);
                }
                recording.encode(context, &step.command)?;
                graph.steps.push(recording);
            }
            device
                .end_command_buffer(graph.commands)
                .map_err(context.failed("vkEndCommandBuffer"))?;
        }
        Ok(graph)
    }
}

impl Drop for VulkanGraph {
    fn drop(&mut self) {
        // SAFETY: a command keeps its graph until it is complete.
        unsafe { self.context.device.destroy_command_pool(self.pool, None) }
    }
}
