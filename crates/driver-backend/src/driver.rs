//! The calls that a vendor's driver provides.

#![allow(clippy::missing_safety_doc, reason = "the trait states the one rule for all its methods")]

use std::ffi::{CStr, c_void};
use std::ptr;

use core_types::internal::{Dispatch, Gemm};
use core_types::{DType, MemoryKind, PointerKind, RawStream};

use crate::{Rtc, Target};

/// The outcome of a call into a driver.
pub type Status<T = ()> = Result<T, Failure>;

/// A call that failed. CUDA and HIP use the same numbers for all the error codes that this crate
/// distinguishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The function's name.
    pub call: &'static str,
    /// What it returned.
    pub code: u32,
}

impl Failure {
    /// An argument is not valid.
    pub const INVALID_VALUE: u32 = 1;
    /// The device's memory has run out.
    pub const OUT_OF_MEMORY: u32 = 2;
    pub(crate) const NO_SUCH_NAME: u32 = 500;
    /// The work that was queried is still running.
    pub const NOT_READY: u32 = 600;
    pub(crate) const PEER_ALREADY_ENABLED: u32 = 704;
    /// A failure that has no code of its own.
    pub const UNKNOWN: u32 = 999;

    /// Whether the driver refused a module because its code is invalid, or is for another GPU.
    pub(crate) fn rejects_image(self) -> bool {
        matches!(self.code, 200 | 209 | 218 | 222)
    }

    /// Whether every later call in the context fails too: these are CUDA's sticky errors, which
    /// follow a hardware memory error or a kernel's fault.
    pub(crate) fn loses_device(self) -> bool {
        matches!(self.code, 214 | 220 | 226 | 700 | 702 | 709 | 710 | 714..=719 | 721)
    }
}

/// Turns the code that `call` returned into a status.
pub fn check(call: &'static str, code: u32) -> Status {
    if code == 0 { Ok(()) } else { Err(Failure { call, code }) }
}

/// Makes a call that has an out-parameter, and returns the value that it wrote.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Status<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// An event, a module, a function, a graph or a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(usize);

impl Handle {
    /// Wraps a driver's pointer.
    pub fn new<T>(pointer: *mut T) -> Self {
        Self(pointer.expose_provenance())
    }

    /// The driver's pointer.
    pub fn get<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A driver object that must be released.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Resource {
    /// Device or managed memory.
    Memory(usize),
    PinnedMemory(usize),
    Stream(RawStream),
    Event(Handle),
    Module(Handle),
    Graph(Handle),
    /// The executable form of a graph.
    GraphExec(Handle),
}

/// A property of a device. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "`DeviceLimits` describes most of them")]
pub enum Attribute {
    GroupThreads,
    GroupSize(u32),
    GroupCount(u32),
    /// 0 if there is no such limit.
    GroupRegisters,
    SharedMemoryBytes,
    SubgroupThreads,
    /// The largest pitch of a [`Plane`].
    Pitch,
    IsIntegrated,
    /// Whether the host may touch managed memory while a kernel runs. Host guards rely on that.
    HasConcurrentManagedMemory,
}

/// A property of a compiled function, under the number that both vendors give it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "`KernelRequirements` describes them")]
pub enum FunctionAttribute {
    GroupThreads = 0,
    SharedMemoryBytes = 1,
    Registers = 4,
}

/// The source or the destination of a 2D copy.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    /// The first byte.
    pub address: u64,
    /// The bytes from one row to the next.
    pub pitch: usize,
}

/// One device of a driver, with a method for each call. A method that puts work on a stream only
/// enqueues it, and does not wait.
///
/// # Safety
/// Each method does what the vendor's function of that purpose does. The caller of an `unsafe` one
/// is between [`enter`](Self::enter) and [`leave`](Self::leave), and passes live handles and ranges.
#[allow(missing_docs, reason = "the vendors document each call")]
pub unsafe trait Driver: Sized + Send + Sync + 'static {
    /// Such as `cuda`.
    const BACKEND: &'static str;
    /// Such as `CUDA`.
    const LABEL: &'static str;

    /// Loads and starts the driver. Returns how many devices it has, or advice if there is none.
    /// No other function but [`compiler`](Self::compiler) is called unless this has succeeded.
    fn device_count() -> Result<usize, String>;
    fn explain(code: u32) -> String;
    fn name(ordinal: usize) -> Status<String>;
    fn memory_bytes(ordinal: usize) -> Status<usize>;
    fn attribute(ordinal: usize, attribute: Attribute) -> Status<u32>;
    fn target(ordinal: usize) -> Status<Target>;
    /// The run-time compiler, or advice on how to get one.
    fn compiler() -> Result<&'static Rtc, String>;
    fn open(ordinal: usize) -> Status<Self>;

    /// What [`leave`](Self::leave) needs in order to restore the device that was current before
    /// [`enter`](Self::enter).
    type Previous;
    fn enter(&self) -> Status<Option<Self::Previous>>;
    unsafe fn leave(&self, previous: Self::Previous) -> Status;
    fn context(&self) -> usize;
    unsafe fn release(&self, resource: Resource) -> Status;
    fn can_access_peer(&self, peer: &Self) -> Status<bool>;
    unsafe fn enable_peer(&self, peer: &Self) -> Status;

    /// Returns the device address; or, for pinned memory, the host address.
    unsafe fn allocate(&self, bytes: usize, kind: MemoryKind) -> Status<usize>;
    unsafe fn device_address_of_pinned(&self, address: usize) -> Status<u64>;
    unsafe fn locate(&self, address: usize) -> Status<PointerKind>;

    /// The lowest and the highest stream priority.
    unsafe fn priorities(&self) -> Status<[i32; 2]>;
    /// Creates a non-blocking stream, which does not synchronise with the default stream.
    unsafe fn create_stream(&self, priority: i32) -> Status<RawStream>;
    unsafe fn has_stream(&self, stream: RawStream) -> Status<bool>;
    unsafe fn synchronize_stream(&self, stream: RawStream) -> Status;
    /// Waits for every stream of the GPU, those of other libraries too.
    unsafe fn synchronize_all(&self) -> Status;
    /// Whether the driver has [`record_all`](Self::record_all).
    fn can_record_all(&self) -> bool {
        false
    }
    /// Records an event that completes after the work that is now on every stream of the GPU.
    unsafe fn record_all(&self, _event: Handle) -> Status {
        unreachable!("the driver has said that it cannot")
    }
    unsafe fn wait_for_event(&self, stream: RawStream, event: Handle) -> Status;
    /// Allocates a `u32` that the host can write, and a stream can wait for.
    unsafe fn allocate_signal(&self) -> Status<(Resource, usize)>;
    unsafe fn wait_for_signal(&self, stream: RawStream, signal: usize, at_least: u32) -> Status;

    /// Creates a blocking event, on which a waiting thread sleeps. By default the thread would
    /// spin, on a core that a decoder needs.
    unsafe fn create_event(&self, is_timed: bool) -> Status<Handle>;
    unsafe fn record_event(&self, event: Handle, stream: RawStream) -> Status;
    unsafe fn query_event(&self, event: Handle) -> Status;
    unsafe fn synchronize_event(&self, event: Handle) -> Status;
    unsafe fn elapsed_milliseconds(&self, start: Handle, end: Handle) -> Status<f32>;

    unsafe fn copy(&self, stream: RawStream, from: u64, to: u64, bytes: usize) -> Status;
    /// `size` is the bytes of a row, and the number of rows.
    unsafe fn copy_plane(
        &self,
        stream: RawStream,
        from: Plane,
        to: Plane,
        size: [usize; 2],
    ) -> Status;
    unsafe fn fill_bytes(&self, stream: RawStream, to: u64, byte: u8, count: usize) -> Status;
    unsafe fn fill_words(&self, stream: RawStream, to: u64, word: u32, count: usize) -> Status;

    /// The size of the workspace of [`gemm`](Self::gemm), if the vendor's BLAS is installed and
    /// multiplies matrices of `dtype` on this GPU.
    unsafe fn gemm_workspace_bytes(&self, dtype: DType) -> Option<usize>;
    /// `addresses` are those of `a`, `b`, `c` and the workspace.
    unsafe fn gemm(&self, stream: RawStream, gemm: &Gemm, addresses: [u64; 4]) -> Status;

    /// Until `end_capture`, work on `stream` is captured into a graph and not run. Other calls stay
    /// allowed.
    unsafe fn begin_capture(&self, stream: RawStream) -> Status;
    unsafe fn end_capture(&self, stream: RawStream) -> Status<Handle>;
    unsafe fn instantiate(&self, graph: Handle) -> Status<Handle>;
    unsafe fn launch_graph(&self, ready: Handle, stream: RawStream) -> Status;

    /// Leaves the messages of the driver's JIT compiler, if it has one, in `log` as a C string.
    unsafe fn load_module(&self, image: *const c_void, log: &mut [u8]) -> Status<Handle>;
    unsafe fn function(&self, module: Handle, name: &CStr) -> Status<Handle>;
    unsafe fn function_attribute(&self, function: Handle, which: FunctionAttribute) -> Status<u32>;
    unsafe fn allow_dynamic_shared_memory(&self, function: Handle, bytes: u32) -> Status;
    /// `parameters` has a pointer to each argument, which the driver copies before it returns.
    unsafe fn launch(
        &self,
        stream: RawStream,
        function: Handle,
        dispatch: &Dispatch<'_>,
        parameters: *mut *mut c_void,
    ) -> Status;
}
