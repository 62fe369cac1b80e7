//! Where PyTorch's tensors and DLPack's do not mean the same.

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
