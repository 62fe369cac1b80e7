//! The implementation of the backend traits for Vulkan.

use std::sync::Arc;
use std::time::Duration;

use core_types::internal::{
    Backend, Code, Compiler, GraphStep, ImageShape, KernelRequirements, LoadedGraph, LoadedKernel,
    Memory, Stream, StreamOrigin, Timer,
};
use core_types::{DeviceInfo, DeviceLimits, KernelSource, MemoryKind, Result};

use crate::adapter::Adapter;
use crate::context::Context;
use crate::glsl;
use crate::graph::VulkanGraph;
use crate::image::VulkanImage;
use crate::kernel::VulkanKernel;
use crate::memory::VulkanMemory;
use crate::stream::{LINGER, StreamList, VulkanStream};
use crate::timer::VulkanTimer;

pub(crate) struct VulkanBackend {
    context: Arc<Context>,
    streams: StreamList,
    linger: Duration,
}

impl VulkanBackend {
    pub(crate) fn open(adapter: Adapter) -> Result<Self> {
        Ok(Self::new(Context::open(adapter)?, LINGER))
    }

    /// `linger` is how long a command may wait for others to share its submission.
    pub(crate) fn new(context: Context, linger: Duration) -> Self {
        Self { context: Arc::new(context), streams: StreamList::default(), linger }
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
        Ok(Box::new(VulkanStream::new(&self.context, &self.streams, priority, self.linger)?))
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
        glsl::pack_key(source, self.context.adapter.push_constant_bytes)
    }

    fn identity(&self, _: &KernelSource) -> Result<String> {
        Ok(glsl::compiler_version())
    }

    fn compile(&self, source: &KernelSource) -> Result<Vec<u8>> {
        glsl::compile_to_spirv(source, self.context.adapter.push_constant_bytes)
    }

    unsafe fn load(
        &self,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Box<LoadedKernel>, KernelRequirements)> {
        // SAFETY: the binary is glslang's, or one that the kernel's author vouched for.
        let (kernel, needs) = unsafe { VulkanKernel::new(&self.context, source, binary)? };
        Ok((Box::new(kernel), needs))
    }
}

#[cfg(test)]
mod tests;
