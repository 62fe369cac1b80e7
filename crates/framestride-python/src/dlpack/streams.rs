//! Ordering our queue with the streams of other libraries, on CUDA and ROCm.

use std::ptr;

use core_tensor::{Queue, Tensor};
use core_types::RawStream;
use core_types::internal::without_capture;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::pytorch;
use crate::calls::without_gil;

fn raw(handle: usize) -> RawStream {
    RawStream::from_ptr(ptr::with_exposed_provenance_mut::<u8>(handle))
}

/// Decodes the argument `stream` of `__dlpack__`, as the array API standard specifies it. `None` if
/// the consumer wants no synchronisation.
pub(super) fn consumer_stream(queue: &Queue, stream: Option<isize>) -> PyResult<Option<RawStream>> {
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

/// Makes `stream` wait for our work on `tensor`, and for the work of its memory's earlier owners.
///
/// # Safety
/// `stream` must be a live stream of the tensor's device.
pub(super) unsafe fn make_stream_wait(
    tensor: &Tensor,
    stream: RawStream,
) -> core_types::Result<()> {
    let Some(handles) = tensor.device().native_handles() else { return Ok(()) };
    // SAFETY: the work is empty, and the caller vouches for the stream.
    unsafe {
        let ready = handles.enqueue(tensor.queue(), &[tensor.buffer()], &[], |_| ())?;
        handles.make_stream_wait(stream, &ready)
    }
}

/// Synchronises at the end of a call that used another library's GPU tensor, because that library
/// may use it next. PyTorch's current stream is made to wait. DLPack does not say which stream any
/// other library will use, so for those the host waits.
pub(crate) fn synchronize_with_owner(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<()> {
    let (py, queue) = (object.py(), tensor.queue());
    if queue.device().native_handles().is_none() {
        return Ok(());
    }
    let is_pytorch = object.get_type().module()?.to_str()?.split('.').next() == Some("torch");
    match pytorch::current_stream(py, queue.device().info().ordinal())?.filter(|_| is_pytorch) {
        Some(stream) => {
            // SAFETY: PyTorch has just returned this stream.
            without_gil(py, || without_capture(|| unsafe { make_stream_wait(tensor, raw(stream)) }))
        }
        None => without_gil(py, || without_capture(|| queue.synchronize())),
    }
}
