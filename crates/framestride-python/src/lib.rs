//! The native half of the `framestride` Python package. `docs/python.md` is the guide.
//!
//! `cargo xtask interface` generates `_native.pyi` from the signatures and doc comments here. A
//! type in quotes, as in `signature = (x) -> "Tensor"`, is a Python annotation for that stub.

mod along_axis;
mod arguments;
mod calls;
mod device;
mod dlpack;
mod elementwise;
mod errors;
mod fft;
mod graph;
mod indexing;
mod layers;
mod model;
mod operations;
mod program;
mod promotion;
mod settings;
mod shutdown;
mod signal;
mod spatial;
mod tensor;
mod video;

use std::path::PathBuf;

use pyo3::prelude::*;

// Fork safety relies on the GIL: a thread that holds one of this crate's locks also holds the GIL,
// so no lock is held when another thread forks. For the same reason nothing here uses `intern!` or
// `PyOnceLock`, which wait for the GIL while they are locked.
#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        along_axis::{argsort, cumsum, gather, index_select, scatter, scatter_add, sort},
        device::{list_devices, memory_stats, release_memory, synchronize},
        fft::{Plan, frequencies, next_fast_len, shift, transform},
        graph::Recording,
        indexing::{put, take},
        layers::{group_norm, layer_norm, rms_norm, scaled_dot_product_attention},
        model::LoadedModel,
        operations::{
            argmax, argmin, concat, log_softmax, matmul, max, mean, min, pad, prod, softmax, stack,
            sum,
        },
        program::run_program,
        settings::{get_limit, get_num_threads, set_limit, set_num_threads},
        signal::{Framing, Mel, convolve, hann_window, trigonometric, whisper_features},
        spatial::convolution::{
            conv_transpose1d, conv_transpose2d, conv_transpose3d, conv1d, conv2d, conv3d,
        },
        spatial::pooling::{
            adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d,
            adaptive_max_pool2d, adaptive_max_pool3d, avg_pool1d, avg_pool2d, avg_pool3d,
            max_pool1d, max_pool2d, max_pool3d,
        },
        spatial::resampling::{grid_sample, interpolate},
        tensor::{
            Tensor, empty, from_dlpack, full, load_safetensors, save_safetensors, unpickle_tensor,
            zeros,
        },
        video::{
            Audio, Encoding, Format, Selection, SoundEncoding, Stream, Video, Writer,
            container_metadata, image_format, image_frames, image_metadata, load_batch,
            load_batch_list, plan_repack, run_repack, save_image,
        },
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("FFMPEG_MAJOR_VERSION", video_frame::internal::ffmpeg_major_version())?;
        module.add("VIDEO_EXTENSIONS", video_frame::internal::VIDEO_EXTENSIONS)?;
        cuda_adapter::internal::set_python_path(
            crate::python_path(module.py()).unwrap_or_default(),
        );
        crate::device::close_devices_at_exit(module)?;
        crate::elementwise::register(module)?;
        // `__init__.py` decides what is public.
        module.delattr("__all__")
    }
}

/// The folders in `sys.path`, where pip also puts NVIDIA's libraries.
fn python_path(py: Python<'_>) -> PyResult<Vec<PathBuf>> {
    let entries = py.import("sys")?.getattr("path")?.try_iter()?;
    // Python itself ignores entries that are not paths.
    Ok(entries.filter_map(|entry| entry.ok()?.extract().ok()).collect())
}

/// Adds functions that a macro has generated, which `#[pymodule_export]` cannot list.
macro_rules! add_functions {
    ($module:expr, $($function:ident),*) => {{
        $($module.add_function(pyo3::wrap_pyfunction!($function, $module)?)?;)*
        Ok(())
    }};
}
pub(crate) use add_functions;
