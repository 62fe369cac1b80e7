//! Exporting a tensor to another library.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use core_tensor::{Queue, Tensor};
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::abi::{self, LEGACY_NAMES, VERSIONED_NAMES};
use super::{pytorch, streams};
use crate::calls::without_gil;
use crate::errors::OrRaise;

/// DLPack's device type and ordinal, as `__dlpack_device__` returns them.
pub(crate) fn device_of(tensor: &Tensor) -> (u32, i32) {
    let info = tensor.device().info();
    let kind = match info.backend() {
        "cuda" => DLDeviceType::CUDA,
        "hip" => DLDeviceType::ROCM,
        "vulkan" => DLDeviceType::VULKAN,
        _ => DLDeviceType::CPU,
    };
    (kind.0, info.ordinal() as i32)
}

/// Keeps alive what an exported `DLTensor` points to.
struct Owner {
    tensor: Tensor,
    shape_and_strides: Vec<i64>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        // The consumer may release the tensor while its work is still queued, on any of its
        // streams.
        if let Some(handles) = self.tensor.device().native_handles() {
            // It fails only in a forked child, which cannot use the GPU.
            drop(handles.take_back(self.tensor.buffer()));
        }
    }
}

/// The header comes first, so the consumer's pointer to it is also a pointer to this structure.
#[repr(C)]
struct Exported<Header> {
    header: Header,
    owner: Owner,
}

unsafe extern "C" fn delete<Header>(header: *mut Header) {
    // SAFETY: `leak` boxed it, and DLPack calls the deleter once.
    let exported = unsafe { Box::from_raw(header.cast::<Exported<Header>>()) };
    // The memory may itself be imported from a third library, which gets it back only under the
    // GIL.
    Python::try_attach(|_| drop(exported));
}

unsafe extern "C" fn delete_unless_consumed(capsule: *mut ffi::PyObject) {
    let (legacy, versioned) = (LEGACY_NAMES[0].as_ptr(), VERSIONED_NAMES[0].as_ptr());
    // SAFETY: Python passes one of our capsules, whose name says which structure it still owns.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, legacy) == 1 {
            delete::<DLManagedTensor>(ffi::PyCapsule_GetPointer(capsule, legacy).cast());
        } else if ffi::PyCapsule_IsValid(capsule, versioned) == 1 {
            delete::<DLManagedTensorVersioned>(
                ffi::PyCapsule_GetPointer(capsule, versioned).cast(),
            );
        }
    }
}

fn leak<Header>(header: Header, owner: Owner) -> NonNull<c_void> {
    NonNull::from(Box::leak(Box::new(Exported { header, owner }))).cast()
}

/// `__dlpack__`, as the array API standard specifies it.
pub(crate) fn export<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    stream: Option<isize>,
    max_version: Option<(u32, u32)>,
    wanted: Option<(u32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let refuse = |advice: &str| {
        Err(PyBufferError::new_err(format!("a tensor on {} {advice}", tensor.device())))
    };
    core_types::internal::note_export(tensor.buffer()).or_raise()?;
    let wanted = wanted.unwrap_or(device_of(tensor));
    let moves = wanted != device_of(tensor);
    let tensor = match (DLDeviceType(wanted.0), moves, copy) {
        (DLDeviceType::VULKAN, false, _) => {
            return refuse("cannot be shared; call .to(\"cpu\") first");
        }
        (_, false, Some(true)) => without_gil(py, || tensor.to_dim_order(None, None))?,
        (_, false, _) => tensor.clone(),
        (DLDeviceType::CPU, true, None | Some(true)) => {
            without_gil(py, || tensor.to(&Queue::cpu()))?
        }
        _ => return refuse(&format!("cannot be shared with DLPack device {wanted:?}")),
    };
    // PyTorch has no negative strides. The standard tells a producer to copy what it cannot share.
    let is_unshareable = tensor.strides().iter().any(|&step| step < 0) && pytorch::is_consumer(py)?;
    let tensor = match (is_unshareable, copy) {
        (false, _) => tensor,
        (true, Some(false)) => {
            return Err(PyBufferError::new_err(
                "PyTorch cannot share a view with a negative stride; allow a copy, or call \
                 .contiguous() first",
            ));
        }
        (true, _) => without_gil(py, || tensor.to_dim_order(None, None))?,
    };
    let (is_versioned, is_read_only) =
        (max_version.is_some_and(|(major, _)| major >= 1), tensor.buffer().is_read_only());
    if is_read_only && !is_versioned {
        return refuse("is read-only, which DLPack cannot say before version 1");
    }
    if let Some(stream) = streams::consumer_stream(tensor.queue(), stream)? {
        // SAFETY: the protocol requires the consumer to pass a live stream of this device.
        without_gil(py, || unsafe { streams::make_stream_wait(&tensor, stream) })?;
    }

    let (layout, (kind, ordinal)) = (tensor.layout(), device_of(&tensor));
    let (rank, first) = (layout.rank(), layout.offset() * tensor.dtype().size());
    let (shape, strides) = (layout.shape().iter(), layout.strides().iter());
    let numbers = shape.map(|&size| size as i64).chain(strides.map(|&step| step as i64));
    let mut owner = Owner { shape_and_strides: numbers.collect(), tensor };
    let shape = owner.shape_and_strides.as_mut_ptr();
    let dl_tensor = DLTensor {
        // The offset is added to the pointer, because some consumers ignore `byte_offset`.
        data: ptr::with_exposed_provenance_mut(owner.tensor.buffer().address() as usize + first),
        device: DLDevice { device_type: DLDeviceType(kind), device_id: ordinal },
        ndim: rank as i32,
        dtype: abi::data_type(owner.tensor.dtype()),
        shape,
        strides: shape.wrapping_add(rank),
        byte_offset: 0,
    };
    let manager_ctx = ptr::null_mut();
    let (pointer, [name, _]) = if is_versioned {
        let mut flags = DlpackFlags::empty();
        flags.set(DlpackFlags::READ_ONLY, is_read_only);
        flags.set(DlpackFlags::IS_COPIED, moves || is_unshareable || copy == Some(true));
        let version = abi::VERSION;
        let header = DLManagedTensorVersioned {
            version,
            manager_ctx,
            deleter: Some(delete),
            flags,
            dl_tensor,
        };
        (leak(header, owner), VERSIONED_NAMES)
    } else {
        (
            leak(DLManagedTensor { dl_tensor, manager_ctx, deleter: Some(delete) }, owner),
            LEGACY_NAMES,
        )
    };
    // SAFETY: the pointer is what the name says, and the destructor frees it only under that name.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, pointer, name, Some(delete_unless_consumed))
    }
}
