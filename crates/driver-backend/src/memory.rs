//! Blocks of memory, ours and adopted.

use std::ptr::{self, NonNull};
use std::sync::Arc;

use core_types::internal::Memory;
use core_types::{Error, MemoryKind, Result};

use crate::session::Session;
use crate::{Driver, Failure, Resource, Status};

struct DriverMemory {
    on_device: u64,
    /// The host address, or 0 if the host cannot access the memory.
    on_host: usize,
    _owner: Box<dyn Send + Sync>,
}

impl Memory for DriverMemory {
    fn address(&self) -> u64 {
        self.on_device
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        NonNull::new(ptr::with_exposed_provenance_mut(self.on_host))
    }
}

pub(crate) fn allocate<D: Driver>(
    session: &Arc<Session<D>>,
    bytes: usize,
    kind: MemoryKind,
) -> Result<Box<dyn Memory>> {
    let resource =
        if kind == MemoryKind::Pinned { Resource::PinnedMemory } else { Resource::Memory };
    // SAFETY: the device is current, and the block is new.
    let block = session.try_run(|driver| unsafe {
        let address = driver.allocate(bytes, kind)?;
        wrap(driver, address, kind, Box::new(session.own(resource(address))))
    });
    block.map_err(|failure| match failure.code {
        Failure::OUT_OF_MEMORY => Error::OutOfMemory { device: session.info.to_string(), bytes },
        _ => session.error(failure),
    })
}

/// # Safety
/// The device is current. The memory is of this kind, and lives as long as `owner`.
pub(crate) unsafe fn wrap(
    driver: &impl Driver,
    address: usize,
    kind: MemoryKind,
    owner: Box<dyn Send + Sync>,
) -> Status<Box<dyn Memory>> {
    let (on_device, on_host) = match kind {
        // SAFETY: the caller vouches for it.
        MemoryKind::Pinned => (unsafe { driver.device_address_of_pinned(address)? }, address),
        MemoryKind::Managed => (address as u64, address),
        _ => (address as u64, 0),
    };
    Ok(Box::new(DriverMemory { on_device, on_host, _owner: owner }))
}
