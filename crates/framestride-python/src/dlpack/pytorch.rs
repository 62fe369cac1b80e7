//! The special cases of PyTorch: lazy views, negative strides, streams and device names.

use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::shutdown;

/// PyTorch negates and conjugates a view by setting a flag, which its capsules do not carry.
pub(super) fn refuse_lazy_view(object: &Bound<'_, PyAny>) -> PyResult<()> {
    for (flag, change) in [("neg", "negated"), ("conj", "conjugated")] {
        if let Some(is_set) = object.getattr_opt(format!("is_{flag}"))?
            && shutdown::call(&is_set, ())?.is_truthy()?
        {
            return Err(PyBufferError::new_err(format!(
                "the tensor is lazily {change}, so its memory does not hold its values; call \
                 .resolve_{flag}() first"
            )));
        }
    }
    Ok(())
}

/// Whether PyTorch is asking for the capsule. DLPack does not name the consumer, so this looks at
/// the code that called `__dlpack__`, past any wrappers that forward that method.
pub(super) fn is_consumer(py: Python<'_>) -> PyResult<bool> {
    // There is no frame if the caller is native code on a thread of its own.
    let Ok(mut frame) = py.import("sys")?.call_method0("_getframe") else { return Ok(false) };
    while frame.getattr("f_code")?.getattr("co_name")?.eq("__dlpack__")? {
        frame = frame.getattr("f_back")?;
        if frame.is_none() {
            return Ok(false);
        }
    }
    let module = frame.getattr("f_globals")?.call_method1("get", ("__name__",))?;
    Ok(module.str()?.to_str()?.split('.').next() == Some("torch"))
}

/// A module, if the program has imported it.
fn imported<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(py.import("sys")?.getattr("modules")?.get_item(name).ok().filter(|module| !module.is_none()))
}

/// `torch.cuda`, if PyTorch is using GPUs.
fn cuda(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    let Some(cuda) = imported(py, "torch.cuda")? else { return Ok(None) };
    Ok(shutdown::call_method(&cuda, "is_initialized", ())?.is_truthy()?.then_some(cuda))
}

/// The handle of this thread's current stream on a GPU, if PyTorch is using GPUs.
pub(super) fn current_stream(py: Python<'_>, ordinal: usize) -> PyResult<Option<usize>> {
    let of = |cuda| shutdown::call_method(&cuda, "current_stream", (ordinal,));
    cuda(py)?.map(|cuda| of(cuda)?.getattr("cuda_stream")?.extract()).transpose()
}

/// Interprets a device name as PyTorch does. There, `cuda` with no ordinal is the thread's current
/// GPU, and a build for ROCm calls AMD's GPUs `cuda`.
pub(crate) fn resolve_device<'a>(
    py: Python<'_>,
    backend: &'a str,
    ordinal: Option<usize>,
) -> PyResult<(&'a str, Option<usize>)> {
    if !["cuda", "hip"].contains(&backend) {
        return Ok((backend, ordinal));
    }
    let rocm = imported(py, "torch.version")?.map(|version| version.getattr("hip")).transpose()?;
    let of_pytorch = if rocm.is_some_and(|version| !version.is_none()) { "hip" } else { "cuda" };
    let backend = if backend == "cuda" { of_pytorch } else { backend };
    if ordinal.is_some() || backend != of_pytorch {
        return Ok((backend, ordinal));
    }
    let current = |cuda| shutdown::call_method(&cuda, "current_device", ())?.extract();
    Ok((backend, cuda(py)?.map(current).transpose()?))
}
