//! Compiles each kernel once for a device, and once for a machine.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::backend::{Compiler, KernelNeeds, LoadedKernel};
use crate::disk_cache::DiskCache;
use crate::kernel::{Compiled, KernelSpec};
use crate::kernel_source::Code;
use crate::launch_plan::{self, LaunchError};
use crate::sync::lock;
use crate::{Device, Error, Kernel, KernelSource, Result, kernel_pack};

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

/// Locked while its kernel compiles: only threads that want the same kernel wait.
type Slot = Arc<Mutex<Option<Kernel>>>;

#[derive(Default)]
pub(crate) struct KernelCache {
    /// A `HashMap<S, Slot>` for each type `S` of spec.
    slots: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
    compiled: AtomicU64,
    read_from_disk: AtomicU64,
    read_from_pack: AtomicU64,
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

    pub(crate) fn build(&self, device: &Device, source: KernelSource) -> Result<Kernel> {
        let _span = tracing::debug_span!("compile", kernel = source.name, %device).entered();
        let refuse = |feature: String| {
            Error::unsupported("compile", device, format!("{feature} (kernel {})", source.name))
        };
        if let Some(feature) = source.lacking_feature(device.limits()) {
            return Err(refuse(feature));
        }
        let cannot_launch = |cause: LaunchError| cause.of(&source);
        if let Some(size) = source.group_size {
            launch_plan::check_group_on_device(size, device.limits()).map_err(cannot_launch)?;
        }
        let (loaded, mut needs): (Box<LoadedKernel>, _) = match device.backend().compiler() {
            Some(compiler) if compiler.accepts(&source) => self.load(compiler, &source)?,
            _ if device.is_cpu() && matches!(source.code, Code::Closure(_)) => {
                (Box::new(()), KernelNeeds::default())
            }
            _ => return Err(refuse(source.code.description().into())),
        };
        if let Some(size) = source.group_size.or(needs.group_size) {
            launch_plan::check_group(size, device.limits(), &needs).map_err(cannot_launch)?;
            needs.group_size = Some(size);
        }
        Ok(Kernel(Arc::new(Compiled { source, loaded, needs, device: device.downgrade() })))
    }

    fn load(
        &self,
        compiler: &dyn Compiler,
        source: &KernelSource,
    ) -> Result<(Box<LoadedKernel>, KernelNeeds)> {
        // SAFETY: each binary is the author's, or just compiled, or stored under its key and intact.
        let load = |binary: &[u8]| unsafe { compiler.load(source, binary) };
        let counting = |counter: &AtomicU64, binary: &[u8]| {
            load(binary).inspect(|_| _ = counter.fetch_add(1, Ordering::Relaxed))
        };
        match &source.code {
            Code::Spirv(binary) => return load(binary),
            // The driver would take it for a binary, and follow its offsets.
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
        match kernel_pack::find(&pack_key).map(|binary| counting(&self.read_from_pack, &binary)) {
            // A pack may come from a later compiler than this driver knows.
            None | Some(Err(Error::Compile { .. })) => {}
            Some(outcome) => return outcome,
        }
        let (disk, identity) = (DiskCache::for_user(), compiler.identity(source)?);
        let key = [identity.as_bytes(), pack_key.as_bytes()];
        if let Some(binary) = disk.load(&key) {
            return counting(&self.read_from_disk, &binary);
        }
        let binary = compiler.compile(source)?;
        disk.store(&key, &binary);
        counting(&self.compiled, &binary)
    }

    pub(crate) fn stats(&self) -> KernelStats {
        KernelStats {
            compiled: self.compiled.load(Ordering::Relaxed),
            read_from_disk: self.read_from_disk.load(Ordering::Relaxed),
            read_from_pack: self.read_from_pack.load(Ordering::Relaxed),
        }
    }
}
