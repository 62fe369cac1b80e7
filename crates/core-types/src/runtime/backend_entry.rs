//! Listing and opening the devices of any backend in the same way.

use crate::hal::device_name::check_ordinal;
use crate::{Device, DeviceInfo, Result};

/// The entry points of one device crate. A program that lets its user choose a device keeps a
/// table of these.
#[derive(Clone, Copy, Debug)]
pub struct BackendEntry {
    /// What the names of its devices start with, such as `cuda`.
    pub name: &'static str,
    /// Lists its devices without opening them.
    pub list_devices: fn() -> Result<Vec<DeviceInfo>>,
    /// Opens the device with an ordinal.
    pub device: fn(usize) -> Result<Device>,
    /// Opens its best device.
    pub default_device: fn() -> Result<Device>,
    /// Whether it can run a kernel that is in no kernel pack. Asking may load a large library.
    pub has_compiler: fn() -> bool,
}

impl BackendEntry {
    /// The backend whose one device is [`Device::cpu`].
    pub const CPU: Self = Self {
        name: "cpu",
        list_devices: || Ok(vec![Device::cpu().info().clone()]),
        device: |ordinal| check_ordinal("CPU", "cpu", ordinal, 1).map(|()| Device::cpu()),
        default_device: || Ok(Device::cpu()),
        has_compiler: || true,
    };

    /// Opens the device with this ordinal, or the default device if there is none.
    ///
    /// # Errors
    /// If there is no such device, or the driver cannot open it.
    pub fn open(&self, ordinal: Option<usize>) -> Result<Device> {
        ordinal.map_or_else(self.default_device, self.device)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_has_one_device() {
        assert!([None, Some(0)].iter().all(|&n| BackendEntry::CPU.open(n).unwrap().is_cpu()));
        let refusal = BackendEntry::CPU.open(Some(1)).unwrap_err().to_string();
        assert_eq!(refusal, "no CPU device: cpu:1 does not exist: the last is cpu:0");
    }
}
