//! The logic of streams, memory and kernels that CUDA and HIP share, written on top of the
//! [`Driver`] trait, which each of them implements.
//!
//! It is for `cuda-adapter` and `hip-fft` alone, and may change in any release.

#![doc(hidden)]
#![allow(clippy::missing_errors_doc, reason = "any call into a driver can fail")]

mod backend;
mod commands;
mod driver;
mod gate;
mod graph;
mod kernel;
mod memory;
mod registry;
mod rtc;
mod search;
mod session;
mod stream;
mod target;
mod timer;

pub use driver::{
    Attribute, Driver, Failure, FunctionAttribute, Handle, Plane, Resource, Status, check, output,
};
pub use registry::{device, list_devices};
pub use rtc::{Compiled, Rtc};
pub use search::{load_best, load_first};
pub use target::Target;
