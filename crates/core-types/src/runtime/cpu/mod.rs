//! The host's processor as a device.

pub(crate) mod closure;
mod foreign;
mod memory;
pub(crate) mod routine;

use std::any::{Any, TypeId};

use once_cell::race::OnceBox;

use crate::hal::backend::{Backend, Memory, Stream, StreamOrigin};
use crate::host::memory_pressure;
use crate::{Device, DeviceClass, DeviceInfo, DeviceLimits, Error, MemoryKind, Result};

impl Device {
    /// The CPU. Its work is finished when the call that starts it returns.
    pub fn cpu() -> Self {
        // This cell takes no lock, so a fork can never leave it locked.
        static CPU: OnceBox<Device> = OnceBox::new();
        let open = || {
            memory_pressure::set_handler(|| Device::cpu().release_cached_memory());
            let name = std::env::consts::ARCH.to_owned();
            let info = DeviceInfo::new("cpu", 0, name, DeviceClass::Cpu, None);
            Box::new(Device::from_backend(CpuBackend { info }))
        };
        CPU.get_or_init(open).clone()
    }
}

/// The capability of running Rust code on a device's buffers, which the CPU has.
pub(crate) struct HostExecution;

struct CpuBackend {
    info: DeviceInfo,
}

// SAFETY: blocks are zeroed, aligned and visible to the host, and there are no streams.
unsafe impl Backend for CpuBackend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> &DeviceLimits {
        &DeviceLimits::HOST
    }

    fn allocate(&self, bytes: usize, _: MemoryKind) -> Result<Box<dyn Memory>> {
        memory::allocate(bytes)
            .filter(|_| memory_pressure::can_map(memory_pressure::HEADROOM_BYTES))
            .ok_or_else(|| Error::OutOfMemory { device: self.info.to_string(), bytes })
    }

    fn create_stream(&self, _: StreamOrigin) -> Result<Box<dyn Stream>> {
        Err(Error::unsupported("queue", &self.info, "asynchronous streams"))
    }

    fn capability(&self, wanted: TypeId) -> Option<&dyn Any> {
        (wanted == TypeId::of::<HostExecution>()).then_some(&HostExecution)
    }
}
