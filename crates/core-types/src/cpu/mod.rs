//! The host's processor as a device.

pub(crate) mod closure;
mod memory;
pub(crate) mod threads;

use std::any::{Any, TypeId};
use std::ptr::NonNull;
use std::sync::LazyLock;

use smallvec::SmallVec;

use crate::backend::{Backend, Memory, Stream, StreamOrigin};
use crate::guard::{self, Lease, ReadGuard, WriteGuard};
use crate::hazards::Mode;
use crate::{Buffer, Device, DeviceClass, DeviceInfo, Error, Limits, MemoryKind, Result};

impl Device {
    /// The CPU. Its work is finished when the call that starts it returns.
    pub fn cpu() -> Self {
        static CPU: LazyLock<Device> = LazyLock::new(|| {
            let name = std::env::consts::ARCH.to_owned();
            let info = DeviceInfo::new("cpu", 0, name, DeviceClass::Cpu, None);
            Device::from_backend(CpuBackend { info })
        });
        CPU.clone()
    }
}

/// The capability of running Rust code on a device's buffers, which the CPU has.
#[derive(Debug)]
#[non_exhaustive]
pub struct HostExecution;

impl HostExecution {
    /// Runs `body` on the bytes of `inputs` and `outputs`. Access to all of them is taken at
    /// once, so threads that name the same buffers in another order cannot deadlock.
    ///
    /// # Errors
    /// If an output overlaps another operand, the host cannot see an operand's memory, or this
    /// thread holds a conflicting guard.
    pub fn run<const INPUTS: usize, const OUTPUTS: usize, R>(
        &self,
        operation: &'static str,
        inputs: [&Buffer; INPUTS],
        outputs: [&Buffer; OUTPUTS],
        body: impl FnOnce([&[u8]; INPUTS], [&mut [u8]; OUTPUTS]) -> R,
    ) -> Result<R> {
        let (inputs, mut outputs) = guard::acquire(operation, inputs, outputs)?;
        Ok(body(
            inputs.each_ref().map(|guard: &ReadGuard| &**guard),
            outputs.each_mut().map(|guard: &mut WriteGuard| &mut **guard),
        ))
    }

    /// Takes access to any number of buffers, each with whether it is written. They may overlap.
    #[doc(hidden)]
    pub fn lease<'a>(
        &self,
        operation: &'static str,
        buffers: impl Iterator<Item = (&'a Buffer, bool)>,
    ) -> Result<Leases> {
        let modes = buffers.map(|(buffer, is_written)| {
            (buffer, if is_written { Mode::Write } else { Mode::Read })
        });
        guard::lease_all(operation, &modes.collect::<SmallVec<[_; 8]>>()).map(Leases)
    }
}

/// Access to the bytes of several buffers, until it is dropped.
#[derive(Debug)]
pub struct Leases(SmallVec<[Lease; 4]>);

impl Leases {
    /// Those of each buffer, in order.
    pub fn bytes(&self) -> impl Iterator<Item = NonNull<[u8]>> {
        self.0.iter().map(|lease| lease.bytes)
    }
}

struct CpuBackend {
    info: DeviceInfo,
}

// SAFETY: blocks are zeroed, aligned and visible to the host, and there are no streams.
unsafe impl Backend for CpuBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> &Limits {
        &Limits::HOST
    }

    fn allocate(&self, bytes: usize, _: MemoryKind) -> Result<Box<dyn Memory>> {
        memory::allocate(bytes)
            .ok_or_else(|| Error::OutOfMemory { device: self.info.to_string(), bytes })
    }

    fn create_stream(&self, _: StreamOrigin) -> Result<Box<dyn Stream>> {
        Err(Error::unsupported("queue", &self.info, "asynchronous streams"))
    }

    fn capability(&self, wanted: TypeId) -> Option<&dyn Any> {
        (wanted == TypeId::of::<HostExecution>()).then_some(&HostExecution)
    }
}
