//! Handles to devices.

use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, mem};

use crate::hal::backend::Backend;
use crate::host::process_id::process_id;
use crate::host::process_local::ProcessLocal;
use crate::host::sync::lock;
use crate::host::threads::release_all_scratch;
use crate::runtime::cpu::HostExecution;
use crate::runtime::kernel::KernelSpec;
use crate::runtime::kernel::cache::{KernelCache, KernelStats};
use crate::runtime::loans::Loans;
use crate::runtime::open_devices::forked;
use crate::schedule::allocation::Allocation;
use crate::schedule::block::Block;
use crate::schedule::hazards::Point;
use crate::schedule::pool::{Pool, Request};
use crate::schedule::streams::Streams;
use crate::{
    DeviceInfo, DeviceLimits, Error, Kernel, KernelSource, MemoryKind, MemoryStats, Queue,
    QueueOptions, Result,
};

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
    loans: Loans,
    kernels: KernelCache,
    attachments: ProcessLocal<Mutex<Vec<Arc<dyn Any + Send + Sync>>>>,
    pool: Arc<Pool>,
    backend: Box<dyn Backend>,
    /// The process that opened it.
    process: u32,
    is_lost: AtomicBool,
}

/// A weak reference, which does not keep the device open.
#[derive(Clone, Debug, Default)]
pub(crate) struct WeakDevice(Weak<Shared>);

impl WeakDevice {
    pub(crate) fn upgrade(&self) -> Option<Device> {
        self.0.upgrade().map(Device)
    }

    pub(crate) fn is(&self, device: &Device) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&device.0)
    }
}

impl Device {
    #[doc(hidden)]
    pub fn from_backend(backend: impl Backend) -> Self {
        let quarter = backend.info().memory_bytes().and_then(|bytes| (bytes / 4).try_into().ok());
        let has_driver = backend.capability(TypeId::of::<HostExecution>()).is_none();
        let pool = Pool::new(quarter.unwrap_or(DEFAULT_CACHE_LIMIT), has_driver.then(process_id));
        Self(Arc::new(Shared {
            streams: Streams::default(),
            loans: Loans::default(),
            kernels: KernelCache::default(),
            attachments: ProcessLocal::new(),
            pool: Arc::new(pool),
            backend: Box::new(backend),
            process: process_id(),
            is_lost: AtomicBool::new(false),
        }))
    }

    pub(crate) fn downgrade(&self) -> WeakDevice {
        WeakDevice(Arc::downgrade(&self.0))
    }

    /// The device's name, class and memory size.
    pub fn info(&self) -> &DeviceInfo {
        self.0.backend.info()
    }

    /// The device's limits and optional features.
    pub fn limits(&self) -> &DeviceLimits {
        self.0.backend.limits()
    }

    /// A new in-order queue. Work on different queues can overlap.
    ///
    /// # Errors
    /// If the driver cannot make one.
    pub fn queue(&self) -> Result<Queue> {
        self.queue_with(QueueOptions::new())
    }

    /// A new queue that is out of order, has a priority, or times its commands.
    ///
    /// # Errors
    /// If the driver cannot make one.
    pub fn queue_with(&self, options: QueueOptions) -> Result<Queue> {
        Queue::new(self, options, None)
    }

    /// Makes a kernel ready to [launch](Queue::launch) on this device. The compiled binary is kept
    /// on disk, so that a later process need not compile it again.
    ///
    /// # Errors
    /// If the device does not take the kernel's language, has no compiler or cannot meet the
    /// kernel's needs, or the text does not compile.
    pub fn compile(&self, source: &KernelSource) -> Result<Kernel> {
        self.check_process("compile")?;
        self.0.kernels.build(self, source.clone())
    }

    /// Whether this is the host's processor, whose work is done when its call returns.
    pub fn is_cpu(&self) -> bool {
        self.capability::<HostExecution>().is_some()
    }

    /// The optional capability of type `C`, if the backend has it.
    fn capability<C: Any>(&self) -> Option<&C> {
        self.0.backend.capability(TypeId::of::<C>())?.downcast_ref()
    }

    /// Blocks until all work on every queue has finished.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn synchronize(&self) -> Result<()> {
        if self.is_cpu() {
            return Ok(());
        }
        self.check_process("synchronize")?;
        self.0.streams.wait_idle()
    }

    /// How much memory the device's pool holds.
    pub fn memory_stats(&self) -> MemoryStats {
        self.0.pool.stats()
    }

    /// Waits for the device, and frees all that it keeps for reuse: freed memory, cached FFT plans,
    /// loaded kernels and the scratch of the CPU's threads. Buffers, plans and kernels that you
    /// still hold stay valid.
    ///
    /// # Errors
    /// If the device was lost.
    pub fn release_memory(&self) -> Result<()> {
        self.finish_all_uses()?;
        if self.is_cpu() {
            release_all_scratch();
        } else {
            self.0.kernels.clear();
        }
        self.release_attachments_and_pool();
        Ok(())
    }

    /// The attachments are dropped first, since their buffers return to the pool.
    fn release_attachments_and_pool(&self) {
        let attachments = mem::take(&mut *lock(self.0.attachments.get()));
        drop(attachments);
        self.0.pool.release_cached();
    }

    /// Returns to the driver the freed memory that is kept for reuse. Unlike
    /// [`release_memory`](Self::release_memory) it does not wait, and keeps plans and kernels.
    pub fn release_cached_memory(&self) {
        if self.check_process("release").is_ok() {
            self.0.pool.release_cached();
        }
    }

    /// The kernel that `spec` describes, compiled on first use.
    #[doc(hidden)]
    pub fn kernel(&self, spec: &impl KernelSpec) -> Result<Kernel> {
        self.check_process("compile")?;
        self.0.kernels.get(self, spec)
    }

    /// The device's one value of type `T`, such as an operation's cache. It must not hold the device,
    /// and is dropped when memory is released or runs out.
    #[doc(hidden)]
    pub fn attachment<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = lock(self.0.attachments.get());
        all.iter().find_map(|known| known.clone().downcast().ok()).unwrap_or_else(|| {
            let made = Arc::<T>::default();
            all.push(made.clone());
            made
        })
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

    /// False for a GPU that was opened before this process was forked.
    #[doc(hidden)]
    pub fn is_usable_in_this_process(&self) -> bool {
        self.is_cpu() || self.0.process == process_id()
    }

    /// Refuses a GPU that was opened before a `fork`. A driver's threads and mappings do not
    /// survive `fork`, so a call into it could hang. The CPU stays usable: it has no streams whose
    /// locks a fork could leave locked.
    pub(crate) fn check_process(&self, operation: &'static str) -> Result<()> {
        if self.is_usable_in_this_process() {
            return Ok(());
        }
        Err(forked(operation, self))
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn streams(&self) -> &Streams {
        &self.0.streams
    }

    pub(crate) fn loans(&self) -> &Loans {
        &self.0.loans
    }

    /// `stream` is the one that will probably use the memory.
    pub(crate) fn allocate(&self, request: Request, stream: Option<usize>) -> Result<Allocation> {
        let (Request { bytes, kind, .. }, limit) = (request, self.limits().buffer_bytes);
        if bytes > limit {
            let feature = format!("a buffer of {bytes} bytes: its limit is {limit}");
            return Err(Error::unsupported("allocate", self, feature));
        }
        if kind == MemoryKind::Managed && !self.limits().has_managed_memory {
            return Err(Error::unsupported("allocate", self, "managed memory; use pinned memory"));
        }
        let block = match self.take_block(request, stream) {
            // Unfinished commands and the caches may be holding enough memory, so free that and try
            // again.
            Err(Error::OutOfMemory { .. }) => {
                self.finish_all_uses()?;
                self.release_attachments_and_pool();
                self.take_block(request, stream).map_err(|error| match error {
                    // The pool asked for a rounded size.
                    Error::OutOfMemory { device, .. } => Error::OutOfMemory { device, bytes },
                    other => other,
                })
            }
            other => other,
        }?;
        Ok(Allocation::new(block, Some(self.0.pool.clone())))
    }

    fn take_block(&self, request: Request, stream: Option<usize>) -> Result<Block> {
        let Shared { pool, streams, loans, .. } = &*self.0;
        if self.is_cpu() {
            return pool.take(self.backend(), request, &|_| true);
        }
        loans.fence_if_due(self)?;
        // A stream runs its commands in order, so an earlier use on the same stream costs no extra
        // wait.
        let is_free =
            |at: Point| Some(at.stream) == stream || streams.get(at.stream).has_completed(at.tick);
        if !pool.has_free(self.backend(), request, &is_free) {
            streams.poll()?;
        }
        pool.take(self.backend(), request, &is_free)
    }

    /// Waits for our work, and for the work of other libraries on memory that they have returned to
    /// us.
    fn finish_all_uses(&self) -> Result<()> {
        if !self.is_cpu() {
            self.check_process("synchronize")?;
            self.0.loans.fence(self)?;
        }
        self.synchronize()
    }

    /// Makes the next opening of this GPU give a new device, though handles to this one remain.
    #[doc(hidden)]
    pub fn mark_lost(&self) {
        self.0.is_lost.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.0.is_lost.load(Ordering::Relaxed)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 1 && self.check_process("drop").is_err() {
            // Closing the device would call the driver, which can hang in a forked child.
            mem::forget(self.0.clone());
        }
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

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
