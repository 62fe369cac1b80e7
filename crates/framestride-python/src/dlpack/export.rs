//! Lending a tensor.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use core_tensor::{Queue, Tensor};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::abi::{self, LEGACY_NAMES, Legacy, RawTensor, VERSIONED_NAMES, Versioned};
use super::{pytorch, streams};
use crate::calls::released;
use crate::errors::OrRaise;

pub(crate) fn device_of(tensor: &Tensor) -> (i32, i32) {
    let info = tensor.device().info();
    let kind = match info.backend() {
        "cuda" => abi::CUDA,
        "hip" => abi::ROCM,
        "vulkan" => abi::VULKAN,
        _ => abi::CPU,
    };
    (kind, info.ordinal() as i32)
}

/// What a consumer's structure points into.
struct Kept {
    tensor: Tensor,
    /// The shape, and then the strides.
    numbers: Vec<i64>,
}

impl Drop for Kept {
    fn drop(&mut self) {
        // The consumer lets go while its work is still queued, perhaps on several streams.
        if let Some(handles) = self.tensor.device().native_handles() {
            // It fails only in a forked child, which cannot use the GPU.
            drop(handles.take_back(self.tensor.buffer()));
        }
    }
}

/// The consumer's pointer to the header is also one to the whole.
#[repr(C)]
struct Lent<Header> {
    header: Header,
    kept: Kept,
}

unsafe extern "C" fn delete<Header>(lent: *mut c_void) {
    // SAFETY: `lend` boxed it, and DLPack calls the deleter once.
    let lent = unsafe { Box::from_raw(lent.cast::<Lent<Header>>()) };
    // Memory that we borrowed in turn goes back only under the GIL.
    Python::try_attach(|_| drop(lent));
}

unsafe extern "C" fn delete_unless_consumed(capsule: *mut ffi::PyObject) {
    let kinds: [(_, abi::Deleter); 2] =
        [(LEGACY_NAMES[0], delete::<Legacy>), (VERSIONED_NAMES[0], delete::<Versioned>)];
    for (name, delete) in kinds {
        // SAFETY: Python passes a capsule of ours, whose name tells what it still owns.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name.as_ptr()) == 1 {
                delete(ffi::PyCapsule_GetPointer(capsule, name.as_ptr()));
            }
        }
    }
}

fn lend<Header>(header: Header, kept: Kept) -> NonNull<c_void> {
    NonNull::from(Box::leak(Box::new(Lent { header, kept }))).cast()
}

/// `__dlpack__`, as the array API standard gives it.
pub(crate) fn export<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    stream: Option<isize>,
    max_version: Option<(u32, u32)>,
    wanted: Option<(i32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let refuse = |advice: &str| {
        Err(PyBufferError::new_err(format!("a tensor on {} {advice}", tensor.device())))
    };
    core_types::internal::note_export(tensor.buffer()).or_raise()?;
    let wanted = wanted.unwrap_or(device_of(tensor));
    let moves = wanted != device_of(tensor);
    let tensor = match (wanted.0, moves, copy) {
        (abi::VULKAN, false, _) => return refuse("cannot be shared; call .to(\"cpu\") first"),
        (_, false, Some(true)) => released(py, || tensor.to_dim_order(None, None))?,
        (_, false, _) => tensor.clone(),
        (abi::CPU, true, None | Some(true)) => released(py, || tensor.to(&Queue::cpu()))?,
        _ => return refuse(&format!("cannot be shared with DLPack device {wanted:?}")),
    };
    // PyTorch has no negative strides. The standard has a producer copy what cannot be shared.
    let is_unshareable = tensor.strides().iter().any(|&step| step < 0) && pytorch::is_consumer(py)?;
    let tensor = match (is_unshareable, copy) {
        (false, _) => tensor,
        (true, Some(false)) => {
            return Err(PyBufferError::new_err(
                "PyTorch cannot share a view with a negative stride; allow a copy, or call \
                 .contiguous() first",
            ));
        }
        (true, _) => released(py, || tensor.to_dim_order(None, None))?,
    };
    let (is_versioned, is_read_only) =
        (max_version.is_some_and(|(major, _)| major >= 1), tensor.buffer().is_read_only());
    if is_read_only && !is_versioned {
        return refuse("is read-only, which DLPack cannot say before version 1");
    }
    if let Some(stream) = streams::of_consumer(tensor.queue(), stream)? {
        // SAFETY: the protocol has the consumer pass a live stream of this device.
        released(py, || unsafe { streams::hold_back(&tensor, stream) })?;
    }

    let (layout, (kind, ordinal)) = (tensor.layout(), device_of(&tensor));
    let (rank, first) = (layout.rank(), layout.offset() * tensor.dtype().size());
    let (shape, strides) = (layout.shape().iter(), layout.strides().iter());
    let numbers = shape.map(|&size| size as i64).chain(strides.map(|&step| step as i64)).collect();
    let kept = Kept { tensor, numbers };
    let tensor = RawTensor {
        // The offset is folded in, because some consumers ignore `byte_offset`.
        data: ptr::with_exposed_provenance_mut(kept.tensor.buffer().address() as usize + first),
        device: [kind, ordinal],
        rank: rank as i32,
        dtype: kept.tensor.dtype().into(),
        shape: kept.numbers.as_ptr(),
        strides: kept.numbers[rank..].as_ptr(),
        byte_offset: 0,
    };
    let context = ptr::null_mut();
    let (lent, [name, _]) = if is_versioned {
        let flags = u64::from(is_read_only) * abi::READ_ONLY
            + u64::from(moves || is_unshareable || copy == Some(true)) * abi::IS_COPIED;
        let (version, deleter) = (abi::VERSION, Some(delete::<Versioned> as _));
        (lend(Versioned { version, context, deleter, flags, tensor }, kept), VERSIONED_NAMES)
    } else {
        (lend(Legacy { tensor, context, deleter: Some(delete::<Legacy>) }, kept), LEGACY_NAMES)
    };
    // SAFETY: the pointer is what the name says, and the destructor frees it only under that name.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, lent, name, Some(delete_unless_consumed))
    }
}
