//! Recording one command into a command buffer.

use std::ptr;
use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::{Command, Dispatch, MAX_ARGUMENT_BYTES, Memory, Region, Rows};

use crate::context::Context;
use crate::descriptors::ImageSet;
use crate::glsl::arguments_go_in_memory;
use crate::graph::VulkanGraph;
use crate::kernel::VulkanKernel;
use crate::memory::VulkanMemory;
use crate::timer::VulkanTimer;

/// Bounds the list of regions in one call of a copy.
const ROWS_PER_CALL: usize = 256;

/// A command buffer, with the few bytes and descriptors that its command may need. It is used again
/// once that command is complete.
pub(crate) struct Recording {
    pub(crate) commands: vk::CommandBuffer,
    scratch: Option<VulkanMemory>,
    images: Option<ImageSet>,
}

impl Recording {
    pub(crate) fn new(commands: vk::CommandBuffer) -> Self {
        Self { commands, scratch: None, images: None }
    }

    /// # Safety
    /// `command` is valid as for `Stream::submit`, this recording is not pending, and no other
    /// thread is using its command pool.
    pub(crate) unsafe fn record(
        &mut self,
        context: &Arc<Context>,
        command: &Command<'_>,
        barrier: bool,
        timer: Option<&VulkanTimer>,
    ) -> Result<()> {
        let (device, commands) = (&context.device, self.commands);
        let begin = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the caller's promises cover each call. The explicit reset also ends a recording
        // that an error cut short.
        unsafe {
            (device.reset_command_buffer(commands, vk::CommandBufferResetFlags::empty()))
                .and_then(|()| device.begin_command_buffer(commands, &begin))
                .map_err(context.failed("vkBeginCommandBuffer"))?;
            // A timed command must not share the device with the one before it.
            if barrier || timer.is_some() {
                self.barrier(context);
            }
            timer.iter().for_each(|timer| timer.mark(commands, 0));
            let writes_host_memory = self.encode(context, command)?;
            timer.iter().for_each(|timer| timer.mark(commands, 1));
            // A semaphore alone does not make writes available to the host.
            if writes_host_memory {
                self.barrier_before(
                    context,
                    vk::PipelineStageFlags::HOST,
                    vk::AccessFlags::HOST_READ,
                );
            }
            device.end_command_buffer(commands).map_err(context.failed("vkEndCommandBuffer"))
        }
    }

    /// Adds `command`, and returns whether it writes memory that the host can see.
    ///
    /// # Safety
    /// As for [`record`](Self::record), but the buffer is recording, and has no other command
    /// through this value.
    pub(crate) unsafe fn encode(
        &mut self,
        context: &Arc<Context>,
        command: &Command<'_>,
    ) -> Result<bool> {
        let is_visible = |region: Region<'_>| region.memory.host_pointer().is_some();
        // SAFETY: the caller's promises cover each call.
        unsafe {
            Ok(match *command {
                Command::Marker | Command::Gate { .. } => false,
                Command::Copy { source, destination } => {
                    self.copy(context, source, destination);
                    is_visible(destination)
                }
                Command::CopyRows { source, destination, rows } => {
                    self.copy_rows(context, source, destination, rows);
                    is_visible(destination)
                }
                Command::Fill { destination, word } => {
                    self.fill(context, destination, word)?;
                    is_visible(destination)
                }
                Command::Dispatch(dispatch) => {
                    self.dispatch(context, dispatch)?;
                    dispatch.writes_host_memory
                }
                Command::Replay { copies, graph, writes_host_memory } => {
                    copies.iter().for_each(|&[from, to]| self.copy(context, from, to));
                    if !copies.is_empty() {
                        self.barrier(context);
                    }
                    let graph: &VulkanGraph = graph.downcast_ref().expect("it is this device's");
                    context.device.cmd_execute_commands(self.commands, &[graph.commands]);
                    writes_host_memory
                }
                Command::Native(_) | Command::Follow(_) => unreachable!("Vulkan offers no interop"),
            })
        }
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

    /// Orders `stages` after all of our earlier work on the queue, and shows `access` its writes.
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

    unsafe fn copy(&self, context: &Context, source: Region<'_>, destination: Region<'_>) {
        let (from, to) = (VulkanMemory::of(source.memory), VulkanMemory::of(destination.memory));
        let region = vk::BufferCopy::default()
            .src_offset(source.offset as u64)
            .dst_offset(destination.offset as u64)
            .size(destination.len as u64);
        // SAFETY: the buffer is recording, and the regions are valid.
        unsafe { context.device.cmd_copy_buffer(self.commands, from.buffer, to.buffer, &[region]) }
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

    /// Vulkan fills only whole words, so the bytes before and after those are copied.
    unsafe fn fill(
        &mut self,
        context: &Arc<Context>,
        destination: Region<'_>,
        word: [u8; 4],
    ) -> Result<()> {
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
        for edge in [start..words_start, words_end..end].into_iter().filter(|edge| !edge.is_empty())
        {
            // SAFETY: the recording is not pending, and an edge is in bounds and under four bytes.
            unsafe {
                self.write_scratch(context, &word)?;
                let source = Region { memory: self.scratch(), offset: 0, len: edge.len() };
                self.copy(
                    context,
                    source,
                    Region { offset: edge.start, len: edge.len(), ..destination },
                );
            }
        }
        Ok(())
    }

    unsafe fn dispatch(&mut self, context: &Arc<Context>, dispatch: Dispatch<'_>) -> Result<()> {
        let Dispatch { arguments, groups: [x, y, z], .. } = dispatch;
        let kernel: &VulkanKernel =
            dispatch.kernel.downcast_ref().expect("commands name only our kernels");
        // SAFETY: a dispatch is within the limits.
        let pipeline =
            unsafe { kernel.pipeline(dispatch.group_size, dispatch.shared_memory_bytes)? };
        let (device, commands) = (&context.device, self.commands);
        if !dispatch.images.is_empty() {
            let set = self.images.take().map_or_else(|| ImageSet::new(context), Ok)?;
            // SAFETY: the buffer is recording, so its last command is complete.
            unsafe { self.images.insert(set).bind(commands, dispatch.images) };
        }
        let address;
        let pushed = if arguments_go_in_memory(arguments.len()) {
            // SAFETY: the recording is not pending.
            unsafe { self.write_scratch(context, arguments)? };
            address = self.scratch().address().to_ne_bytes();
            &address
        } else {
            arguments
        };
        // SAFETY: the buffer is recording, arguments are whole words, and the grid is within limits.
        unsafe {
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline);
            if !pushed.is_empty() {
                let (layout, stage) = (context.pipeline_layout, vk::ShaderStageFlags::COMPUTE);
                device.cmd_push_constants(commands, layout, stage, 0, pushed);
            }
            device.cmd_dispatch(commands, x, y, z);
        }
        Ok(())
    }

    unsafe fn write_scratch(&mut self, context: &Arc<Context>, bytes: &[u8]) -> Result<()> {
        assert!(bytes.len() <= MAX_ARGUMENT_BYTES);
        if self.scratch.is_none() {
            self.scratch = Some(VulkanMemory::for_arguments(context, MAX_ARGUMENT_BYTES)?);
        }
        let mapped = self.scratch().host_pointer().expect("it is mapped");
        // SAFETY: the bytes fit, and the device reads them only while the recording is pending.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), mapped.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn scratch(&self) -> &VulkanMemory {
        self.scratch.as_ref().expect("scratch memory is written before it is used")
    }
}

const OUR_STAGES: vk::PipelineStageFlags = vk::PipelineStageFlags::from_raw(
    vk::PipelineStageFlags::COMPUTE_SHADER.as_raw() | vk::PipelineStageFlags::TRANSFER.as_raw(),
);
