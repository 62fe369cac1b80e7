//! Vulkan behind the backend trait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use core_types::internal::{
    Backend, Code, Compiler, GraphStep, ImageShape, KernelNeeds, LoadedGraph, LoadedKernel, Memory,
    Stream, StreamOrigin, Timer,
};
use core_types::{DeviceInfo, DeviceLimits, KernelSource, MemoryKind, Result};

use crate::adapter::Adapter;
use crate::context::Context;
use crate::glsl;
use crate::graph::VulkanGraph;
use crate::image::VulkanImage;
use crate::kernel::VulkanKernel;
use crate::memory::VulkanMemory;
use crate::stream::VulkanStream;
use crate::timer::VulkanTimer;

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

    fn limits(&self) -> &DeviceLimits {
        &self.context.adapter.limits
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>> {
        Ok(Box::new(VulkanMemory::new(&self.context, bytes, kind)?))
    }

    fn allocate_image(&self, shape: ImageShape) -> Result<Box<dyn Memory>> {
        Ok(Box::new(VulkanImage::new(&self.context, shape)?))
    }

    unsafe fn record(&self, steps: &[GraphStep<'_>]) -> Result<Box<LoadedGraph>> {
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { VulkanGraph::record(&self.context, steps)? }))
    }

    fn create_stream(&self, origin: StreamOrigin) -> Result<Box<dyn Stream>> {
        let StreamOrigin::Own(priority) = origin else { unreachable!("Vulkan offers no interop") };
        let number = self.streams_made.fetch_add(1, Ordering::Relaxed);
        Ok(Box::new(VulkanStream::new(&self.context, number, priority)?))
    }

    fn create_timer(&self) -> Result<Box<dyn Timer>> {
        Ok(Box::new(VulkanTimer::new(&self.context)?))
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }
}

impl Compiler for VulkanBackend {
    fn accepts(&self, source: &KernelSource) -> bool {
        matches!(source.code, Code::Dialect(_) | Code::Spirv(_))
    }

    fn pack_key(&self, source: &KernelSource) -> String {
        glsl::pack_key(source)
    }

    fn identity(&self, _: &KernelSource) -> Result<String> {
        Ok(glsl::compiler_version())
    }

    fn compile(&self, source: &KernelSource) -> Result<Vec<u8>> {
        glsl::compile_to_spirv(source)
    }

    unsafe fn load(
        &self,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Box<LoadedKernel>, KernelNeeds)> {
        // SAFETY: the binary is glslang's, or one that the kernel's author vouched for.
        let (kernel, needs) = unsafe { VulkanKernel::new(&self.context, source, binary)? };
        Ok((Box::new(kernel), needs))
    }
}
