//! The physical devices that can run our kernels.

use ash::{ext, khr, vk};
use core_types::internal::MAX_ARGUMENT_BYTES;
use core_types::{DeviceClass, DeviceInfo, DeviceLimits, Result};

use crate::instance::{Instance, NO_DRIVER, has_extension, unavailable};
use crate::memory_types::MemoryTypes;
use crate::{matrix_units, work};

/// Mesa's lavapipe silently ends a thread's loops after this many iterations.
const LAVAPIPE_LOOP_ITERATIONS: u32 = 65_535;
/// Hardware queues beyond a few add no overlap, and each costs time when the device opens.
const MAX_QUEUES: u32 = 4;

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub(crate) handle: vk::PhysicalDevice,
    pub(crate) info: DeviceInfo,
    pub(crate) limits: DeviceLimits,
    /// All queues are of one family, so that buffers need no queue family ownership transfers.
    pub(crate) queue_family: u32,
    pub(crate) queue_count: u32,
    /// Arguments up to this size are passed as push constants, and larger ones go through memory.
    pub(crate) push_constant_bytes: usize,
    pub(crate) memory_types: MemoryTypes,
    /// The heap of a discrete GPU's own memory, if the driver reports how much of it is free.
    pub(crate) budgeted_heap: Option<usize>,
    /// Whether the driver is built on another interface, as MoltenVK is on Metal.
    pub(crate) is_portability_subset: bool,
    /// The number of valid bits in a timestamp; 0 if the queues have no timestamps.
    pub(crate) timestamp_bits: u32,
    pub(crate) nanoseconds_per_tick: f64,
    /// Changes whenever the driver could not use its earlier pipeline caches.
    pub(crate) driver_identity: String,
}

impl Adapter {
    /// The most work in one submission.
    pub(crate) fn submission_work(&self) -> u64 {
        self.limits.dispatch_work.expect("every Vulkan device has this limit")
    }
}

/// The usable devices in the loader's order; never empty.
pub(crate) fn adapters() -> Result<Vec<Adapter>> {
    let instance = &Instance::get()?.raw;
    // SAFETY: the instance is alive.
    let handles = match unsafe { instance.enumerate_physical_devices() } {
        Ok(handles) if !handles.is_empty() => handles,
        // This is the loader's answer when drivers are installed, but none finds its hardware.
        Ok(_) | Err(vk::Result::ERROR_INITIALIZATION_FAILED) => return Err(unavailable(NO_DRIVER)),
        Err(error) => return Err(unavailable(format!("listing devices failed with {error:?}"))),
    };
    let (mut usable, mut refusals) = (Vec::new(), Vec::new());
    for handle in handles {
        match inspect(instance, handle, usable.len()) {
            Ok(adapter) => usable.push(adapter),
            Err(refusal) => {
                tracing::debug!(refusal, "a Vulkan device is not usable");
                refusals.push(refusal);
            }
        }
    }
    if usable.is_empty() { Err(unavailable(refusals.join("; "))) } else { Ok(usable) }
}

pub(crate) fn inspect(
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    ordinal: usize,
) -> Result<Adapter, String> {
    // SAFETY: `handle` came from `instance`, and these are queries of Vulkan 1.0.
    let (properties, memory, families) = unsafe {
        (
            instance.get_physical_device_properties(handle),
            instance.get_physical_device_memory_properties(handle),
            instance.get_physical_device_queue_family_properties(handle),
        )
    };
    let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned();
    let lacks = |feature| format!("{name} lacks {feature}");
    if properties.api_version < vk::API_VERSION_1_2 {
        return Err(lacks("Vulkan 1.2"));
    }
    let mut limits = limits(instance, handle, &properties).map_err(lacks)?;
    // SAFETY: `handle` came from `instance`.
    let extensions = unsafe { instance.enumerate_device_extension_properties(handle) }
        .map_err(|error| format!("listing the extensions of {name} failed with {error:?}"))?;
    let (queue_family, family) = (0..)
        .zip(&families)
        .filter(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
        .max_by_key(|(_, family)| family.queue_count)
        .ok_or_else(|| lacks("a compute queue"))?;

    let class = match properties.device_type {
        vk::PhysicalDeviceType::DISCRETE_GPU => DeviceClass::DiscreteGpu,
        vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceClass::IntegratedGpu,
        vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceClass::VirtualGpu,
        _ => DeviceClass::Emulator,
    };
    let (largest_heap, memory_bytes) = (memory.memory_heaps_as_slice().iter().enumerate())
        .filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
        .map(|(index, heap)| (index, heap.size))
        .max_by_key(|&(_, bytes)| bytes)
        .unzip();
    let has_budget =
        class == DeviceClass::DiscreteGpu && has_extension(&extensions, ext::memory_budget::NAME);
    limits.matrix_units = matrix_units::find(instance, handle, properties.api_version, &extensions);
    limits.dispatch_work = Some(work::max_submission_work(class, memory_bytes));
    let vk::PhysicalDeviceProperties { vendor_id, device_id, driver_version, .. } = properties;
    let uuid = properties.pipeline_cache_uuid;
    Ok(Adapter {
        handle,
        limits,
        queue_family,
        queue_count: family.queue_count.min(MAX_QUEUES),
        push_constant_bytes: MAX_ARGUMENT_BYTES
            .min(properties.limits.max_push_constants_size as usize),
        memory_types: MemoryTypes::choose(memory.memory_types_as_slice(), class),
        budgeted_heap: largest_heap.filter(|_| has_budget),
        is_portability_subset: has_extension(&extensions, khr::portability_subset::NAME),
        timestamp_bits: family.timestamp_valid_bits,
        nanoseconds_per_tick: properties.limits.timestamp_period.into(),
        driver_identity: format!("{name} {vendor_id} {device_id} {driver_version} {uuid:?}"),
        info: DeviceInfo::new("vulkan", ordinal, name, class, memory_bytes),
    })
}

/// The limits of a device with Vulkan 1.2, or the name of a feature that it lacks.
fn limits(
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    properties: &vk::PhysicalDeviceProperties,
) -> Result<DeviceLimits, &'static str> {
    let mut features_1_1 = vk::PhysicalDeviceVulkan11Features::default();
    let mut features_1_2 = vk::PhysicalDeviceVulkan12Features::default();
    let mut features_1_3 = vk::PhysicalDeviceVulkan13Features::default();
    let mut features = vk::PhysicalDeviceFeatures2::default()
        .push_next(&mut features_1_1)
        .push_next(&mut features_1_2);
    let mut properties_1_1 = vk::PhysicalDeviceVulkan11Properties::default();
    let mut properties_1_2 = vk::PhysicalDeviceVulkan12Properties::default();
    let mut properties_1_3 =
        vk::PhysicalDeviceVulkan13Properties::default().max_buffer_size(u64::MAX);
    let mut chain = (vk::PhysicalDeviceProperties2::default().push_next(&mut properties_1_1))
        .push_next(&mut properties_1_2);
    if properties.api_version >= vk::API_VERSION_1_3 {
        features = features.push_next(&mut features_1_3);
        chain = chain.push_next(&mut properties_1_3);
    }
    // SAFETY: the device's version has every structure in the chains.
    unsafe {
        instance.get_physical_device_features2(handle, &mut features);
        instance.get_physical_device_properties2(handle, &mut chain);
    }
    let features = features.features;
    let required = [
        (features.shader_int64, "64-bit integers"),
        (features_1_1.storage_buffer16_bit_access, "16-bit storage"),
        (features_1_2.storage_buffer8_bit_access, "8-bit storage"),
        (features_1_2.buffer_device_address, "buffer device addresses"),
        (features_1_2.timeline_semaphore, "timeline semaphores"),
        (properties_1_2.shader_signed_zero_inf_nan_preserve_float32, "NaN and infinity in f32"),
    ];
    if let Some((_, missing)) = required.into_iter().find(|&(present, _)| present == vk::FALSE) {
        return Err(missing);
    }

    let buffer_bytes =
        properties_1_1.max_memory_allocation_size.min(properties_1_3.max_buffer_size);
    let is_lavapipe = properties_1_2.driver_id == vk::DriverId::MESA_LLVMPIPE;
    let mut limits = DeviceLimits::HOST;
    limits.buffer_bytes = buffer_bytes.min(limits.buffer_bytes as u64) as usize;
    limits.group_threads = properties.limits.max_compute_work_group_invocations;
    limits.group_size = properties.limits.max_compute_work_group_size;
    limits.group_count = properties.limits.max_compute_work_group_count;
    limits.shared_memory_bytes = properties.limits.max_compute_shared_memory_size;
    limits.subgroup_threads = properties_1_1.subgroup_size.max(1);
    limits.loop_iterations = is_lavapipe.then_some(LAVAPIPE_LOOP_ITERATIONS);
    // Arithmetic that may lose NaN and infinity would give wrong results, so it counts as absent.
    limits.computes_f64 = features.shader_float64 == vk::TRUE
        && properties_1_2.shader_signed_zero_inf_nan_preserve_float64 == vk::TRUE;
    limits.computes_f16 = features_1_2.shader_float16 == vk::TRUE
        && properties_1_2.shader_signed_zero_inf_nan_preserve_float16 == vk::TRUE;
    // Unless a pipeline can require full subgroups, a driver may leave any of their lanes idle.
    let operations = {
        use vk::SubgroupFeatureFlags as Flags;
        Flags::BASIC | Flags::SHUFFLE | Flags::ARITHMETIC
    };
    limits.has_subgroup_operations = features_1_3.compute_full_subgroups == vk::TRUE
        && properties_1_1.subgroup_supported_stages.contains(vk::ShaderStageFlags::COMPUTE)
        && properties_1_1.subgroup_supported_operations.contains(operations);
    limits.texture_extent = Some(properties.limits.max_image_dimension3_d);
    Ok(limits)
}
