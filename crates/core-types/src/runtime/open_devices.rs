//! A driver's record of its open devices, and of the process that started it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::hal::backend::Backend;
use crate::host::fork::SectionCounter;
use crate::host::process_id::process_id;
use crate::host::sync::lock;
use crate::runtime::device::WeakDevice;
use crate::{Device, Error, Result};

/// Lets a device crate hand out the same device for as long as it is open.
#[derive(Debug, Default)]
pub struct OpenDevices {
    devices: Mutex<BTreeMap<usize, WeakDevice>>,
    /// The process in which the driver first found a device, or 0.
    process: AtomicU32,
    /// The threads that are starting the driver, and so may hold its locks.
    starting: SectionCounter,
}

impl OpenDevices {
    /// A record with no open devices.
    pub const fn new() -> Self {
        Self {
            devices: Mutex::new(BTreeMap::new()),
            process: AtomicU32::new(0),
            starting: SectionCounter::new(),
        }
    }

    /// Runs `find`, which starts the driver. Call this before any other use of the driver.
    ///
    /// # Errors
    /// Those of `find`; or if the process was forked from one that had started the driver.
    pub fn discover<T>(&self, find: impl FnOnce() -> Result<T>) -> Result<T> {
        if ![0, process_id()].contains(&self.process.load(Ordering::Relaxed)) {
            return Err(forked("open", "a GPU"));
        }
        let _counted = self.starting.enter().ok_or_else(|| forked("open", "a GPU"))?;
        find().inspect(|_| self.process.store(process_id(), Ordering::Relaxed))
    }

    /// The device with this ordinal. If it is not open already, `open` is called to create its
    /// backend.
    ///
    /// # Errors
    /// Those of `open`.
    pub fn get_or_open<B: Backend>(
        &self,
        ordinal: usize,
        open: impl FnOnce() -> Result<B>,
    ) -> Result<Device> {
        let mut devices = lock(&self.devices);
        let known = devices.entry(ordinal).or_default();
        if let Some(device) = known.upgrade().filter(|device| !device.is_lost()) {
            return Ok(device);
        }
        let device = Device::from_backend(open()?);
        *known = device.downgrade();
        Ok(device)
    }
}

pub(crate) fn forked(operation: &'static str, device: impl fmt::Display) -> Error {
    let feature = "use in a process that was forked after its driver had started; start workers \
                   with spawn, or use the CPU in them";
    Error::unsupported(operation, device, feature)
}
