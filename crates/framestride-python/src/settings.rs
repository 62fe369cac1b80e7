//! Settings that apply to the whole process.

use core_types::Limit;
use pyo3::prelude::*;

use crate::arguments::{Count, choose};

/// Sets how many threads work on the CPU. 0 gives one for each core, which is the default.
#[pyfunction]
pub(crate) fn set_num_threads(count: Count) {
    core_types::set_num_threads(count.0);
}

/// How many threads work on the CPU.
#[pyfunction]
pub(crate) fn get_num_threads() -> usize {
    core_types::num_threads()
}

fn limit(name: &str) -> PyResult<Limit> {
    choose(
        "the limit",
        name,
        &Vec::from_iter(Limit::ALL.iter().map(|&limit| (limit.name(), limit))),
    )
}

/// Raises or lowers "picture_pixels", "frames", "tensor_bytes", "fft_length" or "model_steps", for
/// this process.
/// A file or an argument that asks for more raises `ValueError`.
#[pyfunction]
pub(crate) fn set_limit(name: &str, most: Count) -> PyResult<()> {
    limit(name).map(|limit| limit.set(most.0))
}

/// The current value of one of the limits of `set_limit`.
#[pyfunction]
pub(crate) fn get_limit(name: &str) -> PyResult<usize> {
    limit(name).map(Limit::get)
}
