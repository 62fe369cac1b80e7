//! What holds for the whole process.

use core_types::Limit;
use pyo3::prelude::*;

use crate::arguments::{Count, choose};

/// Sets how many threads work on the CPU. 0 gives one for each core, which is the default.
#[pyfunction]
fn set_num_threads(count: Count) {
    core_types::set_num_threads(count.0);
}

/// How many threads work on the CPU.
#[pyfunction]
fn get_num_threads() -> usize {
    core_types::num_threads()
}

fn limit(name: &str) -> PyResult<Limit> {
    choose(
        "the limit",
        name,
        &Vec::from_iter(Limit::ALL.iter().map(|&limit| (limit.name(), limit))),
    )
}

/// Raises or lowers "picture_pixels", "frames", "tensor_bytes" or "fft_length", for this process.
/// A file or an argument that asks for more raises `ValueError`.
#[pyfunction]
fn set_limit(name: &str, most: Count) -> PyResult<()> {
    limit(name).map(|limit| limit.set(most.0))
}

/// The most that a limit of `set_limit` allows.
#[pyfunction]
fn get_limit(name: &str) -> PyResult<usize> {
    limit(name).map(Limit::get)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, set_num_threads, get_num_threads, set_limit, get_limit)
}
