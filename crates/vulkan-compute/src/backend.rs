//! Vulkan behind the backend trait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use core_types::internal::{Backend, Compiler, KernelSource, LoadedKernel, Memory, Stream};
use core_types::{DeviceInfo, Limits, MemoryKind, Result};

use crate::adapter::Adapter;
use crate::context::Context;
use crate::memory::VulkanMemory;
use crate::pipeline::Pipeline;
use crate::spirv;
use crate::stream::VulkanStream;

pub(crate) struct VulkanBackend {
    context: Arc<Context>,
    streams_made: AtomicUsize,
}

impl VulkanBackend {
    pub(crate) fn open(adapter: Adapter) -> Result<Self> {
        Ok(Self { context: Arc::new(Context::open(adapter)?), streams_made: AtomicUsize::new(0) })
    }
}

// SAFETY: every object holds the context; pinned memory is mapped and coherent; and `stream.rs`
// gives the ordering and visibility that a stream promises.
unsafe impl Backend for VulkanBackend {
    fn info(&self) -> &DeviceInfo {
        &self.context.adapter.info
    }

    fn limits(&self) -> &Limits {
        &self.context.adapter.limits
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>> {
        Ok(Box::new(VulkanMemory::new(&self.context, bytes, kind)?))
    }

    fn create_stream(&self) -> Result<Box<dyn Stream>> {
        let number = self.streams_made.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(VulkanStream::new(&self.context, number)?))
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }
}

impl Compiler for VulkanBackend {
    fn cache_key(&self, source: &KernelSource) -> String {
        spirv::cache_key(source)
    }

    fn compile(&self, source: &KernelSource) -> Result<Vec<u8>> {
        spirv::compile_to_spirv(source)
    }

    unsafe fn load(&self, _: &KernelSource, binary: &[u8]) -> Result<Box<LoadedKernel>> {
        // SAFETY: the binary is glslang's, from a kernel that was checked against our limits.
        Ok(Box::new(unsafe { Pipeline::new(&self.context, binary)? }))
    }
}
