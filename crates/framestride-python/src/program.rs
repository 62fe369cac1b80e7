//! The `framestride` program, which is linked into this library so that the wheel has the code
//! once.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{panic, process};

use pyo3::prelude::*;

/// The exit status of a Rust executable that panics.
const PANICKED: i32 = 101;

/// Runs the `framestride` program, and ends the process with its exit status.
#[pyfunction]
#[pyo3(signature = (arguments, program) -> "NoReturn")]
pub(crate) fn run_program(arguments: Vec<OsString>, program: PathBuf) {
    let _ = panic::catch_unwind(|| framestride_cli::main(arguments, Some(program)));
    process::exit(PANICKED)
}
