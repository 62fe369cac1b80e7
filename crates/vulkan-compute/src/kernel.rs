//! A SPIR-V module, with a pipeline for each work-group size and amount of shared memory that it
//! has been launched with.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use ash::vk;
use core_types::internal::{Code, Dispatch, KernelRequirements, lock};
use core_types::{Error, KernelSource, Result};

use crate::context::Context;
use crate::float_controls::preserve_special_values;
use crate::pipeline::Pipeline;
use crate::reflection::{self, Allowed, SHARED_BYTES_CONSTANT};
use crate::spirv_module::Module;

pub(crate) struct VulkanKernel {
    context: Arc<Context>,
    module: Vec<u32>,
    entry: CString,
    is_group_size_fixed: bool,
    stage_flags: vk::PipelineShaderStageCreateFlags,
    /// Keyed by the work-group size and the bytes of dynamic shared memory. Vulkan fixes both in a
    /// pipeline.
    pipelines: Mutex<HashMap<([u32; 3], u32), Pipeline>>,
}

impl VulkanKernel {
    /// # Safety
    /// `binary` is a valid module.
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Self, KernelRequirements)> {
        let rejected = |log| Error::Compile { kernel: source.name.clone(), log };
        let is_native = matches!(source.code, Code::Spirv(_));
        let (bytes, most) = (source.argument_bytes(), context.adapter.push_constant_bytes);
        if is_native && bytes > most {
            return Err(rejected(format!(
                "its parameters are {bytes} bytes, and the device has {most} bytes of push constants"
            )));
        }
        let entry = if is_native { &source.name } else { "main" };
        let module = Module::parse(binary).map_err(rejected)?;
        let allowed = Allowed {
            f64: context.adapter.limits.computes_f64,
            f16: source.uses_f16,
            subgroups: source.uses_subgroups,
            images: source.uses_images,
            matrices: source.uses_matrices,
        };
        let needs = reflection::inspect(&module, entry, allowed).map_err(rejected)?;
        let module = if is_native { module.words } else { preserve_special_values(&module) };
        let kernel = Self {
            context: context.clone(),
            module,
            entry: CString::new(entry).expect("the module has this name, which ends at a zero"),
            is_group_size_fixed: needs.group_size.is_some(),
            // Every lane of a subgroup holds part of a matrix, or may be read by a shuffle.
            stage_flags: match source.uses_matrices || source.uses_subgroups {
                true => vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS,
                false => vk::PipelineShaderStageCreateFlags::empty(),
            },
            pipelines: Mutex::default(),
        };
        Ok((kernel, needs))
    }

    /// The pipeline that runs `dispatch`. It lives as long as the kernel.
    ///
    /// # Safety
    /// The dispatch is within the device's limits.
    pub(crate) unsafe fn pipeline_of(dispatch: &Dispatch<'_>) -> Result<vk::Pipeline> {
        let kernel: &Self = dispatch.kernel.downcast_ref().expect("commands name only our kernels");
        let (group_size, shared_bytes) = (dispatch.group_size, dispatch.shared_memory_bytes);
        match lock(&kernel.pipelines).entry((group_size, shared_bytes)) {
            Entry::Occupied(known) => Ok(known.get().raw),
            Entry::Vacant(place) => {
                let sizes = (0..).zip(group_size).filter(|_| !kernel.is_group_size_fixed);
                let shared = (shared_bytes > 0).then_some((SHARED_BYTES_CONSTANT, shared_bytes));
                let constants: Vec<_> = sizes.chain(shared).collect();
                // SAFETY: the module is valid, and was inspected; the caller vouches for the limits.
                let made = unsafe {
                    Pipeline::new(
                        &kernel.context,
                        &kernel.module,
                        &kernel.entry,
                        kernel.stage_flags,
                        &constants,
                    )?
                };
                Ok(place.insert(made).raw)
            }
        }
    }
}
