//! Recording commands into a command buffer.

use std::mem;
use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::{Command, Dispatch, Region, Rows};

use crate::arguments::ArgumentArena;
use crate::context::Context;
use crate::descriptors::ImageSet;
use crate::kernel::VulkanKernel;
use crate::memory::VulkanMemory;

/// Bounds the list of regions in one call of a copy.
const ROWS_PER_CALL: usize = 256;

/// A command buffer, with the argument memory and descriptor sets that its commands need. It is
/// reused once those commands are complete.
pub(crate) struct Recording {
    pub(crate) commands: vk::CommandBuffer,
    arguments: ArgumentArena,
    /// One for each dispatch with images. The first `image_sets_used` are taken.
    image_sets: Vec<ImageSet>,
    image_sets_used: usize,
    bound_pipeline: vk::Pipeline,
    writes_host_memory: bool,
}

impl Recording {
    pub(crate) fn new(commands: vk::CommandBuffer) -> Self {
        Self {
            commands,
            arguments: ArgumentArena::default(),
            image_sets: Vec::new(),
            image_sets_used: 0,
            bound_pipeline: vk::Pipeline::null(),
            writes_host_memory: false,
        }
    }

    /// Forgets any earlier commands, and starts recording.
    ///
    /// # Safety
    /// The buffer is new, or is complete and may be reset. Until [`end`](Self::end), no other thread
    /// uses its command pool during a call on this value.
    pub(crate) unsafe fn begin(
        &mut self,
        context: &Context,
        info: &vk::CommandBufferBeginInfo<'_>,
    ) -> Result<()> {
        (self.image_sets_used, self.writes_host_memory) = (0, false);
        self.bound_pipeline = vk::Pipeline::null();
        // SAFETY: the caller's promise.
        unsafe {
            self.arguments.clear();
            context.device.begin_command_buffer(self.commands, info)
        }
        .map_err(context.failed("vkBeginCommandBuffer"))
    }

    /// # Safety
    /// The buffer is recording.
    pub(crate) unsafe fn end(&self, context: &Context) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            // A semaphore alone does not make writes available to the host.
            if self.writes_host_memory {
                let (stage, access) = (vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
                self.barrier_before(context, stage, access);
            }
            context.device.end_command_buffer(self.commands)
        }
        .map_err(context.failed("vkEndCommandBuffer"))
    }

    /// Allocates what `command` needs beside the command buffer, and records nothing.
    pub(crate) fn reserve(&mut self, context: &Arc<Context>, command: &Command<'_>) -> Result<()> {
        let (stores_bytes, binds_images) = match command {
            Command::Fill { destination, .. } => {
                (!(destination.offset | destination.len).is_multiple_of(4), false)
            }
            Command::Dispatch(Dispatch { arguments, images, .. }) => {
                (arguments.len() > context.adapter.push_constant_bytes, !images.is_empty())
            }
            _ => (false, false),
        };
        if binds_images && self.image_sets_used == self.image_sets.len() {
            self.image_sets.push(ImageSet::new(context)?);
        }
        if stores_bytes { self.arguments.reserve(context) } else { Ok(()) }
    }

    /// Adds `command`, which is not a replay.
    ///
    /// # Safety
    /// The buffer is recording, and `command` is valid as for `Stream::submit`.
    pub(crate) unsafe fn encode(
        &mut self,
        context: &Arc<Context>,
        command: &Command<'_>,
    ) -> Result<()> {
        self.reserve(context, command)?;
        let is_visible = |region: Region<'_>| region.memory.host_pointer().is_some();
        // SAFETY: the caller's promises cover each call.
        self.writes_host_memory |= unsafe {
            match *command {
                Command::Marker | Command::Gate { .. } => false,
                Command::Copy { source, destination } => {
                    copy(context, self.commands, source, destination);
                    is_visible(destination)
                }
                Command::CopyRows { source, destination, rows } => {
                    self.copy_rows(context, source, destination, rows);
                    is_visible(destination)
                }
                Command::Fill { destination, word } => {
                    self.fill(context, destination, word);
                    is_visible(destination)
                }
                Command::Dispatch(dispatch) => {
                    self.dispatch(context, dispatch)?;
                    dispatch.writes_host_memory
                }
                Command::Gemm { .. }
                | Command::Replay { .. }
                | Command::Native(_)
                | Command::Follow(_) => {
                    unreachable!("`work::split` gives no such piece")
                }
            }
        };
        Ok(())
    }

    /// Executes a secondary command buffer, which holds part of a graph.
    ///
    /// # Safety
    /// This primary buffer is recording, and `secondary` lives until it is complete.
    pub(crate) unsafe fn execute(
        &mut self,
        context: &Context,
        secondary: vk::CommandBuffer,
        writes_host_memory: bool,
    ) {
        // SAFETY: the caller's promise.
        unsafe { context.device.cmd_execute_commands(self.commands, &[secondary]) };
        // Vulkan leaves the bound state undefined after a secondary buffer.
        self.bound_pipeline = vk::Pipeline::null();
        self.writes_host_memory |= writes_host_memory;
    }

    /// Orders all later work on the queue after all earlier work.
    ///
    /// # Safety
    /// The buffer is recording.
    pub(crate) unsafe fn barrier(&self, context: &Context) {
        let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
        // SAFETY: the caller's promise.
        unsafe { self.barrier_before(context, OUR_STAGES, access) }
    }

    /// Orders `stages` after all of our earlier work on the queue, and makes that work's writes
    /// visible to `access`.
    unsafe fn barrier_before(
        &self,
        context: &Context,
        stages: vk::PipelineStageFlags,
        access: vk::AccessFlags,
    ) {
        let writes = vk::AccessFlags::SHADER_WRITE | vk::AccessFlags::TRANSFER_WRITE;
        let barriers =
            [vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(access)];
        let flags = vk::DependencyFlags::empty();
        // SAFETY: the buffer is recording.
        unsafe {
            context.device.cmd_pipeline_barrier(
                self.commands,
                OUR_STAGES,
                stages,
                flags,
                &barriers,
                &[],
                &[],
            )
        }
    }

    unsafe fn copy_rows(
        &self,
        context: &Context,
        source: Region<'_>,
        destination: Region<'_>,
        rows: Rows,
    ) {
        let [from, to] = [source, destination].map(|region| VulkanMemory::of(region.memory).buffer);
        let mut regions = rows.offsets().map(|[from, to]| vk::BufferCopy {
            src_offset: (source.offset + from) as u64,
            dst_offset: (destination.offset + to) as u64,
            size: rows.bytes as u64,
        });
        while let some = regions.by_ref().take(ROWS_PER_CALL).collect::<Vec<_>>()
            && !some.is_empty()
        {
            // SAFETY: the buffer is recording, and the rows are in bounds and disjoint.
            unsafe { context.device.cmd_copy_buffer(self.commands, from, to, &some) }
        }
    }

    /// Vulkan fills only whole words, so the unaligned bytes at each end are written by copies.
    unsafe fn fill(&mut self, context: &Context, destination: Region<'_>, word: [u8; 4]) {
        let (start, end) = (destination.offset, destination.offset + destination.len);
        let words_start = start.next_multiple_of(4).min(end);
        let words_end = (end - end % 4).max(words_start);
        if words_start < words_end {
            let buffer = VulkanMemory::of(destination.memory).buffer;
            let (offset, size) = (words_start as u64, (words_end - words_start) as u64);
            let word = u32::from_ne_bytes(word);
            // SAFETY: the buffer is recording, and the range is aligned and in bounds.
            unsafe { context.device.cmd_fill_buffer(self.commands, buffer, offset, size, word) }
        }
        let edges = [start..words_start, words_end..end];
        if edges.iter().all(|edge| edge.is_empty()) {
            return;
        }
        let stored = self.arguments.store(&word);
        for edge in edges.into_iter().filter(|edge| !edge.is_empty()) {
            let (offset, len) = (edge.start, edge.len());
            let (from, to) = (Region { len, ..stored }, Region { offset, len, ..destination });
            // SAFETY: the buffer is recording, and an edge is in bounds and under four bytes.
            unsafe { copy(context, self.commands, from, to) }
        }
    }

    unsafe fn dispatch(&mut self, context: &Context, dispatch: Dispatch<'_>) -> Result<()> {
        let Dispatch { arguments, groups: [x, y, z], .. } = dispatch;
        // SAFETY: a dispatch is within the limits.
        let pipeline = unsafe { VulkanKernel::pipeline_of(&dispatch)? };
        let (device, commands) = (&context.device, self.commands);
        if !dispatch.images.is_empty() {
            // SAFETY: the buffer is recording, and no other command since it began has this set.
            unsafe { self.image_sets[self.image_sets_used].bind(commands, dispatch.images) };
            self.image_sets_used += 1;
        }
        let address;
        let pushed = if arguments.len() > context.adapter.push_constant_bytes {
            address = self.arguments.store(arguments).address().to_ne_bytes();
            &address
        } else {
            arguments
        };
        // SAFETY: the buffer is recording, arguments are whole words, and the grid is within limits.
        unsafe {
            if mem::replace(&mut self.bound_pipeline, pipeline) != pipeline {
                device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline);
            }
            if !pushed.is_empty() {
                let (layout, stage) = (context.pipeline_layout, vk::ShaderStageFlags::COMPUTE);
                device.cmd_push_constants(commands, layout, stage, 0, pushed);
            }
            device.cmd_dispatch(commands, x, y, z);
        }
        Ok(())
    }
}

unsafe fn copy(
    context: &Context,
    commands: vk::CommandBuffer,
    source: Region<'_>,
    destination: Region<'_>,
) {
    let (from, to) = (VulkanMemory::of(source.memory), VulkanMemory::of(destination.memory));
    let region = vk::BufferCopy::default()
        .src_offset(source.offset as u64)
        .dst_offset(destination.offset as u64)
        .size(destination.len as u64);
    // SAFETY: the buffer is recording, and the regions are valid.
    unsafe { context.device.cmd_copy_buffer(commands, from.buffer, to.buffer, &[region]) }
}

const OUR_STAGES: vk::PipelineStageFlags = vk::PipelineStageFlags::from_raw(
    vk::PipelineStageFlags::COMPUTE_SHADER.as_raw() | vk::PipelineStageFlags::TRANSFER.as_raw(),
);
