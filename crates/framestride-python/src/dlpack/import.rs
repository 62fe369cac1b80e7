//! Importing another library's tensor.

use std::ptr::NonNull;
use std::slice;

use core_tensor::{DType, Layout, Queue, Tensor};
use core_types::{Buffer, MAX_RANK};
use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLPackVersion, DLTensor,
};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use super::abi::{self, LEGACY_NAMES, VERSIONED_NAMES};
use super::pytorch;
use crate::calls::without_gil;
use crate::device;
use crate::errors::OrRaise;
use crate::shutdown;

/// Keeps a producer's memory alive. It is a Python object, so it is dropped only under the GIL. A
/// deleter that needs the GIL therefore never waits for it while one of the runtime's locks is
/// held.
#[pyclass(frozen, module = "framestride")]
struct Loan(Managed);

enum Managed {
    Legacy(*mut DLManagedTensor),
    Versioned(*mut DLManagedTensorVersioned),
}

// SAFETY: DLPack lets any thread call the deleter, and nothing else uses the pointer.
unsafe impl Send for Loan {}
// SAFETY: as for `Send`.
unsafe impl Sync for Loan {}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the structure lives until its deleter is called. The capsule was renamed, so
        // nothing else calls the deleter.
        unsafe {
            match self.0 {
                Managed::Legacy(managed) => (*managed).deleter.map(|delete| delete(managed)),
                Managed::Versioned(managed) => (*managed).deleter.map(|delete| delete(managed)),
            };
        }
    }
}

/// A view of an object that has `__dlpack__`, or of a capsule.
pub(crate) fn import(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let capsule = object.cast::<PyCapsule>().cloned().or_else(|_| request_capsule(object))?;
    let (py, (raw, flags, loan)) = (object.py(), consume(&capsule)?);
    let dtype = *(DType::ALL.iter().find(|&&dtype| raw.dtype == abi::data_type(dtype)))
        .ok_or_else(|| {
            PyTypeError::new_err(format!("dtype {} is not supported", abi::describe(raw.dtype)))
        })?;
    let (queue, layout) = (queue_of(py, raw.device)?, layout_of(&raw)?);
    if layout.is_empty() {
        return Tensor::empty(layout.shape(), dtype, &queue).or_raise();
    }
    let first = raw.data.wrapping_byte_add(raw.byte_offset as usize);
    let start = NonNull::new(first.wrapping_byte_sub(layout.offset() * dtype.size()))
        .ok_or_else(|| PyBufferError::new_err("the DLPack tensor has elements, but no memory"))?;
    let len = layout.span().end * dtype.size();
    let buffer = match queue.device().native_handles() {
        // SAFETY: the loan keeps the memory alive, and the producer has ordered its work before our
        // queue. If the program keeps using the producer's tensor too, it must synchronise those
        // uses.
        Some(handles) => {
            let start = start.expose_provenance().get();
            let pointer = || std::ptr::with_exposed_provenance_mut(start);
            // SAFETY: see above.
            without_gil(py, || unsafe { handles.adopt_memory(&queue, pointer(), len, loan) })?
        }
        // SAFETY: likewise.
        None => unsafe {
            Buffer::from_host_memory(NonNull::slice_from_raw_parts(start.cast(), len), loan)
        },
    };
    if flags.contains(DlpackFlags::READ_ONLY) {
        buffer.make_read_only();
    }
    // A replay would not create the array again, so a graph that is being recorded must not write
    // it.
    core_types::internal::note_export(&buffer).or_raise()?;
    Tensor::from_buffer(buffer, dtype, layout).or_raise()
}

fn queue_of(py: Python<'_>, device: DLDevice) -> PyResult<Queue> {
    let DLDevice { device_type: kind, device_id: ordinal } = device;
    match (kind, usize::try_from(ordinal).ok()) {
        (DLDeviceType::CPU | DLDeviceType::CUDAHOST | DLDeviceType::ROCMHOST, _) => {
            Ok(Queue::cpu())
        }
        (DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, ordinal @ Some(_)) => {
            device::queue(py, "cuda", ordinal)
        }
        (DLDeviceType::ROCM, ordinal @ Some(_)) => device::queue(py, "hip", ordinal),
        (DLDeviceType(kind), _) => Err(PyBufferError::new_err(format!(
            "DLPack device ({kind}, {ordinal}) is not the CPU, CUDA or ROCm"
        ))),
    }
}

/// Calls `__dlpack__` with our stream, so that the producer orders its work before ours.
fn request_capsule<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
    let py = object.py();
    let Some(locate) = object.getattr_opt("__dlpack_device__")? else {
        let kind = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected a tensor or an array, got {kind}")));
    };
    pytorch::refuse_lazy_view(object)?;
    let [kind, device_id]: [i32; 2] = shutdown::call(&locate, ())?.extract()?;
    let device = DLDevice { device_type: DLDeviceType(kind.cast_unsigned()), device_id };
    let (queue, options) = (queue_of(py, device)?, PyDict::new(py));
    if let Some(handles) = queue.device().native_handles() {
        options.set_item("stream", handles.stream(&queue).or_raise()?.as_ptr::<u8>().addr())?;
    }
    let version = "max_version";
    options.set_item(version, (abi::VERSION.major, abi::VERSION.minor))?;
    let call = || shutdown::call_with(&object.getattr("__dlpack__")?, (), Some(&options));
    let capsule = match call() {
        // A producer from before DLPack 1.0 does not know the keyword `max_version`.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item(version).and_then(|()| call())
        }
        outcome => outcome,
    };
    Ok(capsule?.cast_into()?)
}

/// Takes ownership of a capsule's tensor, and marks the capsule as used.
fn consume(capsule: &Bound<'_, PyCapsule>) -> PyResult<(DLTensor, DlpackFlags, Py<Loan>)> {
    let is_versioned = capsule.is_valid_checked(Some(VERSIONED_NAMES[0]));
    let [name, used] = if is_versioned { VERSIONED_NAMES } else { LEGACY_NAMES };
    let managed = (capsule.pointer_checked(Some(name)))
        .map_err(|_| PyBufferError::new_err("the capsule is not DLPack's, or is used already"))?;
    // SAFETY: the name says which structure this is. Every version of the versioned structure
    // starts with its version number.
    let (raw, flags, managed) = unsafe {
        if is_versioned {
            let DLPackVersion { major, .. } = managed.cast().read();
            if major != abi::VERSION.major {
                return Err(PyBufferError::new_err(format!("DLPack {major} is not supported")));
            }
            let DLManagedTensorVersioned { dl_tensor, flags, .. } = managed.cast().read();
            (dl_tensor, flags, Managed::Versioned(managed.cast().as_ptr()))
        } else {
            let DLManagedTensor { dl_tensor, .. } = managed.cast().read();
            (dl_tensor, DlpackFlags::empty(), Managed::Legacy(managed.cast().as_ptr()))
        }
    };
    // SAFETY: the capsule is valid, so this cannot fail, and the name is static.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr()) };
    Ok((raw, flags, Py::new(capsule.py(), Loan(managed))?))
}

/// The layout's offset is the distance from the element with the lowest address to the first one.
fn layout_of(raw: &DLTensor) -> PyResult<Layout> {
    let rank =
        usize::try_from(raw.ndim).ok().filter(|&rank| rank <= MAX_RANK).ok_or_else(|| {
            PyBufferError::new_err(format!("rank {} is beyond the most, {MAX_RANK}", raw.ndim))
        })?;
    let numbers = |first: *const i64| match rank {
        0 => &[],
        // SAFETY: the producer's shape and strides have one number for each axis.
        _ => unsafe { slice::from_raw_parts(first, rank) },
    };
    let shape = Vec::from_iter(numbers(raw.shape).iter().map(|&size| size as usize));
    if raw.strides.is_null() || shape.contains(&0) {
        return Layout::contiguous(&shape).or_raise();
    }
    // The stride of an axis of size 1 is never used, so a producer may leave any value there.
    let strides = shape.iter().zip(numbers(raw.strides));
    let strides = strides.map(|(&size, &step)| match (size, step.unsigned_abs() >> 32) {
        (1, 1..) => 0,
        _ => step as isize,
    });
    let strides = Vec::from_iter(strides);
    let backwards = shape.iter().zip(&strides).filter(|(_, step)| **step < 0);
    let reaches = backwards.map(|(size, step)| (size - 1).saturating_mul(step.unsigned_abs()));
    Layout::new(&shape, &strides, reaches.fold(0, usize::saturating_add)).or_raise()
}
