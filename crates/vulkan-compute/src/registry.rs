//! Listing, choosing and opening devices.

use core_types::internal::{OpenDevices, check_ordinal};
use core_types::{Device, DeviceClass, DeviceInfo, Result};

use crate::adapter::{Adapter, adapters};
use crate::backend::VulkanBackend;

static OPEN: OpenDevices = OpenDevices::new();

/// The Vulkan devices that framestride can use, without opening them. The list is never empty.
///
/// # Errors
/// If there is no loader, no driver, or no device with the features that the kernels need.
pub fn list_devices() -> Result<Vec<DeviceInfo>> {
    Ok(OPEN.discover(adapters)?.into_iter().map(|adapter| adapter.info).collect())
}

/// The device with this ordinal in [`list_devices`]. While it is open, each call gives the same one.
///
/// # Errors
/// If there is no such device, or the driver cannot open it.
pub fn device(ordinal: usize) -> Result<Device> {
    let mut adapters = OPEN.discover(adapters)?;
    check_ordinal("Vulkan", "vulkan", ordinal, adapters.len())?;
    open(adapters.swap_remove(ordinal))
}

/// The best device: a discrete GPU, else another GPU, else an emulator.
///
/// # Errors
/// If there is none, or the driver cannot open it.
pub fn default_device() -> Result<Device> {
    let best =
        OPEN.discover(adapters)?.into_iter().min_by_key(|adapter| match adapter.info.class() {
            DeviceClass::DiscreteGpu => 0,
            DeviceClass::IntegratedGpu => 1,
            DeviceClass::VirtualGpu => 2,
            _ => 3,
        });
    open(best.expect("the list of adapters is never empty"))
}

fn open(adapter: Adapter) -> Result<Device> {
    OPEN.get_or_open(adapter.info.ordinal(), || VulkanBackend::open(adapter))
}
