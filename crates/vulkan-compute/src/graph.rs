//! A graph, as secondary command buffers that are recorded once.

use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::{GraphStep, LoadedGraph};

use crate::context::Context;
use crate::recording::Recording;
use crate::work;

pub(crate) struct VulkanGraph {
    context: Arc<Context>,
    pool: vk::CommandPool,
    /// The command buffers, each with its estimated work, which fits in one submission. They run in
    /// this order.
    parts: Vec<(Recording, u64)>,
}

impl VulkanGraph {
    /// # Safety
    /// As `Backend::record`.
    pub(crate) unsafe fn record(context: &Arc<Context>, steps: &[GraphStep<'_>]) -> Result<Self> {
        let info =
            vk::CommandPoolCreateInfo::default().queue_family_index(context.adapter.queue_family);
        // SAFETY: the device has this family.
        let pool = unsafe { context.device.create_command_pool(&info, None) }
            .map_err(context.failed("vkCreateCommandPool"))?;
        let mut graph = Self { context: context.clone(), pool, parts: Vec::new() };

        for step in steps {
            let mut needs_barrier = step.needs_barrier;
            work::split(&step.command, context.adapter.submission_work(), &mut |piece, work| {
                let part = graph.part_with_room(work)?;
                // SAFETY: the part is recording, and the caller vouches for the step. A barrier
                // also covers earlier submissions, so it may be the first command of a part.
                unsafe {
                    if std::mem::take(&mut needs_barrier) {
                        part.barrier(context);
                    }
                    part.encode(context, piece)
                }
            })?;
        }
        // SAFETY: every part is recording.
        graph.parts.iter().try_for_each(|(part, _)| unsafe { part.end(context) })?;
        Ok(graph)
    }

    pub(crate) fn of(graph: &LoadedGraph) -> &Self {
        graph.downcast_ref().expect("commands name only this backend's graphs")
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (vk::CommandBuffer, u64)> {
        self.parts.iter().map(|(part, work)| (part.commands, *work))
    }

    /// Adds `work` to the last part, or to a new part if the last would become too long for one
    /// submission.
    fn part_with_room(&mut self, work: u64) -> Result<&mut Recording> {
        let most = self.context.adapter.submission_work();
        if self.parts.last().is_none_or(|(_, so_far)| so_far.saturating_add(work) > most) {
            self.parts.push((self.begin_part()?, 0));
        }
        let (part, so_far) = self.parts.last_mut().expect("there is one now");
        *so_far += work;
        Ok(part)
    }

    fn begin_part(&self) -> Result<Recording> {
        let context = &self.context;
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .level(vk::CommandBufferLevel::SECONDARY)
            .command_buffer_count(1);
        // SAFETY: the pool is this thread's alone.
        let buffers = unsafe { context.device.allocate_command_buffers(&info) }
            .map_err(context.failed("vkAllocateCommandBuffers"))?;
        let inheritance = vk::CommandBufferInheritanceInfo::default();
        // The next replay may be submitted while this one is still running.
        let begin = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE)
            .inheritance_info(&inheritance);
        let mut part = Recording::new(buffers[0]);
        // SAFETY: the buffer is new.
        unsafe { part.begin(context, &begin)? };
        Ok(part)
    }
}

impl Drop for VulkanGraph {
    fn drop(&mut self) {
        // SAFETY: a command keeps its graph until it is complete.
        unsafe { self.context.device.destroy_command_pool(self.pool, None) }
    }
}
