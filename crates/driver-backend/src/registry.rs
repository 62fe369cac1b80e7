//! Listing and opening a driver's devices.

use core_types::internal::{MatrixUnits, OpenDevices, check_ordinal};
use core_types::{Device, DeviceClass, DeviceInfo, DeviceLimits, Error, Result};

use crate::backend::DriverBackend;
use crate::session::{self, Session};
use crate::{Attribute, Driver, Status};

fn count<D: Driver>(open: &OpenDevices) -> Result<usize> {
    open.discover(|| {
        D::device_count().map_err(|reason| Error::DeviceUnavailable { label: D::LABEL, reason })
    })
}

fn naming_device<D: Driver, T>(ordinal: usize, status: Status<T>) -> Result<T> {
    status.map_err(|failure| session::error::<D>(format!("{}:{ordinal}", D::BACKEND), failure))
}

/// The driver's devices, none of which is opened. The list is never empty.
pub fn list_devices<D: Driver>(open: &OpenDevices) -> Result<Vec<DeviceInfo>> {
    (0..count::<D>(open)?)
        .map(|ordinal| naming_device::<D, _>(ordinal, info::<D>(ordinal)))
        .collect()
}

/// The device with this ordinal. `open` is the driver's one record of those that are open.
pub fn device<D: Driver>(open: &OpenDevices, ordinal: usize) -> Result<Device> {
    check_ordinal(D::LABEL, D::BACKEND, ordinal, count::<D>(open)?)?;
    open.get_or_open(ordinal, || naming_device::<D, _>(ordinal, backend::<D>(ordinal)))
}

fn backend<D: Driver>(ordinal: usize) -> Status<DriverBackend<D>> {
    let (info, target) = (info::<D>(ordinal)?, D::target(ordinal)?);
    let get = |attribute| D::attribute(ordinal, attribute);
    let along = |of: fn(u32) -> Attribute| Ok([get(of(0))?, get(of(1))?, get(of(2))?]);
    let mut limits = DeviceLimits::HOST;
    limits.group_threads = get(Attribute::GroupThreads)?;
    limits.group_size = along(Attribute::GroupSize)?;
    limits.group_count = along(Attribute::GroupCount)?;
    limits.group_registers = Some(get(Attribute::GroupRegisters)?).filter(|&count| count > 0);
    limits.shared_memory_bytes = get(Attribute::SharedMemoryBytes)?;
    limits.subgroup_threads = get(Attribute::SubgroupThreads)?;
    limits.has_subgroup_operations = true;
    // NVIDIA's arithmetic in `f16` came with compute capability 5.3.
    limits.computes_f16 = target.cuda_architecture.is_none_or(|number| number >= 53);
    limits.has_managed_memory = get(Attribute::HasConcurrentManagedMemory)? != 0;
    // The instructions that the dialect uses came with Turing, and those for `bf16` with Ampere.
    limits.matrix_units = (target.cuda_architecture.filter(|&number| number >= 75))
        .map(|number| MatrixUnits { fragment: [16; 3], multiplies_bf16: number >= 80 });
    let largest_pitch = get(Attribute::Pitch)? as usize;
    Ok(DriverBackend::new(Session::new(D::open(ordinal)?, info, largest_pitch), limits, target))
}

fn info<D: Driver>(ordinal: usize) -> Status<DeviceInfo> {
    let name = D::name(ordinal)?;
    // A driver has no attribute for this, and the simulated driver must never be reported as
    // hardware.
    let class = if name.starts_with("Simulated") {
        DeviceClass::Emulator
    } else if D::attribute(ordinal, Attribute::IsIntegrated)? != 0 {
        DeviceClass::IntegratedGpu
    } else {
        DeviceClass::DiscreteGpu
    };
    Ok(DeviceInfo::new(D::BACKEND, ordinal, name, class, Some(D::memory_bytes(ordinal)? as u64)))
}
