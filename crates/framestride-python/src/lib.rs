//! The native half of the `framestride` Python package. `docs/python.md` is the guide.

mod arguments;
mod calls;
mod device;
mod dlpack;
mod elementwise;
mod errors;
mod fft;
mod graph;
mod indexing;
mod operations;
mod program;
mod promotion;
mod settings;
mod shutdown;
mod signal;
mod tensor;
mod video;

use std::path::PathBuf;

use pyo3::prelude::*;

// Forking relies on the GIL: no thread holds one of this crate's locks without it. For the same
// reason nothing here uses `intern!` or `PyOnceLock`, which wait for the GIL while they are locked.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    cuda_adapter::internal::set_python_path(python_path(module.py()).unwrap_or_default());
    device::register(module)?;
    settings::register(module)?;
    tensor::register(module)?;
    elementwise::register(module)?;
    operations::register(module)?;
    indexing::register(module)?;
    graph::register(module)?;
    fft::register(module)?;
    signal::register(module)?;
    video::register(module)?;
    program::register(module)?;
    // The package says what is public.
    module.delattr("__all__")
}

/// The folders in `sys.path`, where pip also puts NVIDIA's libraries.
fn python_path(py: Python<'_>) -> PyResult<Vec<PathBuf>> {
    let entries = py.import("sys")?.getattr("path")?.try_iter()?;
    // Python itself ignores entries that are not paths.
    Ok(entries.filter_map(|entry| entry.ok()?.extract().ok()).collect())
}

macro_rules! add_functions {
    ($module:expr, $($function:ident),*) => {{
        $($module.add_function(pyo3::wrap_pyfunction!($function, $module)?)?;)*
        Ok(())
    }};
}
pub(crate) use add_functions;
