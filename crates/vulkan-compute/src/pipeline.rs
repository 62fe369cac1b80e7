//! Compute pipelines, and the driver's cache of them on disk.

use std::ffi::CStr;
use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::DiskCache;

use crate::context::Context;

pub(crate) struct Pipeline {
    context: Arc<Context>,
    pub(crate) raw: vk::Pipeline,
}

impl Pipeline {
    /// Each pipeline has a cache entry of its own, so processes never overwrite each other's work,
    /// and a new process reads only the entries that it uses.
    ///
    /// # Safety
    /// Specialised with `constants`, each an ID and a value, `module` is valid and within the
    /// device's features and limits.
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        module: &[u32],
        entry: &CStr,
        flags: vk::PipelineShaderStageCreateFlags,
        constants: &[(u32, u32)],
    ) -> Result<Self> {
        let (device, disk) = (&context.device, DiskCache::for_user());
        let identity = format!("{} {entry:?} {constants:?}", context.adapter.driver_identity);
        let key = [identity.as_bytes(), bytemuck::cast_slice(module)];
        let stored = disk.load(&key);
        let info =
            vk::PipelineCacheCreateInfo::default().initial_data(stored.as_deref().unwrap_or(&[]));
        // SAFETY: any data came from this same driver, and its checksum held.
        let cache = unsafe { device.create_pipeline_cache(&info, None) }
            .map_err(context.failed("vkCreatePipelineCache"))?;
        // SAFETY: the caller vouches for the module, and the cache is this thread's alone.
        unsafe {
            let pipeline = create_pipeline(context, cache, module, entry, flags, constants);
            if pipeline.is_ok()
                && stored.is_none()
                && let Ok(data) = device.get_pipeline_cache_data(cache)
            {
                disk.store(&key, &data);
            }
            device.destroy_pipeline_cache(cache, None);
            Ok(Self { context: context.clone(), raw: pipeline? })
        }
    }
}

/// # Safety
/// As for [`Pipeline::new`], and `cache` belongs to the device.
unsafe fn create_pipeline(
    context: &Context,
    cache: vk::PipelineCache,
    words: &[u32],
    entry: &CStr,
    flags: vk::PipelineShaderStageCreateFlags,
    constants: &[(u32, u32)],
) -> Result<vk::Pipeline> {
    let device = &context.device;
    let values: Vec<u32> = constants.iter().map(|&(_, value)| value).collect();
    let places: Vec<_> = (constants.iter().zip((0..).step_by(4)))
        .map(|(&(constant_id, _), offset)| vk::SpecializationMapEntry {
            constant_id,
            offset,
            size: 4,
        })
        .collect();
    let specialisation =
        vk::SpecializationInfo::default().map_entries(&places).data(bytemuck::cast_slice(&values));
    // SAFETY: the caller vouches for the code.
    let module = unsafe {
        device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None)
    }
    .map_err(context.failed("vkCreateShaderModule"))?;
    let stage = vk::PipelineShaderStageCreateInfo::default()
        .stage(vk::ShaderStageFlags::COMPUTE)
        .flags(flags)
        .module(module)
        .name(entry)
        .specialization_info(&specialisation);
    let info =
        vk::ComputePipelineCreateInfo::default().stage(stage).layout(context.pipeline_layout);
    // SAFETY: the module declares nothing that the layout lacks, and a pipeline does not need its
    // module once it is made.
    let created = unsafe {
        let created = device.create_compute_pipelines(cache, &[info], None);
        device.destroy_shader_module(module, None);
        created
    };
    created
        .map(|pipelines| pipelines[0])
        .map_err(|(_, result)| context.failed("vkCreateComputePipelines")(result))
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // SAFETY: a command keeps its kernel until it is complete, so none is using this.
        unsafe { self.context.device.destroy_pipeline(self.raw, None) }
    }
}
