//! The kernel cache. Each kernel is loaded once for a device and, through the disk cache, compiled
//! once for a machine.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::hal::backend::{Compiler, KernelRequirements, LoadedKernel};
use crate::hal::kernel_source::Code;
use crate::host::disk_cache::DiskCache;
use crate::host::process_id::process_id;
use crate::host::sync::lock;
use crate::runtime::kernel::launch_plan;
use crate::runtime::kernel::pack;
use crate::runtime::kernel::{Compiled, KernelSpec};
use crate::{Device, Error, Kernel, KernelSource, LaunchError, Result};

/// Where a device's kernels came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelStats {
    /// How many were compiled from text.
    pub compiled: u64,
    /// How many were read from the cache on disk.
    pub read_from_disk: u64,
    /// How many were found in a kernel pack.
    pub read_from_pack: u64,
}

/// How many specialisations of one kernel stay loaded.
const MAX_SPECIALISATIONS: usize = 256;

/// Locked while its kernel compiles: only threads that want the same kernel wait.
type Slot = Arc<Mutex<Option<Kernel>>>;

/// The specialisations of one kernel, each with the time of its last use.
struct Slots<S> {
    by_spec: HashMap<S, (Slot, u64)>,
    time: u64,
}

impl<S: KernelSpec> Slots<S> {
    /// The slot of `spec`, and the least recently used slot if it was evicted to make room.
    fn get(&mut self, spec: &S) -> (Slot, Option<Slot>) {
        self.time += 1;
        if let Some((slot, used)) = self.by_spec.get_mut(spec) {
            *used = self.time;
            return (slot.clone(), None);
        }
        let oldest = (self.by_spec.iter().min_by_key(|(_, (_, used))| used))
            .filter(|_| self.by_spec.len() >= MAX_SPECIALISATIONS)
            .map(|(oldest, _)| oldest.clone());
        let evicted = oldest.and_then(|oldest| self.by_spec.remove(&oldest));
        let slot = Slot::default();
        self.by_spec.insert(spec.clone(), (slot.clone(), self.time));
        (slot, evicted.map(|(slot, _)| slot))
    }
}

#[derive(Default)]
pub(crate) struct KernelCache {
    /// A `Slots<S>` for each type `S` of spec.
    slots: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
    compiled: AtomicU64,
    read_from_disk: AtomicU64,
    read_from_pack: AtomicU64,
}

impl KernelCache {
    pub(crate) fn get(&self, device: &Device, spec: &impl KernelSpec) -> Result<Kernel> {
        // Unloading a kernel can block in the driver, so that is not done under the cache's lock.
        let (slot, _evicted) = self.slot(spec);
        let mut slot = lock(&slot);
        match &*slot {
            Some(kernel) => Ok(kernel.clone()),
            None => Ok(slot.insert(self.build(device, spec.source())?).clone()),
        }
    }

    fn slot<S: KernelSpec>(&self, spec: &S) -> (Slot, Option<Slot>) {
        (lock(&self.slots).entry(TypeId::of::<S>()))
            .or_insert_with(|| Box::new(Slots::<S> { by_spec: HashMap::new(), time: 0 }))
            .downcast_mut::<Slots<S>>()
            .expect("each map is filed under its own type")
            .get(spec)
    }

    /// Unloads the kernels that no command, plan or graph holds.
    pub(crate) fn clear(&self) {
        let all = mem::take(&mut *lock(&self.slots));
        drop(all);
    }

    pub(crate) fn build(&self, device: &Device, source: KernelSource) -> Result<Kernel> {
        let _span = tracing::debug_span!("compile", kernel = source.name, %device).entered();
        let refuse = |feature: String| {
            Error::unsupported("compile", device, format!("{feature} (kernel {})", source.name))
        };
        if let Some(feature) = source.missing_feature(device.limits()) {
            return Err(refuse(feature));
        }
        let cannot_launch = |cause: LaunchError| cause.of(&source);
        if let Some(size) = source.group_size {
            launch_plan::check_group_on_device(size, device.limits()).map_err(cannot_launch)?;
        }
        let (loaded, mut needs): (Box<LoadedKernel>, _) = match device.backend().compiler() {
            Some(compiler) if compiler.accepts(&source) => self.load(compiler, &source)?,
            _ if device.is_cpu() && source.closure_body().is_some() => {
                (Box::new(()), KernelRequirements::default())
            }
            _ => return Err(refuse(source.code.description().into())),
        };
        if let Some(size) = source.group_size.or(needs.group_size) {
            launch_plan::check_group(size, device.limits(), &needs).map_err(cannot_launch)?;
            needs.group_size = Some(size);
        }
        let (device, process) = (device.downgrade(), process_id());
        Ok(Kernel(Arc::new(Compiled { source, loaded, needs, device, process })))
    }

    fn load(
        &self,
        compiler: &dyn Compiler,
        source: &KernelSource,
    ) -> Result<(Box<LoadedKernel>, KernelRequirements)> {
        // SAFETY: each binary is the author's, or just compiled, or stored under its key and intact.
        let load = |binary: &[u8]| unsafe { compiler.load(source, binary) };
        let counting = |counter: &AtomicU64, binary: &[u8]| {
            load(binary).inspect(|_| _ = counter.fetch_add(1, Ordering::Relaxed))
        };
        match &source.code {
            Code::Spirv(binary) => return load(binary),
            // The driver would mistake control characters for a binary's header, and read out of
            // bounds.
            Code::Ptx(text) if text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                return Err(Error::Compile {
                    kernel: source.name.clone(),
                    log: "it is not text".into(),
                });
            }
            // The driver compiles this itself, and keeps the result.
            Code::Ptx(text) => return load(&[text.as_bytes(), &[0]].concat()),
            _ => {}
        }
        let pack_key = compiler.pack_key(source);
        match pack::find(&pack_key).map(|binary| counting(&self.read_from_pack, &binary)) {
            // A pack may come from a newer compiler than this driver supports. The kernel is then
            // compiled here.
            None | Some(Err(Error::Compile { .. })) => {}
            Some(outcome) => return outcome,
        }
        let (disk, identity) = (DiskCache::for_user(), compiler.identity(source)?);
        let key = [identity.as_bytes(), pack_key.as_bytes()];
        match disk.load(&key).map(|binary| counting(&self.read_from_disk, &binary)) {
            // The entry may have been made for another driver. The new binary replaces it.
            None | Some(Err(Error::Compile { .. })) => {}
            Some(outcome) => return outcome,
        }
        let binary = compiler.compile(source)?;
        counting(&self.compiled, &binary).inspect(|_| disk.store(&key, &binary))
    }

    pub(crate) fn stats(&self) -> KernelStats {
        KernelStats {
            compiled: self.compiled.load(Ordering::Relaxed),
            read_from_disk: self.read_from_disk.load(Ordering::Relaxed),
            read_from_pack: self.read_from_pack.load(Ordering::Relaxed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Numbered(usize);

    impl KernelSpec for Numbered {
        fn source(&self) -> KernelSource {
            KernelSource::closure(format!("number_{}", self.0), |_| ())
        }
    }

    #[test]
    fn only_recently_used_kernels_stay_loaded_and_clearing_unloads_them() {
        let (cache, device) = (KernelCache::default(), Device::cpu());
        let load = |number| Arc::downgrade(&cache.get(&device, &Numbered(number)).unwrap().0);
        let all = Vec::from_iter((0..MAX_SPECIALISATIONS + 10).map(|number| {
            load(0);
            load(number)
        }));
        let unloaded = || Vec::from_iter((0..all.len()).filter(|&at| all[at].strong_count() == 0));
        assert_eq!(unloaded(), Vec::from_iter(1..=10));
        cache.clear();
        assert_eq!(unloaded().len(), all.len());
    }
}
