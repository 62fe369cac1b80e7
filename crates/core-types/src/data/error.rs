//! The errors of layouts, devices and tensors.

use std::fmt::Display;
use std::path::PathBuf;

use crate::{DType, LaunchError, Limit};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation was refused or failed. Each message is complete, and all but
/// [`Compile`](Self::Compile) are one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of a variant describes its fields")]
pub enum Error {
    /// An argument is outside what the operation accepts.
    #[error("{operation}: {reason}")]
    InvalidArgument { operation: &'static str, reason: String },

    /// An operand has the wrong shape.
    #[error("{operation}: expected shape {expected:?}, got {actual:?}")]
    ShapeMismatch { operation: &'static str, expected: Vec<usize>, actual: Vec<usize> },

    /// An operand has the wrong dtype.
    #[error("{operation}: expected dtype {expected}, got {actual}")]
    DTypeMismatch { operation: &'static str, expected: DType, actual: DType },

    /// Operands that must share a dtype do not.
    #[error("{operation}: dtypes {first} and {second} differ{}", lossless_cast(*first, *second))]
    MixedDTypes { operation: &'static str, first: DType, second: DType },

    /// An operand is on the wrong device.
    #[error("{operation}: expected device {expected}, got {actual}")]
    DeviceMismatch { operation: &'static str, expected: String, actual: String },

    /// The destination shares memory with another operand, or with itself.
    #[error("{operation}: the destination overlaps {with}")]
    Overlap { operation: &'static str, with: &'static str },

    /// This thread holds a host guard on the buffer, so waiting for that guard would deadlock.
    #[error("{operation}: the buffer is held by a host guard on this thread; drop the guard first")]
    GuardHeld { operation: &'static str },

    /// The device cannot do what was asked.
    #[error("{operation}: {device} does not support {feature}")]
    Unsupported { operation: &'static str, device: String, feature: String },

    /// The device, or its driver, is absent.
    #[error("no {label} device: {reason}")]
    DeviceUnavailable { label: &'static str, reason: String },

    /// A file or an argument asks for more than a [`Limit`] allows.
    #[error("{what} is beyond the limit {limit}={most}, which can be raised")]
    #[non_exhaustive]
    LimitExceeded { what: String, limit: Limit, most: usize },

    /// An allocation failed. The device stays usable.
    #[error("{device}: out of memory: could not allocate {bytes} bytes")]
    OutOfMemory { device: String, bytes: usize },

    /// The device stopped working, and its memory is gone.
    #[error("{device}: the device was lost: {reason}")]
    DeviceLost { device: String, reason: String },

    /// A call into the driver failed.
    #[error("{device}: {call} failed: {reason}")]
    Driver { device: String, call: &'static str, reason: String },

    /// A kernel is in no kernel pack, and the device's compiler is not installed.
    #[error("{device}: kernel {kernel} needs a compiler: {advice}")]
    NoCompiler { device: String, kernel: String, advice: String },

    /// A kernel's source did not compile, or the driver refused its binary.
    #[error("kernel {kernel} did not compile:\n{log}")]
    Compile { kernel: String, log: String },

    /// A kernel's launch was refused before anything ran.
    #[error("launch of {kernel}: {cause}")]
    #[non_exhaustive]
    Launch { kernel: String, cause: LaunchError },

    /// A file could not be read or written, or its contents are not valid.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
}

/// Advice on how to give two operands one dtype, if that can be done without changing a value.
fn lossless_cast(first: DType, second: DType) -> String {
    let Some(wide) = first.holding_both(second) else {
        return ", and no dtype holds every value of both".into();
    };
    let which = match (first == wide, second == wide) {
        (true, _) => format!("the {second} one"),
        (_, true) => format!("the {first} one"),
        _ => "both".into(),
    };
    format!("; cast {which}, as in x.cast(DType::{wide:?})")
}

impl Error {
    #[doc(hidden)]
    pub fn invalid(operation: &'static str, reason: impl Into<String>) -> Self {
        Self::InvalidArgument { operation, reason: reason.into() }
    }

    #[doc(hidden)]
    pub fn unsupported(
        operation: &'static str,
        device: impl Display,
        feature: impl Into<String>,
    ) -> Self {
        Self::Unsupported { operation, device: device.to_string(), feature: feature.into() }
    }
}
