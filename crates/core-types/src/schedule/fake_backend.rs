//! A backend for tests of the memory pool. Its blocks have no memory behind them.

use std::ptr::NonNull;

use crate::hal::backend::{Backend, Memory, Stream, StreamOrigin};
use crate::{DeviceInfo, DeviceLimits, MemoryKind, Result};

pub(super) struct FakeBackend;

struct FakeMemory;

impl Memory for FakeMemory {
    fn address(&self) -> u64 {
        0
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        None
    }
}

// SAFETY: it has no streams and gives out no host pointers, so nothing reads or writes its blocks.
unsafe impl Backend for FakeBackend {
    fn info(&self) -> &DeviceInfo {
        unreachable!("a pool does not ask which device it serves")
    }

    fn limits(&self) -> &DeviceLimits {
        &DeviceLimits::HOST
    }

    fn allocate(&self, _: usize, _: MemoryKind) -> Result<Box<dyn Memory>> {
        Ok(Box::new(FakeMemory))
    }

    fn create_stream(&self, _: StreamOrigin) -> Result<Box<dyn Stream>> {
        unreachable!("a pool runs no commands")
    }
}
