//! Devices by name. Each has one in-order queue, which lives until Python exits or the
//! device is lost.

use std::sync::Mutex;

use core_types::internal::{DeviceName, lock};
use core_types::{Device, Queue};
use framestride_cli::{BACKENDS, backend_named};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::parameter;
use crate::calls::without_gil;
use crate::dlpack;

/// The backend, the ordinal if one was given, and the queue of each opened device. The mutex is
/// locked only under the GIL.
static OPENED: Mutex<Vec<(String, Option<usize>, Queue)>> = Mutex::new(Vec::new());

pub(crate) fn queue(py: Python<'_>, backend: &str, ordinal: Option<usize>) -> PyResult<Queue> {
    let entry = match (backend_named(backend), backend, ordinal) {
        (_, "cpu", None | Some(0)) => return Ok(Queue::cpu()),
        (Some(entry), ..) if backend != "cpu" => entry,
        _ => return Err(unknown(DeviceName { backend: backend.into(), ordinal }.to_string())),
    };
    if let Some((.., queue)) = lock(&OPENED).iter().find(|(b, n, _)| b == backend && *n == ordinal)
    {
        return Ok(queue.clone());
    }
    let new = without_gil(py, || entry.open(ordinal)?.queue())?;
    let mut opened = lock(&OPENED);
    let same = opened.iter().map(|(.., queue)| queue).find(|old| old.device() == new.device());
    let queue = same.unwrap_or(&new).clone();
    opened.push((backend.into(), ordinal, queue.clone()));
    Ok(queue)
}

/// Drops the queue of a lost device, so that its next use opens it again.
pub(crate) fn forget_lost(name: &str) {
    let is_lost = |(.., queue): &mut (_, _, Queue)| queue.device().to_string() == name;
    let lost = Python::try_attach(|_| Vec::from_iter(lock(&OPENED).extract_if(.., is_lost)));
    lost.iter().flatten().for_each(|(.., queue)| queue.device().mark_lost());
}

fn unknown(name: String) -> PyErr {
    PyValueError::new_err(format!(
        "the device must be cpu, vulkan, cuda or hip, with :N for a GPU's ordinal, not {name:?}"
    ))
}

/// A device, given by its name, as a `torch.device`, or as `None` for the CPU.
pub(crate) struct GivenDevice(pub(crate) Queue);

impl GivenDevice {
    pub(crate) fn or_cpu(given: Option<Self>) -> Queue {
        given.map_or_else(Queue::cpu, |given| given.0)
    }
}

parameter!(GivenDevice, "object", |object| {
    if object.is_none() {
        return Ok(Self(Queue::cpu()));
    }
    let name = object.str()?.to_str()?.to_lowercase();
    let parsed = DeviceName::parse(&name).ok_or_else(|| unknown(name))?;
    let (backend, ordinal) = dlpack::resolve_device(object.py(), &parsed.backend, parsed.ordinal)?;
    queue(object.py(), backend, ordinal).map(Self)
});

/// The name, description, kind and memory of a device.
type Listed = (String, String, String, Option<u64>);

#[pyfunction]
pub(crate) fn list_devices(py: Python<'_>) -> PyResult<Vec<Listed>> {
    without_gil(py, || {
        let devices =
            BACKENDS.iter().flat_map(|backend| (backend.list_devices)().unwrap_or_default());
        let rows = devices.map(|info| {
            (info.to_string(), info.name().into(), info.class().to_string(), info.memory_bytes())
        });
        core_types::Result::<_>::Ok(rows.collect())
    })
}

/// Waits for all the work on a device. Only timing needs this.
#[pyfunction]
pub(crate) fn synchronize(py: Python<'_>, device: GivenDevice) -> PyResult<()> {
    without_gil(py, || device.0.synchronize())
}

/// Frees what is cached for reuse: pooled memory, FFT plans, kernels and scratch memory. Tensors
/// stay valid. With no `device`, it does so on the CPU and on every GPU that this process has
/// opened. `disk=True` also deletes the compiled kernels that are kept on disk.
#[pyfunction]
#[pyo3(signature = (device = None, *, disk = false))]
pub(crate) fn release_memory(
    py: Python<'_>,
    device: Option<GivenDevice>,
    disk: bool,
) -> PyResult<()> {
    let mut devices =
        vec![device.as_ref().map_or_else(Device::cpu, |given| given.0.device().clone())];
    if device.is_none() {
        let opened = lock(&OPENED);
        let gpus = opened.iter().map(|(.., queue)| queue.device());
        devices.extend(gpus.filter(|gpu| gpu.is_usable_in_this_process()).cloned());
    }
    without_gil(py, || {
        devices.iter().try_for_each(Device::release_memory)?;
        if disk { core_types::clear_disk_cache() } else { Ok(()) }
    })
}

/// The bytes in use, the bytes kept for reuse, and the number of allocations so far.
#[pyfunction]
pub(crate) fn memory_stats(device: GivenDevice) -> (usize, usize, u64) {
    let stats = device.0.device().memory_stats();
    (stats.used_bytes, stats.cached_bytes, stats.driver_allocations)
}

pub(crate) fn close_devices_at_exit(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let atexit = module.py().import("atexit")?;
    atexit.call_method1("register", (wrap_pyfunction!(close_devices, module)?,)).map(drop)
}

/// Waits for each device, because a driver must not be torn down while it is still running work.
#[pyfunction]
fn close_devices(py: Python<'_>) {
    let opened = std::mem::take(&mut *lock(&OPENED));
    py.detach(|| opened.into_iter().for_each(|(.., queue)| drop(queue.synchronize())));
}
