//! An open logical device, which every object made from it keeps alive.

use std::ops::{Deref, Range};
use std::sync::Mutex;

use ash::{khr, vk};
use core_types::{DeviceInfo, Error, Priority, Result};

use crate::adapter::Adapter;
use crate::descriptors;
use crate::instance::Instance;

pub(crate) struct Context {
    pub(crate) adapter: Adapter,
    /// Vulkan requires that submissions to one queue do not overlap, so each has a lock.
    pub(crate) queues: Vec<Mutex<vk::Queue>>,
    /// The one layout of all pipelines: push constants, and a descriptor set that only texture
    /// kernels use.
    pub(crate) pipeline_layout: vk::PipelineLayout,
    pub(crate) set_layout: vk::DescriptorSetLayout,
    pub(crate) allocator: vk_mem::Allocator,
    // Last, so that it is dropped after the allocator.
    pub(crate) device: OwnedDevice,
}

pub(crate) struct OwnedDevice(pub(crate) ash::Device);

impl Context {
    pub(crate) fn open(adapter: Adapter) -> Result<Self> {
        let instance = &Instance::get()?.raw;
        let device = create_device(instance, &adapter)?;
        let failed = |call| {
            let info = &adapter.info;
            move |result| driver_error(info, call, result)
        };

        let mut allocator_info =
            vk_mem::AllocatorCreateInfo::new(instance, &device, adapter.handle);
        allocator_info.flags = vk_mem::AllocatorCreateFlags::BUFFER_DEVICE_ADDRESS;
        allocator_info.vulkan_api_version = vk::API_VERSION_1_2;
        // SAFETY: the instance is static, and the allocator is dropped before the device.
        let allocator = unsafe { vk_mem::Allocator::new(allocator_info) }
            .map_err(failed("vmaCreateAllocator"))?;

        let ranges = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(adapter.push_constant_bytes as u32)];
        let set_layout =
            descriptors::create_layout(&device).map_err(failed("vkCreateDescriptorSetLayout"))?;
        let sets = [set_layout];
        let layout_info = vk::PipelineLayoutCreateInfo::default()
            .push_constant_ranges(&ranges)
            .set_layouts(&sets);
        // SAFETY: the range is within the device's limit, and nothing else has the set's layout.
        let pipeline_layout = unsafe {
            (device.create_pipeline_layout(&layout_info, None))
                .inspect_err(|_| device.destroy_descriptor_set_layout(set_layout, None))
        }
        .map_err(failed("vkCreatePipelineLayout"))?;

        let queues = (0..adapter.queue_count)
            .map(|index| {
                // SAFETY: the device was made with these queues.
                Mutex::new(unsafe { device.get_device_queue(adapter.queue_family, index) })
            })
            .collect();
        Ok(Self { adapter, queues, pipeline_layout, set_layout, allocator, device })
    }

    /// The hardware queue for a stream. Streams of one priority are assigned round-robin to the
    /// queues of that priority.
    pub(crate) fn queue_for(&self, stream: usize, priority: Priority) -> usize {
        let queues = queues_of(priority, self.queues.len());
        queues.start + stream % queues.len()
    }

    /// Turns the result of a failed `call` into our error.
    pub(crate) fn failed(&self, call: &'static str) -> impl FnOnce(vk::Result) -> Error {
        move |result| driver_error(&self.adapter.info, call, result)
    }

    /// As [`failed`](Self::failed), for a call that asked for `bytes`.
    pub(crate) fn failed_to_allocate(
        &self,
        call: &'static str,
        bytes: usize,
    ) -> impl FnOnce(vk::Result) -> Error {
        move |result| match result {
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
                Error::OutOfMemory { device: self.adapter.info.to_string(), bytes }
            }
            other => self.failed(call)(other),
        }
    }
}

/// The hardware queues that have `priority`. Priorities are fixed when the device is opened. With
/// fewer than three queues, all are equal.
fn queues_of(priority: Priority, count: usize) -> Range<usize> {
    match priority {
        _ if count < 3 => 0..count,
        Priority::High => 0..1,
        Priority::Normal => 1..count - 1,
        Priority::Low => count - 1..count,
    }
}

pub(crate) fn create_device(instance: &ash::Instance, adapter: &Adapter) -> Result<OwnedDevice> {
    let count = adapter.queue_count as usize;
    let mut priorities = vec![0.0; count];
    priorities[queues_of(Priority::High, count)].fill(1.0);
    priorities[queues_of(Priority::Normal, count)].fill(0.5);
    let queues = [vk::DeviceQueueCreateInfo::default()
        .queue_family_index(adapter.queue_family)
        .queue_priorities(&priorities)];
    let features = vk::PhysicalDeviceFeatures::default()
        .shader_int64(true)
        .shader_float64(adapter.limits.computes_f64);
    let mut features_1_1 =
        vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(true);
    let has_matrices = adapter.limits.matrix_units.is_some();
    let mut features_1_2 = vk::PhysicalDeviceVulkan12Features::default()
        .storage_buffer8_bit_access(true)
        .buffer_device_address(true)
        .timeline_semaphore(true)
        .shader_float16(adapter.limits.computes_f16)
        .vulkan_memory_model(has_matrices)
        // Beside the memory model, atomics need this too. Every device with Vulkan 1.3 has it.
        .vulkan_memory_model_device_scope(has_matrices);
    let mut features_1_3 =
        vk::PhysicalDeviceVulkan13Features::default().compute_full_subgroups(true);
    let mut matrices =
        vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
    // Vulkan requires the portability subset extension to be enabled if the device offers it. We
    // use no feature that such a device may lack.
    let subset = adapter.is_portability_subset.then_some(khr::portability_subset::NAME.as_ptr());
    let extensions = Vec::from_iter(
        subset.into_iter().chain(has_matrices.then_some(khr::cooperative_matrix::NAME.as_ptr())),
    );
    let mut info = vk::DeviceCreateInfo::default()
        .enabled_extension_names(&extensions)
        .queue_create_infos(&queues)
        .enabled_features(&features)
        .push_next(&mut features_1_1)
        .push_next(&mut features_1_2);
    if has_matrices || adapter.limits.has_subgroup_operations {
        info = info.push_next(&mut features_1_3);
    }
    if has_matrices {
        info = info.push_next(&mut matrices);
    }
    // SAFETY: the adapter has these queues and features.
    unsafe { instance.create_device(adapter.handle, &info, None) }
        .map(OwnedDevice)
        .map_err(|result| driver_error(&adapter.info, "vkCreateDevice", result))
}

fn driver_error(device: &DeviceInfo, call: &'static str, result: vk::Result) -> Error {
    let device = device.to_string();
    match result {
        vk::Result::ERROR_DEVICE_LOST => {
            Error::DeviceLost { device, reason: format!("{call} reported it") }
        }
        other => Error::Driver { device, call, reason: format!("{other:?}") },
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: all pipelines and streams hold the context, so they are gone.
        unsafe {
            self.device.destroy_pipeline_layout(self.pipeline_layout, None);
            self.device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}

impl Deref for OwnedDevice {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.0
    }
}

impl Drop for OwnedDevice {
    fn drop(&mut self) {
        // SAFETY: every object of the device holds the context, so they are gone.
        unsafe { self.0.destroy_device(None) }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// The first device, under validation; `None` if it is absent and the tests do not expect it.
    pub(crate) fn open_context() -> Option<Context> {
        crate::validation::enable_validation();
        let opened = crate::adapter::adapters().and_then(|mut all| Context::open(all.remove(0)));
        test_support::present("vulkan", opened)
    }
}
