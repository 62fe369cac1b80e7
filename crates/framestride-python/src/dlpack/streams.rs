//! Ordering our queue with the streams of other libraries, on CUDA and ROCm.

use std::ptr;

use core_tensor::{Queue, Tensor};
use core_types::RawStream;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::released;
use crate::shutdown;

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

/// The current stream of PyTorch on a GPU, if PyTorch is using GPUs.
fn of_pytorch(py: Python<'_>, queue: &Queue) -> PyResult<Option<RawStream>> {
    let Ok(cuda) = py.import("sys")?.getattr("modules")?.get_item("torch.cuda") else {
        return Ok(None);
    };
    if !shutdown::call_method(&cuda, "is_initialized", ())?.is_truthy()? {
        return Ok(None);
    }
    let stream =
        shutdown::call_method(&cuda, "current_stream", (queue.device().info().ordinal(),))?;
    Ok(Some(raw(stream.getattr("cuda_stream")?.extract()?)))
}

/// Whether a stream is never destroyed, as the default one and PyTorch's are not.
pub(super) fn is_lasting(py: Python<'_>, queue: &Queue, stream: RawStream) -> bool {
    stream == raw(0) || of_pytorch(py, queue).is_ok_and(|current| current == Some(stream))
}

/// Makes later work on `stream` follow all that is now on `queue`.
///
/// # Safety
/// It is a live stream of the queue's device.
pub(super) unsafe fn hold_back(queue: &Queue, stream: RawStream) -> core_types::Result<()> {
    let Some(handles) = queue.device().native_handles() else { return Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { handles.make_stream_wait(stream, &queue.barrier()?) }
}

/// Ends a call that used another library's GPU tensor, which that library may touch next. DLPack
/// does not tell the stream on which it will, so for any but PyTorch the host waits.
pub(crate) fn hand_back(object: &Bound<'_, PyAny>, tensor: &Tensor) -> PyResult<()> {
    let (py, queue) = (object.py(), tensor.queue());
    if queue.device().native_handles().is_none() {
        return Ok(());
    }
    let is_pytorch = object.get_type().module()?.to_str()?.split('.').next() == Some("torch");
    match of_pytorch(py, queue)?.filter(|_| is_pytorch) {
        // SAFETY: PyTorch has just named it.
        Some(stream) => released(py, || unsafe { hold_back(queue, stream) }),
        None => released(py, || queue.synchronize()),
    }
}
