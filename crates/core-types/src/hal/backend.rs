//! The traits that a device crate implements.
//!
//! A backend moves bytes and runs kernels. The runtime validates and orders every command first, so
//! a backend checks nothing. It knows nothing of tensor operations.

#![allow(missing_debug_implementations, reason = "commands borrow opaque driver objects")]
#![allow(clippy::missing_errors_doc, reason = "any call into a driver can fail")]

use std::any::{Any, TypeId};
use std::ptr::NonNull;
use std::time::Duration;

use crate::hal::command::{Command, GraphStep};
use crate::hal::raw_handles::{PointerKind, RawStream};
use crate::{DType, DeviceInfo, DeviceLimits, Error, KernelSource, MemoryKind, Priority, Result};

/// Every block that a backend allocates starts at a multiple of this.
pub const ALIGNMENT: usize = 64;

/// A device.
///
/// # Safety
/// Safe code relies on the promises that the methods of this module's traits document. Memory,
/// streams, timers and kernels may outlive the backend, so each must keep alive what it needs.
pub unsafe trait Backend: Any + Send + Sync {
    /// The device's name, class and memory size.
    fn info(&self) -> &DeviceInfo;

    /// The device's limits and optional features.
    fn limits(&self) -> &DeviceLimits;

    /// Allocates a block of at least `bytes`, which is not zero. Pinned and managed memory has a
    /// host pointer, and is coherent, so it needs no flushing. On a device with the `HostExecution`
    /// capability, all memory has a host pointer.
    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>>;

    /// Allocates an image, whose extent is within [`DeviceLimits::texture_extent`]. An image has no
    /// device address, so it reports 0.
    fn allocate_image(&self, shape: ImageShape) -> Result<Box<dyn Memory>> {
        let _ = shape;
        Err(Error::unsupported("texture", self.info(), "textures"))
    }

    /// Records `steps` as one graph, which [`Command::Replay`] runs.
    ///
    /// # Safety
    /// Each step is a copy, a fill, a dispatch or a GEMM, and is valid as for [`Stream::submit`]
    /// whenever the graph is submitted.
    unsafe fn record(&self, steps: &[GraphStep<'_>]) -> Result<Box<LoadedGraph>> {
        let _ = steps;
        Err(Error::unsupported("record", self.info(), "graphs"))
    }

    /// A new stream. A device with `HostExecution` is never asked for one,
    /// and only a device with [`Interop`] is asked to adopt one.
    fn create_stream(&self, origin: StreamOrigin) -> Result<Box<dyn Stream>>;

    /// A timer for one command.
    fn create_timer(&self) -> Result<Box<dyn Timer>> {
        Err(Error::unsupported("queue", self.info(), "timing"))
    }

    /// Whether a copy on this device's streams can read the device memory of `peer`. If so, the
    /// streams of each can wait for those of the other.
    fn connect(&self, peer: &dyn Backend) -> Result<bool> {
        let _ = peer;
        Ok(false)
    }

    /// The compiler, if the device runs kernels that are not closures.
    fn compiler(&self) -> Option<&dyn Compiler> {
        None
    }

    /// The size of the workspace of a [`Command::Gemm`], or `None` if the device has no BLAS for
    /// `dtype`.
    fn gemm_workspace_bytes(&self, dtype: DType) -> Result<Option<usize>> {
        let _ = dtype;
        Ok(None)
    }

    /// The raw handles, if the device shares them with other libraries.
    fn interop(&self) -> Option<&dyn Interop> {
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

    /// The block's address on the host, if it is mapped there. All of its bytes are then safe to
    /// read.
    fn host_pointer(&self) -> Option<NonNull<u8>>;
}

/// A three-dimensional image, whose texels are four unsigned integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageShape {
    /// The texels along x, y and z; none is zero.
    pub extent: [u32; 3],
    /// The size of each integer: 1, 2 or 4.
    pub lane_bytes: usize,
}

impl ImageShape {
    /// The size of the texels, without any padding of the driver's.
    pub fn bytes(self) -> usize {
        self.extent.iter().fold(4 * self.lane_bytes, |all, &size| all.saturating_mul(size as usize))
    }
}

/// A backend's own form of a recorded graph.
pub type LoadedGraph = dyn Any + Send + Sync;

/// Where a stream comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamOrigin {
    /// The backend creates the stream.
    Own(Priority),
    /// Another library created the stream, and will destroy it. Between two submissions its handle
    /// may come to name another stream.
    Adopted(RawStream),
}

/// A sequence of asynchronous commands, numbered by ticks that count from 1.
///
/// Commands are reported complete in order, but may overlap unless one waits for another. A
/// command's waits also apply to all later commands on the stream.
pub trait Stream: Any + Send + Sync {
    /// Starts `command` as number `tick`, after the commands in `waits`, whose writes it sees.
    /// `waits` may name this stream. On an error nothing is left running, and the tick is used
    /// again.
    ///
    /// # Safety
    /// Calls on one stream do not overlap, and ticks rise by one. All handles come from this
    /// stream's backend, except as [`Backend::connect`] and [`can_wait_for`](Self::can_wait_for)
    /// allow, and memory, kernels and the timer live until the tick is complete. Ranges are in
    /// bounds and not empty, those of a copy are disjoint, and every wait has been submitted.
    unsafe fn submit(
        &self,
        tick: u64,
        command: &Command<'_>,
        waits: &[Wait<'_>],
        timer: Option<&dyn Timer>,
    ) -> Result<()>;

    /// The newest complete tick, or 0.
    fn completed(&self) -> Result<u64>;

    /// Blocks until `tick` is complete, and the host can see what it wrote to pinned memory.
    fn wait(&self, tick: u64) -> Result<()>;

    /// Lets [`Command::Gate`] of this `number` complete. Gates are opened in order, from any thread,
    /// and perhaps before they are submitted.
    fn open_gate(&self, number: u64) -> Result<()>;

    /// Whether a wait can name `other`, which is a stream of another device.
    fn can_wait_for(&self, other: &dyn Stream) -> bool {
        let _ = other;
        false
    }
}

/// A dependency: an earlier command that must complete before a new one starts.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    /// The stream that runs it.
    pub stream: &'a dyn Stream,
    /// Its tick on that stream.
    pub tick: u64,
}

/// Measures one command on the device's clock.
pub trait Timer: Any + Send + Sync {
    /// The time that the command took, once it is complete.
    fn read(&self) -> Result<Duration>;
}

/// A backend's own form of a kernel that is ready to run.
pub type LoadedKernel = dyn Any + Send + Sync;

/// The resources that a compiled kernel needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelRequirements {
    /// The work-group size, if the code fixes it.
    pub group_size: Option<[u32; 3]>,
    /// The most threads in a work group, if the driver says.
    pub group_threads: Option<u32>,
    /// The registers of each thread, or 0 if the driver does not say.
    pub registers: u32,
    /// The shared memory of each work group, before any that the launch adds.
    pub shared_memory_bytes: u32,
}

/// Compiles kernels, and loads them on the device.
pub trait Compiler: Send + Sync {
    /// Whether the kernel is in a language that the device takes. The other methods are called only
    /// for kernels that are.
    fn accepts(&self, source: &KernelSource) -> bool;

    /// The kernel's key in a kernel pack: its complete text, the options and the family of the
    /// target. It needs no compiler.
    fn pack_key(&self, source: &KernelSource) -> String;

    /// The rest of the disk cache's key, which is all else that decides the result of
    /// [`compile`](Self::compile): the compiler's version and the exact target.
    fn identity(&self, source: &KernelSource) -> Result<String>;

    /// Compiles `source` to a binary that can be kept on disk.
    fn compile(&self, source: &KernelSource) -> Result<Vec<u8>>;

    /// Makes a binary ready to run.
    ///
    /// # Safety
    /// `binary` was compiled from a kernel with this one's [`pack_key`](Self::pack_key).
    unsafe fn load(
        &self,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Box<LoadedKernel>, KernelRequirements)>;
}

/// A driver's handles, as other libraries know them. A backend that has them also runs
/// [`Command::Native`] and [`Command::Follow`].
pub trait Interop: Send + Sync {
    /// The context, where the driver has such a thing; otherwise 0.
    fn context(&self) -> usize;

    /// The handle of one of this backend's streams.
    fn raw_stream(&self, stream: &dyn Stream) -> RawStream;

    /// Whether a command can wait for all of the GPU's streams without blocking the host.
    fn follows_all_without_blocking(&self) -> bool;

    /// The kind of memory that `address` points into.
    fn locate(&self, address: usize) -> Result<PointerKind>;

    /// Wraps another library's memory at `address`. Dropping the result drops `owner`, and frees
    /// nothing itself.
    ///
    /// # Safety
    /// The memory is of this kind and accessible to this device, and lives as long as `owner`.
    unsafe fn adopt_memory(
        &self,
        address: usize,
        kind: MemoryKind,
        owner: Box<dyn Send + Sync>,
    ) -> Result<Box<dyn Memory>>;

    /// Makes later work on another library's stream, `foreign`, wait for a command of this backend.
    ///
    /// # Safety
    /// `foreign` is a live stream of this driver.
    unsafe fn make_wait(&self, foreign: RawStream, wait: Wait<'_>) -> Result<()>;
}
