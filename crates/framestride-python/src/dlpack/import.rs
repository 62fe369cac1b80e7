//! Borrowing another library's tensor.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;

use core_tensor::{DType, Layout, Queue, Tensor};
use core_types::{Buffer, MAX_RANK};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use super::abi::{self, LEGACY_NAMES, Legacy, RawTensor, VERSIONED_NAMES, Versioned};
use super::pytorch;
use crate::calls::released;
use crate::device;
use crate::errors::OrRaise;
use crate::shutdown;

/// A producer's memory. As a Python object it is dropped only under the GIL, so a deleter that
/// needs the GIL never waits for it while one of the runtime's locks is held.
#[pyclass(frozen, module = "framestride")]
struct Loan {
    managed: NonNull<c_void>,
    deleter: Option<abi::Deleter>,
}

// SAFETY: DLPack lets any thread call the deleter, and nothing else uses the pointer.
unsafe impl Send for Loan {}
// SAFETY: as for `Send`.
unsafe impl Sync for Loan {}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the capsule was renamed, so this is the only call.
        self.deleter.inspect(|delete| unsafe { delete(self.managed.as_ptr()) });
    }
}

/// A view of an object that has `__dlpack__`, or of a capsule.
pub(crate) fn import(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let capsule = object.cast::<PyCapsule>().cloned().or_else(|_| ask(object))?;
    let (py, (raw, flags, loan)) = (object.py(), consume(&capsule)?);
    let dtype = *(DType::ALL.iter().find(|&&dtype| raw.dtype == dtype.into()))
        .ok_or_else(|| PyTypeError::new_err(format!("dtype {} is not supported", raw.dtype)))?;
    let (queue, layout) = (queue_of(py, raw.device)?, layout_of(&raw)?);
    if layout.is_empty() {
        return Tensor::empty(layout.shape(), dtype, &queue).or_raise();
    }
    let first = raw.data.wrapping_byte_add(raw.byte_offset as usize);
    let start = NonNull::new(first.wrapping_byte_sub(layout.offset() * dtype.size()))
        .ok_or_else(|| PyBufferError::new_err("the DLPack tensor has elements, but no memory"))?;
    let len = layout.span().end * dtype.size();
    let buffer = match queue.device().native_handles() {
        // SAFETY: the loan keeps the memory alive. The producer has put its work before our
        // queue, and its later uses are its owner's to order, as with any view in Python.
        Some(handles) => {
            let start = start.expose_provenance().get();
            let pointer = || std::ptr::with_exposed_provenance_mut(start);
            // SAFETY: see above.
            released(py, || unsafe { handles.adopt_memory(&queue, pointer(), len, loan) })?
        }
        // SAFETY: likewise.
        None => unsafe {
            Buffer::from_host_memory(NonNull::slice_from_raw_parts(start.cast(), len), loan)
        },
    };
    if flags & abi::READ_ONLY != 0 {
        buffer.make_read_only();
    }
    // A replay would not make the array anew, so a graph that is being recorded must not write it.
    core_types::internal::note_export(&buffer).or_raise()?;
    Tensor::from_buffer(buffer, dtype, layout).or_raise()
}

fn queue_of(py: Python<'_>, [kind, ordinal]: [i32; 2]) -> PyResult<Queue> {
    match (kind, usize::try_from(ordinal).ok()) {
        (abi::CPU | abi::CUDA_HOST | abi::ROCM_HOST, _) => Ok(Queue::cpu()),
        (abi::CUDA | abi::CUDA_MANAGED, ordinal @ Some(_)) => device::queue(py, "cuda", ordinal),
        (abi::ROCM, ordinal @ Some(_)) => device::queue(py, "hip", ordinal),
        _ => Err(PyBufferError::new_err(format!(
            "DLPack device ({kind}, {ordinal}) is not the CPU, CUDA or ROCm"
        ))),
    }
}

/// Gets a capsule whose contents are ready for our queue.
fn ask<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
    let py = object.py();
    let Some(locate) = object.getattr_opt("__dlpack_device__")? else {
        let kind = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected a tensor or an array, got {kind}")));
    };
    pytorch::refuse_lazy_view(object)?;
    let (queue, options) =
        (queue_of(py, shutdown::call(&locate, ())?.extract()?)?, PyDict::new(py));
    if let Some(handles) = queue.device().native_handles() {
        options.set_item("stream", handles.stream(&queue).or_raise()?.as_ptr::<u8>().addr())?;
    }
    let version = "max_version";
    options.set_item(version, <(u32, u32)>::from(abi::VERSION))?;
    let call = || shutdown::call_with(&object.getattr("__dlpack__")?, (), Some(&options));
    let capsule = match call() {
        // So says a producer from before version 1.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item(version).and_then(|()| call())
        }
        outcome => outcome,
    };
    Ok(capsule?.cast_into()?)
}

/// Takes over what a capsule owns. The number is its flags.
fn consume(capsule: &Bound<'_, PyCapsule>) -> PyResult<(RawTensor, u64, Py<Loan>)> {
    let is_versioned = capsule.is_valid_checked(Some(VERSIONED_NAMES[0]));
    let [name, used] = if is_versioned { VERSIONED_NAMES } else { LEGACY_NAMES };
    let managed = (capsule.pointer_checked(Some(name)))
        .map_err(|_| PyBufferError::new_err("the capsule is not DLPack's, or is used already"))?;
    // SAFETY: the name tells the structure, and every version of it starts with its number.
    let (raw, flags, deleter) = unsafe {
        if is_versioned {
            let [major, _] = managed.cast::<[u32; 2]>().read();
            if major != abi::VERSION[0] {
                return Err(PyBufferError::new_err(format!("DLPack {major} is not supported")));
            }
            let Versioned { tensor, flags, deleter, .. } = managed.cast().read();
            (tensor, flags, deleter)
        } else {
            let Legacy { tensor, deleter, .. } = managed.cast().read();
            (tensor, 0, deleter)
        }
    };
    // SAFETY: the capsule is valid, so this cannot fail, and the name is static.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr()) };
    Ok((raw, flags, Py::new(capsule.py(), Loan { managed, deleter })?))
}

/// Its offset counts from the lowest element.
fn layout_of(raw: &RawTensor) -> PyResult<Layout> {
    let rank =
        usize::try_from(raw.rank).ok().filter(|&rank| rank <= MAX_RANK).ok_or_else(|| {
            PyBufferError::new_err(format!("rank {} is beyond the most, {MAX_RANK}", raw.rank))
        })?;
    let numbers = |first: *const i64| match rank {
        0 => &[],
        // SAFETY: the producer keeps one number for each axis there.
        _ => unsafe { slice::from_raw_parts(first, rank) },
    };
    let shape = Vec::from_iter(numbers(raw.shape).iter().map(|&size| size as usize));
    if raw.strides.is_null() || shape.contains(&0) {
        return Layout::contiguous(&shape).or_raise();
    }
    // That of an axis of one element may be anything.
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
