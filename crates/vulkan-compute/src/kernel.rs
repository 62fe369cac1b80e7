//! A module, with a pipeline for each shape that it has been launched in.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use ash::vk;
use core_types::internal::{Code, KernelNeeds, lock};
use core_types::{Error, KernelSource, Result};

use crate::context::Context;
use crate::glsl::arguments_go_in_memory;
use crate::pipeline::Pipeline;
use crate::reflection::{self, Allowed, SHARED_BYTES_CONSTANT};

pub(crate) struct VulkanKernel {
    context: Arc<Context>,
    module: Vec<u32>,
    entry: CString,
    is_group_size_fixed: bool,
    /// By the size of a group, and its dynamic shared memory. Vulkan fixes both in a pipeline.
    pipelines: Mutex<HashMap<([u32; 3], u32), Pipeline>>,
}

impl VulkanKernel {
    /// # Safety
    /// `binary` is a valid module.
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Self, KernelNeeds)> {
        let rejected = |log| Error::Compile { kernel: source.name.clone(), log };
        if matches!(source.code, Code::Spirv(_)) && arguments_go_in_memory(source.argument_bytes())
        {
            return Err(rejected(
                "its parameters are more than 128 bytes of push constants".into(),
            ));
        }
        let entry = if matches!(source.code, Code::Spirv(_)) { &source.name } else { "main" };
        let module: Vec<u32> = bytemuck::pod_collect_to_vec(binary);
        let has_f64 = context.adapter.limits.computes_f64;
        let allowed = Allowed { f64: has_f64, images: source.uses_images };
        let needs = reflection::inspect(&module, entry, allowed).map_err(rejected)?;
        let kernel = Self {
            context: context.clone(),
            module,
            entry: CString::new(entry).expect("the module has this name, which ends at a zero"),
            is_group_size_fixed: needs.group_size.is_some(),
            pipelines: Mutex::default(),
        };
        Ok((kernel, needs))
    }

    /// The pipeline lives as long as the kernel.
    ///
    /// # Safety
    /// The kernel is within the device's limits in this shape.
    pub(crate) unsafe fn pipeline(
        &self,
        group_size: [u32; 3],
        shared_bytes: u32,
    ) -> Result<vk::Pipeline> {
        match lock(&self.pipelines).entry((group_size, shared_bytes)) {
            Entry::Occupied(known) => Ok(known.get().raw),
            Entry::Vacant(place) => {
                let sizes = (0..).zip(group_size).filter(|_| !self.is_group_size_fixed);
                let shared = (shared_bytes > 0).then_some((SHARED_BYTES_CONSTANT, shared_bytes));
                let constants: Vec<_> = sizes.chain(shared).collect();
                // SAFETY: the module is valid, and was inspected; the caller vouches for the limits.
                let made =
                    unsafe { Pipeline::new(&self.context, &self.module, &self.entry, &constants)? };
                Ok(place.insert(made).raw)
            }
        }
    }
}
