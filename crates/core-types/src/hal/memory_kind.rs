//! The kinds of memory that a device allocates.

/// Where a buffer's memory lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// The device's own memory, which is fastest for it. On a GPU the host cannot see it.
    Device,
    /// Host memory that the device can reach.
    Pinned,
    /// Memory that the host and the device share, and that the driver keeps near whichever uses it.
    Managed,
}
