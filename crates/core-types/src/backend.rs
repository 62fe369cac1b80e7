//! What a device crate implements.
//!
//! A backend moves bytes and runs kernels. Everything is validated and ordered above it, so it
//! checks nothing, and it knows no operation.

#![allow(missing_debug_implementations, reason = "commands borrow opaque driver objects")]
#![allow(missing_docs, reason = "the text of each command describes its fields")]
#![allow(clippy::missing_errors_doc, reason = "any call into a driver can fail")]

use std::any::{Any, TypeId};
use std::ptr::NonNull;

use crate::kernel::KernelSource;
use crate::{DeviceInfo, Limits, MemoryKind, Result};

/// Every block of memory starts at a multiple of this.
pub const ALIGNMENT: usize = 64;

/// A device.
///
/// # Safety
/// Safe code relies on the promises that the methods of this module's traits document. Memory,
/// streams and kernels may outlive the backend, so each must keep alive what it needs.
pub unsafe trait Backend: Send + Sync + 'static {
    /// What the device is.
    fn info(&self) -> &DeviceInfo;

    /// What the device can do.
    fn limits(&self) -> &Limits;

    /// A block of at least `bytes`, which is not zero. Pinned memory has a host pointer, and needs
    /// no flushing. With `HostExecution`, all memory has a host pointer.
    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>>;

    /// A new stream. A device with [`HostExecution`](crate::HostExecution) is never asked for one.
    fn create_stream(&self) -> Result<Box<dyn Stream>>;

    /// The compiler, if the device runs kernels.
    fn compiler(&self) -> Option<&dyn Compiler> {
        None
    }

    /// The optional capability of type `wanted`, if the device has it.
    fn capability(&self, wanted: TypeId) -> Option<&dyn Any> {
        let _ = wanted;
        None
    }
}

/// A block of memory, freed on drop.
pub trait Memory: Any + Send + Sync {
    /// The address at which kernels see the block.
    fn address(&self) -> u64;

    /// Where the host sees the block, if it does. All of those bytes are safe to read.
    fn host_pointer(&self) -> Option<NonNull<u8>>;
}

/// A sequence of asynchronous commands, numbered by ticks that count from 1.
///
/// Commands are reported complete in order, but may overlap unless one waits for another.
pub trait Stream: Any + Send + Sync {
    /// Starts `command` as number `tick`, after `waits`, and seeing all that they wrote. `waits`
    /// has at most one entry for each stream, and may name this one. On an error nothing has
    /// started, and the tick is used again.
    ///
    /// # Safety
    /// Calls on one stream do not overlap, and ticks rise by one. All handles come from this
    /// stream's backend, and live until the tick is complete. Ranges are in bounds and not empty,
    /// those of a copy are disjoint, and every wait has been submitted.
    unsafe fn submit(&self, tick: u64, command: &Command<'_>, waits: &[Wait<'_>]) -> Result<()>;

    /// The newest complete tick, or 0.
    fn completed(&self) -> Result<u64>;

    /// Blocks until `tick` is complete, and the host can see what it wrote to pinned memory.
    fn wait(&self, tick: u64) -> Result<()>;
}

/// A command that another must follow.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// The stream that runs it.
    pub stream: &'a dyn Stream,
    /// Its number there.
    pub tick: u64,
}

/// A range of bytes in a block.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// The block.
    pub memory: &'a dyn Memory,
    /// The first byte.
    pub offset: usize,
    /// The number of bytes.
    pub len: usize,
}

/// One piece of work for a stream.
#[derive(Clone, Copy)]
pub enum Command<'a> {
    /// Copies between regions of one length.
    Copy { source: Region<'a>, destination: Region<'a> },
    /// Sets every byte of a region.
    Fill { destination: Region<'a>, value: u8 },
    /// Runs a kernel from [`Compiler::load`] on a grid of work groups within the device's limits.
    /// `arguments` is laid out as a C structure of [`KernelSource::parameters`].
    Dispatch {
        kernel: &'a LoadedKernel,
        arguments: &'a [u8],
        groups: [u32; 3],
        writes_pinned: bool,
    },
}

/// A backend's own form of a kernel that is ready to run.
pub type LoadedKernel = dyn Any + Send + Sync;

/// Turns kernel text into something that the device runs.
pub trait Compiler: Send + Sync {
    /// Everything that decides the result of [`compile`](Self::compile): the complete text, the
    /// options, the target and the compiler's version.
    fn cache_key(&self, source: &KernelSource) -> String;

    /// Compiles `source` to a binary that can be kept on disk.
    fn compile(&self, source: &KernelSource) -> Result<Vec<u8>>;

    /// Makes a binary ready to run.
    ///
    /// # Safety
    /// `binary` is what `compile` gives for `source`.
    unsafe fn load(&self, source: &KernelSource, binary: &[u8]) -> Result<Box<LoadedKernel>>;
}
