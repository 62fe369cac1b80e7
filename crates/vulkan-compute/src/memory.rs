//! Buffers and their memory.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use ash::vk;
use core_types::internal::{ALIGNMENT, Memory};
use core_types::{Error, MemoryKind, Result};
use vk_mem::{Alloc, AllocationCreateFlags, AllocationCreateInfo, MemoryUsage};

use crate::context::Context;
use crate::instance::Instance;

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
        if kind == MemoryKind::Device {
            return on_device(context, bytes, |placement| Self::place(context, bytes, placement));
        }
        let placement = AllocationCreateInfo {
            memory_type_bits: context.adapter.memory_types.host,
            ..mapped(MemoryUsage::AutoPreferHost, AllocationCreateFlags::HOST_ACCESS_RANDOM)
        };
        Self::place(context, bytes, &placement)
    }

    /// Memory that the host only writes. It is device-local if such memory can be mapped, since
    /// every thread of a kernel reads its arguments.
    pub(crate) fn for_arguments(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let writes = AllocationCreateFlags::HOST_ACCESS_SEQUENTIAL_WRITE;
        Self::place(context, bytes, &mapped(MemoryUsage::AutoPreferDevice, writes))
    }

    fn place(
        context: &Arc<Context>,
        bytes: usize,
        placement: &AllocationCreateInfo,
    ) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let info = vk::BufferCreateInfo::default().size(bytes as u64).usage(
            Usage::STORAGE_BUFFER
                | Usage::SHADER_DEVICE_ADDRESS
                | Usage::TRANSFER_SRC
                | Usage::TRANSFER_DST,
        );
        let allocator = &context.allocator;
        // SAFETY: the size is valid, and the device has buffer addresses.
        let created =
            unsafe { allocator.create_buffer_with_alignment(&info, placement, ALIGNMENT as u64) };
        let (buffer, allocation) =
            created.map_err(context.failed_to_allocate("vmaCreateBuffer", bytes))?;
        let address_info = vk::BufferDeviceAddressInfo::default().buffer(buffer);
        // SAFETY: the buffer is bound, and has the usage that an address needs.
        let address = unsafe { context.device.get_buffer_device_address(&address_info) };
        // Device memory is never mapped, even where it could be, so every device takes the same
        // path as a discrete GPU.
        let mapped = NonNull::new(allocator.get_allocation_info(&allocation).mapped_data.cast())
            .filter(|_| placement.flags.contains(AllocationCreateFlags::MAPPED));
        Ok(Self { context: context.clone(), buffer, allocation, address, mapped })
    }

    pub(crate) fn of(memory: &dyn Memory) -> &Self {
        (memory as &dyn Any).downcast_ref().expect("commands name only this backend's memory")
    }
}

fn mapped(usage: MemoryUsage, access: AllocationCreateFlags) -> AllocationCreateInfo {
    AllocationCreateInfo {
        usage,
        flags: AllocationCreateFlags::MAPPED | access,
        required_flags: vk::MemoryPropertyFlags::HOST_COHERENT,
        ..Default::default()
    }
}

/// Calls `create` to make a resource of about `bytes` in the device's own memory, and nowhere else.
pub(crate) fn on_device<T>(
    context: &Context,
    bytes: usize,
    create: impl Fn(&AllocationCreateInfo) -> Result<T>,
) -> Result<T> {
    let placement = |flags| AllocationCreateInfo {
        flags,
        usage: MemoryUsage::AutoPreferDevice,
        memory_type_bits: context.adapter.memory_types.device,
        ..Default::default()
    };
    // Some drivers grant more than the card has free, and then page memory out to the host and
    // back. So the budget is checked, unless the resource fits in a block that the allocator
    // already holds.
    if let Some(heap) = context.adapter.budgeted_heap {
        if let Ok(made) = create(&placement(AllocationCreateFlags::NEVER_ALLOCATE)) {
            return Ok(made);
        }
        if free_bytes(context, heap)? < bytes as u64 {
            return Err(Error::OutOfMemory { device: context.adapter.info.to_string(), bytes });
        }
    }
    create(&placement(AllocationCreateFlags::empty()))
}

/// How much more of `heap` this process can take.
fn free_bytes(context: &Context, heap: usize) -> Result<u64> {
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    let instance = &Instance::get()?.raw;
    // SAFETY: the device lists the extension, which is all that a query needs.
    unsafe {
        instance.get_physical_device_memory_properties2(context.adapter.handle, &mut properties)
    };
    Ok(budget.heap_budget[heap].saturating_sub(budget.heap_usage[heap]))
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

#[cfg(test)]
mod tests {
    use core_types::DeviceClass;

    use super::*;
    use crate::context::tests::open_context;
    use crate::memory_types::MemoryTypes;

    #[test]
    fn the_allocator_is_offered_only_device_local_memory() {
        let Some(mut context) = open_context() else { return };
        let types = [vk::MemoryPropertyFlags::HOST_VISIBLE, vk::MemoryPropertyFlags::DEVICE_LOCAL]
            .map(|flags| vk::MemoryType::default().property_flags(flags));
        context.adapter.memory_types = MemoryTypes::choose(&types, DeviceClass::DiscreteGpu);
        let outcome = on_device(&context, 64, |placement| -> Result<()> {
            assert_eq!(placement.memory_type_bits, 0b10);
            Err(context.failed_to_allocate("test", 64)(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY))
        });
        assert!(matches!(outcome, Err(Error::OutOfMemory { bytes: 64, .. })));
    }

    #[test]
    fn nothing_is_asked_of_the_driver_beyond_its_budget() {
        let Some(mut context) = open_context() else { return };
        // No device has this heap, so its budget is zero.
        context.adapter.budgeted_heap = Some(vk::MAX_MEMORY_HEAPS - 1);
        let context = Arc::new(context);
        let outcome = VulkanMemory::new(&context, 1 << 20, MemoryKind::Device);
        assert!(matches!(outcome, Err(Error::OutOfMemory { bytes: 0x10_0000, .. })));
    }
}
