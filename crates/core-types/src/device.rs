//! Handles to devices.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Arc, Weak};

use crate::allocation::Allocation;
use crate::backend::Backend;
use crate::kernel::{Kernel, KernelSpec};
use crate::kernel_cache::{KernelCache, KernelStats};
use crate::pool::Pool;
use crate::streams::Streams;
use crate::{DeviceInfo, Error, HostExecution, Limits, MemoryKind, MemoryStats, Queue, Result};

/// The most freed memory that is kept where the driver reports no size.
const DEFAULT_CACHE_LIMIT: usize = 1 << 30;

/// A CPU or a GPU. Clones are cheap and equal; it displays as `cpu` or `vulkan:0`.
///
/// The device stays open until its last queue, buffer and event are dropped.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    // First, so that unfinished commands are waited for before anything else is dropped.
    streams: Streams,
    kernels: KernelCache,
    pool: Arc<Pool>,
    backend: Box<dyn Backend>,
}

/// Lets a backend hand out an open device again without keeping it open.
#[derive(Clone, Debug, Default)]
pub struct WeakDevice(Weak<Shared>);

impl WeakDevice {
    /// The device, if it is still open.
    pub fn upgrade(&self) -> Option<Device> {
        self.0.upgrade().map(Device)
    }
}

impl Device {
    #[doc(hidden)]
    pub fn from_backend(backend: impl Backend) -> Self {
        let quarter = backend.info().memory_bytes().and_then(|bytes| (bytes / 4).try_into().ok());
        Self(Arc::new(Shared {
            streams: Streams::default(),
            kernels: KernelCache::default(),
            pool: Arc::new(Pool::new(quarter.unwrap_or(DEFAULT_CACHE_LIMIT))),
            backend: Box::new(backend),
        }))
    }

    #[doc(hidden)]
    pub fn downgrade(&self) -> WeakDevice {
        WeakDevice(Arc::downgrade(&self.0))
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        self.0.backend.info()
    }

    /// What the device can do.
    pub fn limits(&self) -> &Limits {
        self.0.backend.limits()
    }

    /// A new queue. Work on different queues can overlap.
    ///
    /// # Errors
    /// If the driver cannot make one.
    pub fn queue(&self) -> Result<Queue> {
        let stream =
            if self.is_host() { None } else { Some(self.0.streams.claim(self.backend())?) };
        Ok(Queue::new(self.clone(), stream))
    }

    /// Something that only some devices can do, such as [`HostExecution`].
    pub fn capability<C: Any>(&self) -> Option<&C> {
        self.0.backend.capability(TypeId::of::<C>())?.downcast_ref()
    }

    /// Blocks until all work on every queue has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn synchronize(&self) -> Result<()> {
        if self.is_host() {
            return Ok(());
        }
        self.0.streams.all().iter().try_for_each(|timeline| timeline.wait_idle())
    }

    /// How much memory the device's pool holds.
    pub fn memory_stats(&self) -> MemoryStats {
        self.0.pool.stats()
    }

    /// Returns to the driver the freed memory that is kept for reuse.
    pub fn release_cached_memory(&self) {
        self.0.pool.release_cached();
    }

    /// The kernel that `spec` describes, compiled on first use.
    #[doc(hidden)]
    pub fn kernel(&self, spec: &impl KernelSpec) -> Result<Kernel> {
        self.0.kernels.get(self, spec)
    }

    #[doc(hidden)]
    pub fn kernel_stats(&self) -> KernelStats {
        self.0.kernels.stats()
    }

    /// Refuses an operand on `actual` for an operation on this device.
    #[doc(hidden)]
    pub fn expect_same(&self, operation: &'static str, actual: &Self) -> Result<()> {
        if self == actual {
            return Ok(());
        }
        Err(Error::DeviceMismatch {
            operation,
            expected: self.to_string(),
            actual: actual.to_string(),
        })
    }

    /// The host's streams are never locked, so `fork` cannot catch them locked.
    fn is_host(&self) -> bool {
        self.capability::<HostExecution>().is_some()
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn streams(&self) -> &Streams {
        &self.0.streams
    }

    pub(crate) fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Allocation> {
        let (pool, limit) = (&self.0.pool, self.limits().buffer_bytes);
        if bytes > limit {
            return Err(Error::Unsupported {
                operation: "allocate",
                device: self.to_string(),
                feature: format!("a buffer of {bytes} bytes: its limit is {limit}"),
            });
        }
        let block = match pool.take(self.backend(), bytes, kind) {
            // Unfinished commands and the cache may hold what is needed.
            Err(Error::OutOfMemory { .. }) => {
                self.synchronize()?;
                pool.release_cached();
                pool.take(self.backend(), bytes, kind)
            }
            other => other,
        }?;
        Ok(Allocation::new(block, pool.clone()))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(formatter)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Device({self})")
    }
}
