//! Kernels that are ready to run.

pub(crate) mod arguments;
pub(crate) mod cache;
mod group_size;
pub(crate) mod launch;
pub(crate) mod launch_plan;
pub(crate) mod pack;
pub(crate) mod parameters;

use std::hash::Hash;
use std::sync::Arc;
use std::{fmt, mem};

use crate::KernelSource;
use crate::hal::backend::{KernelRequirements, LoadedKernel};
use crate::host::process_id::process_id;
use crate::runtime::device::WeakDevice;

/// A small value that picks one specialisation of a kernel, and is the key of the cache in memory.
pub trait KernelSpec: Clone + Eq + Hash + Send + Sync + 'static {
    /// The specialised kernel.
    fn source(&self) -> KernelSource;
}

/// Whether a kernel whose element positions and thread counts reach `largest` needs 64-bit indices.
/// The margin below `i32::MAX` covers the idle threads of the last work group.
pub fn needs_wide_indices(largest: usize) -> bool {
    largest > i32::MAX as usize - (1 << 16)
}

/// A kernel that is ready to run on one device, from [`Device::compile`](crate::Device::compile).
/// Clones are cheap, and dropping one while it runs is safe.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub(crate) source: KernelSource,
    pub(crate) loaded: Box<LoadedKernel>,
    pub(crate) needs: KernelRequirements,
    /// Weak, because the device's cache may hold the kernel.
    pub(crate) device: WeakDevice,
    /// The process that loaded it.
    pub(crate) process: u32,
}

impl Drop for Compiled {
    fn drop(&mut self) {
        if self.process != process_id() {
            // Unloading calls the driver, which can hang in a forked child.
            mem::forget(mem::replace(&mut self.loaded, Box::new(())));
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Kernel({})", self.0.source.name)
    }
}
