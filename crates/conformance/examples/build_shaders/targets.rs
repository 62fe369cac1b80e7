//! The targets, and what each compiler says of a kernel's registers and shared memory.

use anyhow::{Context, Error, Result};
use core_types::KernelSource;

use crate::occupancy::Multiprocessor;

/// The CUDA version of the NVRTC in `ci/requirements-nvrtc.txt`.
const CUDA_VERSION: i32 = 13;

pub(crate) const TARGETS: [(&str, Target); 6] = [
    ("spirv", Target::Vulkan { push_constant_bytes: 256 }),
    ("spirv_128", Target::Vulkan { push_constant_bytes: 128 }),
    ("sm_80", Target::Cuda([8, 0], Multiprocessor::SM_80)),
    ("sm_90", Target::Cuda([9, 0], Multiprocessor::SM_90)),
    ("gfx90a", Target::Hip("gfx90a", Multiprocessor::GFX90A)),
    ("gfx1030", Target::Hip("gfx1030", Multiprocessor::GFX1030)),
];

#[derive(Clone, Copy)]
pub(crate) enum Target {
    Vulkan { push_constant_bytes: usize },
    Cuda([i32; 2], Multiprocessor),
    Hip(&'static str, Multiprocessor),
}

/// What the compiler says that a kernel needs.
#[derive(Debug)]
pub(crate) struct Usage {
    /// For each thread.
    pub(crate) registers: u32,
    /// The bytes that a thread keeps in local memory rather than in registers, including arrays.
    pub(crate) spilled_bytes: u32,
    /// For each work group, without the dynamic shared memory that a launch adds.
    pub(crate) shared_bytes: u32,
}

impl Target {
    pub(crate) fn multiprocessor(self) -> Option<Multiprocessor> {
        match self {
            Self::Vulkan { .. } => None,
            Self::Cuda(_, multiprocessor) | Self::Hip(_, multiprocessor) => Some(multiprocessor),
        }
    }

    pub(crate) fn pack_key(self, kernel: &KernelSource) -> String {
        match self {
            Self::Vulkan { push_constant_bytes } => {
                vulkan_compute::internal::pack_key(kernel, push_constant_bytes)
            }
            Self::Cuda(gpu, _) => {
                cuda_adapter::internal::target(CUDA_VERSION, gpu).pack_key(kernel)
            }
            Self::Hip(gpu, _) => hip_fft::internal::target(gpu).pack_key(kernel),
        }
    }

    /// SPIR-V has no registers until a driver compiles it.
    pub(crate) fn compile(self, kernel: &KernelSource) -> Result<(Vec<u8>, Option<Usage>)> {
        let (usage, binary) = match self {
            Self::Vulkan { push_constant_bytes } => {
                return Ok((
                    vulkan_compute::internal::compile_to_spirv(kernel, push_constant_bytes)?,
                    None,
                ));
            }
            Self::Cuda(gpu, _) => {
                let nvrtc = cuda_adapter::internal::compiler().map_err(Error::msg)?;
                let target = cuda_adapter::internal::target(CUDA_VERSION, gpu);
                let compiled = target.compile(nvrtc, kernel, &["--ptxas-options=-v"])?;
                (usage_in_ptxas_log(&compiled.log), compiled.binary)
            }
            Self::Hip(gpu, _) => {
                let hiprtc = hip_fft::internal::compiler().map_err(Error::msg)?;
                let binary = hip_fft::internal::target(gpu).compile(hiprtc, kernel, &[])?.binary;
                (usage_in_code_object(&binary), binary)
            }
        };
        Ok((
            binary,
            Some(usage.with_context(|| format!("{} has no count of registers", kernel.name))?),
        ))
    }
}

fn usage_in_ptxas_log(log: &str) -> Option<Usage> {
    let before = |words| log.split_once(words)?.0.split_whitespace().last()?.parse().ok();
    Some(Usage {
        registers: before(" registers")?,
        spilled_bytes: before(" bytes stack frame")?,
        // The log leaves this out if it is zero.
        shared_bytes: before(" bytes smem").unwrap_or(0),
    })
}

/// An ELF note in the code object describes the kernel, in MessagePack.
fn usage_in_code_object(object: &[u8]) -> Option<Usage> {
    let value = |key: &str| {
        let at = object.windows(key.len()).position(|bytes| bytes == key.as_bytes())?;
        rmp::decode::read_int(&mut &object[at + key.len()..]).ok()
    };
    Some(Usage {
        registers: value(".vgpr_count")?,
        spilled_bytes: value(".private_segment_fixed_size")?,
        shared_bytes: value(".group_segment_fixed_size")?,
    })
}
