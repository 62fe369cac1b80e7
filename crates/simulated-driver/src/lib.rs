//! A strict simulation of `libcuda`, `libnvcuvid`, `libnvrtc`, `libcublas`, `libamdhip64`,
//! `libhiprtc` and `librocblas`.
//!
//! It has two devices of each vendor, and runs the kernels' real text through `g++`. Work runs as
//! late as it may, in a shuffled order, and any misuse aborts the process with a message. It proves
//! logic and order; it proves nothing about speed, or about a real driver.
//!
//! `cargo xtask simulate` installs it under the library names in `library-names.txt`. The last
//! name there is the file by which rocBLAS shows that it has kernels for the simulated GPU.
//! `docs/devices.md` lists its checks and its settings.

#![allow(non_snake_case, reason = "the names are the vendors'")]

mod blas;
mod calls;
mod compiler;
mod cublas;
mod cuda;
mod graphs;
mod hip;
mod kernel;
mod machine;
mod memory;
mod nvdec;
mod rocblas;
mod rtc;
mod settings;
mod streams;

/// Reports misuse, and ends the process.
fn fault(message: impl std::fmt::Display) -> ! {
    eprintln!("simulated driver: {message}");
    std::process::abort()
}
