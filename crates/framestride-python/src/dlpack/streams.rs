//! Ordering our queue with the streams of other libraries, on CUDA and ROCm.

use std::ptr;

use core_tensor::{Queue, Tensor};
use core_types::RawStream;
use core_types::internal::unrecorded;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::pytorch;
use crate::calls::released;

fn raw(handle: usize) -> RawStream {
    RawStream::from_ptr(ptr::with_exposed_provenance_mut::<u8>(handle))
}

/// The stream that a consumer means, by the array API standard. `None` if it wants no ordering.
pub(super) fn of_consumer(queue: &Queue, stream: Option<isize>) -> PyResult<Option<RawStream>> {
    match (queue.device().info().backend(), stream) {
        ("cuda", None | Some(1)) | ("hip", None | Some(0)) => Ok(Some(raw(0))),
        ("cuda", Some(handle @ 2..)) | ("hip", Some(handle @ 3..)) => {
            Ok(Some(raw(handle as usize)))
        }
        (_, None | Some(-1)) => Ok(None),
        (backend, Some(other)) => {
            Err(PyValueError::new_err(format!("stream {other} has no meaning on {backend}")))
        }
    }
}

/// Makes later work on `stream` follow our work on `tensor`, and on its memory's earlier owners.
///
/// # Safety
/// It is a live stream of the tensor's device.
pub(super) unsafe fn hold_back(tensor: &Tensor, stream: RawStream) -> core_types::Result<()> {
    let Some(handles) = tensor.device().native_handles() else { return Ok(()) };
    // SAFETY: the work is empty, and the caller vouches for the stream.
    unsafe {
        let ready = handles.enqueue(tensor.queue(), &[tensor.buffer()], &[], |_| ())?;
        handles.make_stream_wait(stream, &ready)
    }
}

/// Ends a call that used another library's GPU tensor, which that library may touch next. DLPack
/// does not tell the stream on which it will, so for any but PyTorch the host waits.
pub(crate) fn hand_back(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<()> {
    let (py, queue) = (object.py(), tensor.queue());
    if queue.device().native_handles().is_none() {
        return Ok(());
    }
    let is_pytorch = object.get_type().module()?.to_str()?.split('.').next() == Some("torch");
    match pytorch::current_stream(py, queue.device().info().ordinal())?.filter(|_| is_pytorch) {
        // SAFETY: PyTorch has just named it.
        Some(stream) => released(py, || unrecorded(|| unsafe { hold_back(tensor, raw(stream)) })),
        None => released(py, || unrecorded(|| queue.synchronize())),
    }
}
