//! The targets, and what each compiler says of a kernel's registers.

use std::fmt;

use anyhow::{Context, Error, Result};
use core_types::KernelSource;

/// The CUDA version of the NVRTC in `ci/requirements-nvrtc.txt`.
const CUDA_VERSION: i32 = 13;

pub(crate) const TARGETS: [(&str, Target); 6] = [
    ("spirv", Target::Vulkan { push_constant_bytes: 256 }),
    ("spirv_128", Target::Vulkan { push_constant_bytes: 128 }),
    ("sm_80", Target::Cuda([8, 0])),
    ("sm_90", Target::Cuda([9, 0])),
    ("gfx90a", Target::Hip("gfx90a")),
    ("gfx1030", Target::Hip("gfx1030")),
];

#[derive(Clone, Copy)]
pub(crate) enum Target {
    Vulkan { push_constant_bytes: usize },
    Cuda([i32; 2]),
    Hip(&'static str),
}

/// What one thread needs.
#[derive(Debug)]
pub(crate) struct Usage {
    pub(crate) registers: u32,
    /// The bytes that the thread keeps in local memory rather than in registers, including arrays.
    pub(crate) spilled_bytes: u32,
}

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} registers, {} bytes spilled", self.registers, self.spilled_bytes)
    }
}

impl Target {
    pub(crate) fn pack_key(self, kernel: &KernelSource) -> String {
        match self {
            Self::Vulkan { push_constant_bytes } => {
                vulkan_compute::internal::pack_key(kernel, push_constant_bytes)
            }
            Self::Cuda(gpu) => cuda_adapter::internal::target(CUDA_VERSION, gpu).pack_key(kernel),
            Self::Hip(gpu) => hip_fft::internal::target(gpu).pack_key(kernel),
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
            Self::Cuda(gpu) => {
                let nvrtc = cuda_adapter::internal::compiler().map_err(Error::msg)?;
                let target = cuda_adapter::internal::target(CUDA_VERSION, gpu);
                let compiled = target.compile(nvrtc, kernel, &["--ptxas-options=-v"])?;
                (usage_in_ptxas_log(&compiled.log), compiled.binary)
            }
            Self::Hip(gpu) => {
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
    Some(Usage { registers: before(" registers")?, spilled_bytes: before(" bytes stack frame")? })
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
    })
}
