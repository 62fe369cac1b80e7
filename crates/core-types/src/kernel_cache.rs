//! Compiles each kernel once for a device, and once for a machine.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::disk_cache::DiskCache;
use crate::kernel::{Compiled, Kernel, KernelSource, KernelSpec};
use crate::launch::check_kernel;
use crate::sync::lock;
use crate::{Device, Error, Result};

/// Where a device's kernels came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelStats {
    /// How many were compiled from text.
    pub compiled: u64,
    /// How many were read from the cache on disk.
    pub read_from_disk: u64,
}

/// Locked while its kernel compiles: only threads that want the same kernel wait.
type Slot = Arc<Mutex<Option<Kernel>>>;

#[derive(Default)]
pub(crate) struct KernelCache {
    /// A `HashMap<S, Slot>` for each type `S` of spec.
    slots: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
    compiled: AtomicU64,
    read_from_disk: AtomicU64,
}

impl KernelCache {
    pub(crate) fn get(&self, device: &Device, spec: &impl KernelSpec) -> Result<Kernel> {
        let slot = self.slot(spec);
        let mut slot = lock(&slot);
        match &*slot {
            Some(kernel) => Ok(kernel.clone()),
            None => Ok(slot.insert(self.build(device, spec.source())?).clone()),
        }
    }

    fn slot<S: KernelSpec>(&self, spec: &S) -> Slot {
        let mut by_type = lock(&self.slots);
        let slots = (by_type.entry(TypeId::of::<S>()))
            .or_insert_with(|| Box::new(HashMap::<S, Slot>::new()))
            .downcast_mut::<HashMap<S, Slot>>()
            .expect("each map is filed under its own type");
        match slots.get(spec) {
            Some(slot) => slot.clone(),
            None => slots.entry(spec.clone()).or_default().clone(),
        }
    }

    fn build(&self, device: &Device, source: KernelSource) -> Result<Kernel> {
        let _span = tracing::debug_span!("compile", kernel = source.name, %device).entered();
        let compiler = device.backend().compiler().ok_or_else(|| Error::Unsupported {
            operation: "compile",
            device: device.to_string(),
            feature: "kernels".into(),
        })?;
        check_kernel(device, &source)?;

        let (disk, key) = (DiskCache::for_user(), compiler.cache_key(&source));
        let binary = if let Some(binary) = disk.load(&[key.as_bytes()]) {
            self.read_from_disk.fetch_add(1, Ordering::Relaxed);
            binary
        } else {
            let binary = compiler.compile(&source)?;
            self.compiled.fetch_add(1, Ordering::Relaxed);
            disk.store(&[key.as_bytes()], &binary);
            binary
        };
        // SAFETY: the binary was just compiled, or was stored under this key and is intact.
        let loaded = unsafe { compiler.load(&source, &binary)? };
        Ok(Kernel(Arc::new(Compiled { source, loaded, device: device.downgrade() })))
    }

    pub(crate) fn stats(&self) -> KernelStats {
        KernelStats {
            compiled: self.compiled.load(Ordering::Relaxed),
            read_from_disk: self.read_from_disk.load(Ordering::Relaxed),
        }
    }
}
