//! A driver's streams and pointers, in the form that other libraries exchange them.

use std::ptr;

/// A `CUstream`, which is also a `cudaStream_t`; or a `hipStream_t`. Null is the default stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawStream(usize);

impl RawStream {
    /// Wraps a handle. This is safe, because only `unsafe` functions use the handle.
    pub fn from_ptr<T>(handle: *mut T) -> Self {
        Self(handle.expose_provenance())
    }

    /// The handle.
    pub fn as_ptr<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// The kind of memory that a pointer points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PointerKind {
    /// The memory of the driver's device with this ordinal.
    Device(usize),
    /// Host memory that the driver has pinned.
    Pinned,
    /// Memory that the driver moves between the host and its devices.
    Managed,
    /// Anything that the driver does not know.
    Host,
}
