//! Buffers and their memory.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use ash::vk;
use core_types::internal::{ALIGNMENT, Memory};
use core_types::{MemoryKind, Result};
use vk_mem::{Alloc, AllocationCreateFlags, AllocationCreateInfo, MemoryUsage};

use crate::context::Context;

pub(crate) struct VulkanMemory {
    context: Arc<Context>,
    pub(crate) buffer: vk::Buffer,
    allocation: vk_mem::Allocation,
    address: u64,
    mapped: Option<NonNull<u8>>,
}

// SAFETY: the mapping is valid on every thread, and this type only hands out the pointer.
unsafe impl Send for VulkanMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for VulkanMemory {}

impl VulkanMemory {
    /// `bytes` is neither zero nor above the device's limit.
    pub(crate) fn new(context: &Arc<Context>, bytes: usize, kind: MemoryKind) -> Result<Self> {
        // Random access asks for cached memory, without which the host reads very slowly.
        let random = Some(AllocationCreateFlags::HOST_ACCESS_RANDOM);
        match kind {
            MemoryKind::Device => Self::place(context, bytes, MemoryUsage::AutoPreferDevice, None),
            MemoryKind::Pinned => Self::place(context, bytes, MemoryUsage::AutoPreferHost, random),
            _ => Self::place(context, bytes, MemoryUsage::AutoPreferDevice, random),
        }
    }

    /// Memory that the host only writes. It is the device's own if that can be mapped, since every
    /// thread of a kernel reads its arguments.
    pub(crate) fn for_arguments(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let writes = Some(AllocationCreateFlags::HOST_ACCESS_SEQUENTIAL_WRITE);
        Self::place(context, bytes, MemoryUsage::AutoPreferDevice, writes)
    }

    fn place(
        context: &Arc<Context>,
        bytes: usize,
        usage: MemoryUsage,
        host_access: Option<AllocationCreateFlags>,
    ) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let info = vk::BufferCreateInfo::default().size(bytes as u64).usage(
            Usage::STORAGE_BUFFER
                | Usage::SHADER_DEVICE_ADDRESS
                | Usage::TRANSFER_SRC
                | Usage::TRANSFER_DST,
        );
        let mut placement = AllocationCreateInfo { usage, ..Default::default() };
        if let Some(access) = host_access {
            placement.flags = AllocationCreateFlags::MAPPED | access;
            placement.required_flags = vk::MemoryPropertyFlags::HOST_COHERENT;
        }
        let allocator = &context.allocator;
        // SAFETY: the size is valid, and the device has buffer addresses.
        let created =
            unsafe { allocator.create_buffer_with_alignment(&info, &placement, ALIGNMENT as u64) };
        let (buffer, allocation) =
            created.map_err(context.failed_to_allocate("vmaCreateBuffer", bytes))?;
        let address_info = vk::BufferDeviceAddressInfo::default().buffer(buffer);
        // SAFETY: the buffer is bound, and has the usage that an address needs.
        let address = unsafe { context.device.get_buffer_device_address(&address_info) };
        // Device memory is never mapped, even where it could be, so every device takes the same
        // path as a discrete GPU.
        let mapped = NonNull::new(allocator.get_allocation_info(&allocation).mapped_data.cast())
            .filter(|_| host_access.is_some());
        Ok(Self { context: context.clone(), buffer, allocation, address, mapped })
    }

    pub(crate) fn of(memory: &dyn Memory) -> &Self {
        (memory as &dyn Any).downcast_ref().expect("commands name only this backend's memory")
    }
}

impl Memory for VulkanMemory {
    fn address(&self) -> u64 {
        self.address
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        self.mapped
    }
}

impl Drop for VulkanMemory {
    fn drop(&mut self) {
        // SAFETY: a command keeps its memory until it is complete, so none is using this.
        unsafe { self.context.allocator.destroy_buffer(self.buffer, &mut self.allocation) }
    }
}
