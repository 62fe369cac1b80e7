//! The calls of CUDA's driver API. All are in CUDA 12.0, since cudarc panics if the driver lacks a
//! function that is called.

use std::ffi::{CStr, c_void};
use std::sync::{LazyLock, OnceLock};
use std::{mem, ptr};

use core_types::internal::{Dispatch, Gemm};
use core_types::{DType, MemoryKind, PointerKind, RawStream};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUfunction_attribute::*};
use driver_backend::{
    Attribute, Driver, Failure, FunctionAttribute, Handle, Plane, Resource, Rtc, Status, Target,
    check, output,
};

use crate::cublas::Cublas;
use crate::nvrtc;

pub(crate) const OLDEST_VERSION: i32 = 12;

macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the driver is loaded, and the safety contract of `Driver` covers the arguments.
        check(stringify!($function), unsafe { sys::$function($($argument),*) } as u32)
    };
}

/// The major version of CUDA that the driver supports, if there is one.
pub(crate) fn driver_version() -> Option<i32> {
    // SAFETY: a library with the driver's name is trusted to be it.
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| unsafe { sys::is_culib_present() });
    let version = IS_PRESENT.then(|| output(|version| call!(cuDriverGetVersion(version))))?;
    version.ok().map(|version| version / 1000)
}

fn device(ordinal: usize) -> Status<sys::CUdevice> {
    output(|device| call!(cuDeviceGet(device, ordinal as i32)))
}

fn device_attribute(ordinal: usize, which: sys::CUdevice_attribute) -> Status<i32> {
    let device = device(ordinal)?;
    output(|value| call!(cuDeviceGetAttribute(value, which, device)))
}

fn capability(ordinal: usize) -> Status<[i32; 2]> {
    let major = device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok([major, device_attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?])
}

/// One of the driver's functions that cudarc does not give in the form that is needed.
///
/// # Safety
/// The driver is loaded, and `F` is the function's type.
unsafe fn function<F: Copy>(name: &'static str) -> Status<F> {
    let missing = Failure { call: name, code: sys::CUresult::CUDA_ERROR_NOT_SUPPORTED as u32 };
    // SAFETY: the caller vouches for it, and cudarc never unloads the library.
    unsafe { sys::culib().get(name.as_bytes()) }.map(|symbol| *symbol).map_err(|_| missing)
}

/// Drivers before CUDA 12.5 lack this.
const RECORD_CONTEXT_NAME: &str = "cuCtxRecordEvent";
static RECORD_CONTEXT: LazyLock<Status<unsafe extern "C" fn(sys::CUcontext, sys::CUevent) -> u32>> =
    // SAFETY: this is its type, and only an open device asks for it.
    LazyLock::new(|| unsafe { function(RECORD_CONTEXT_NAME) });

/// A reference to a device's primary context.
pub(crate) struct Cuda {
    device: sys::CUdevice,
    context: Handle,
    /// The major number of the compute capability.
    generation: i32,
    /// It holds `None` if the library is absent, or does not serve this GPU.
    cublas: OnceLock<Option<Cublas>>,
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if let Some(cublas) = self.cublas.take().flatten() {
            match self.enter() {
                Ok(previous) => {
                    drop(cublas);
                    // SAFETY: this pairs with the `enter` above.
                    let _ = previous.map(|()| unsafe { self.leave(()) });
                }
                Err(_) => mem::forget(cublas),
            }
        }
        let _ = call!(cuDevicePrimaryCtxRelease_v2(self.device));
    }
}

// SAFETY: each method is the driver's function of that purpose.
unsafe impl Driver for Cuda {
    const BACKEND: &'static str = "cuda";
    const LABEL: &'static str = "CUDA";

    fn device_count() -> Result<usize, String> {
        let version =
            driver_version().ok_or("libcuda.so.1 was not found; install NVIDIA's driver")?;
        if version < OLDEST_VERSION {
            return Err(format!(
                "the driver is for CUDA {version}; install one for {OLDEST_VERSION} or later"
            ));
        }
        match call!(cuInit(0)).and_then(|()| output(|count| call!(cuDeviceGetCount(count)))) {
            Ok(0) => Err("the driver has no GPU; check CUDA_VISIBLE_DEVICES".into()),
            Ok(count) => Ok(count as usize),
            Err(Failure { call, code }) => Err(format!(
                "{call} failed: {}; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                Cuda::explain(code)
            )),
        }
    }

    fn explain(code: u32) -> String {
        type Explain = unsafe extern "C" fn(u32, *mut *const std::ffi::c_char) -> u32;
        let mut text = ptr::null();
        // SAFETY: this is the function's type, except that the code is an integer, since cudarc's
        // enum may lack it. The text is static.
        unsafe {
            let _ = function::<Explain>("cuGetErrorString").map(|explain| explain(code, &mut text));
            if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy().into()
        }
    }

    fn name(ordinal: usize) -> Status<String> {
        let (device, mut name) = (device(ordinal)?, [0_u8; 256]);
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
    }

    fn memory_bytes(ordinal: usize) -> Status<usize> {
        let device = device(ordinal)?;
        output(|bytes| call!(cuDeviceTotalMem_v2(bytes, device)))
    }

    fn attribute(ordinal: usize, attribute: Attribute) -> Status<u32> {
        let which = match attribute {
            Attribute::GroupThreads => CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            Attribute::GroupSize(0) => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
            Attribute::GroupSize(1) => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
            Attribute::GroupSize(_) => CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
            Attribute::GroupCount(0) => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
            Attribute::GroupCount(1) => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
            Attribute::GroupCount(_) => CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
            Attribute::GroupRegisters => CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK,
            Attribute::SharedMemoryBytes => CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            Attribute::SubgroupThreads => CU_DEVICE_ATTRIBUTE_WARP_SIZE,
            Attribute::Pitch => CU_DEVICE_ATTRIBUTE_MAX_PITCH,
            Attribute::IsIntegrated => CU_DEVICE_ATTRIBUTE_INTEGRATED,
            Attribute::HasConcurrentManagedMemory => CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
        };
        device_attribute(ordinal, which).map(i32::cast_unsigned)
    }

    fn target(ordinal: usize) -> Status<Target> {
        Ok(nvrtc::target(driver_version().unwrap_or(OLDEST_VERSION), capability(ordinal)?))
    }

    fn compiler() -> Result<&'static Rtc, String> {
        nvrtc::compiler()
    }

    fn open(ordinal: usize) -> Status<Self> {
        let (device, [generation, _]) = (device(ordinal)?, capability(ordinal)?);
        let context = output(|context| call!(cuDevicePrimaryCtxRetain(context, device)))?;
        Ok(Self { device, context: Handle::new(context), generation, cublas: OnceLock::new() })
    }

    /// Nothing needs saving, because the driver keeps a stack of contexts for each thread.
    type Previous = ();

    fn enter(&self) -> Status<Option<()>> {
        if output(|current| call!(cuCtxGetCurrent(current)))? == self.context.get() {
            return Ok(None);
        }
        call!(cuCtxPushCurrent_v2(self.context.get())).map(Some)
    }

    unsafe fn leave(&self, (): ()) -> Status {
        output(|popped| call!(cuCtxPopCurrent_v2(popped))).map(drop)
    }

    fn context(&self) -> usize {
        self.context.get::<c_void>().expose_provenance()
    }

    unsafe fn release(&self, resource: Resource) -> Status {
        match resource {
            Resource::Memory(address) => call!(cuMemFree_v2(address as u64)),
            Resource::PinnedMemory(address) => call!(cuMemFreeHost(address as *mut c_void)),
            Resource::Stream(stream) => call!(cuStreamDestroy_v2(stream.as_ptr())),
            Resource::Event(event) => call!(cuEventDestroy_v2(event.get())),
            Resource::Module(module) => call!(cuModuleUnload(module.get())),
            Resource::Graph(graph) => call!(cuGraphDestroy(graph.get())),
            Resource::GraphExec(ready) => call!(cuGraphExecDestroy(ready.get())),
        }
    }

    fn can_access_peer(&self, peer: &Self) -> Status<bool> {
        output(|can| call!(cuDeviceCanAccessPeer(can, self.device, peer.device)))
            .map(|can| can != 0)
    }

    unsafe fn enable_peer(&self, peer: &Self) -> Status {
        call!(cuCtxEnablePeerAccess(peer.context.get(), 0))
    }

    unsafe fn allocate(&self, bytes: usize, kind: MemoryKind) -> Status<usize> {
        let pinned = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        let managed = sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        Ok(match kind {
            MemoryKind::Pinned => output(|to| call!(cuMemHostAlloc(to, bytes, pinned)))? as usize,
            MemoryKind::Managed => {
                output(|to| call!(cuMemAllocManaged(to, bytes, managed)))? as usize
            }
            _ => output(|to| call!(cuMemAlloc_v2(to, bytes)))? as usize,
        })
    }

    unsafe fn device_address_of_pinned(&self, address: usize) -> Status<u64> {
        output(|to| call!(cuMemHostGetDevicePointer_v2(to, address as *mut c_void, 0)))
    }

    unsafe fn locate(&self, address: usize) -> Status<PointerKind> {
        use sys::{CUmemorytype::*, CUpointer_attribute::*};
        let mut which = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ];
        let mut values = [0_u32; 3];
        let mut places = values.each_mut().map(|value| ptr::from_mut(value).cast());
        // Unlike the call for one attribute, this succeeds for a pointer that it does not know.
        call!(cuPointerGetAttributes(3, which.as_mut_ptr(), places.as_mut_ptr(), address as u64))?;
        Ok(match values {
            [_, is_managed, _] if is_managed != 0 => PointerKind::Managed,
            [kind, _, ordinal] if kind == CU_MEMORYTYPE_DEVICE as u32 => {
                PointerKind::Device(ordinal as usize)
            }
            [kind, ..] if kind == CU_MEMORYTYPE_HOST as u32 => PointerKind::Pinned,
            _ => PointerKind::Host,
        })
    }

    unsafe fn priorities(&self) -> Status<[i32; 2]> {
        let [mut lowest, mut highest] = [0; 2];
        call!(cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)).map(|()| [lowest, highest])
    }

    unsafe fn create_stream(&self, priority: i32) -> Status<RawStream> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        output(|to| call!(cuStreamCreateWithPriority(to, flags, priority))).map(RawStream::from_ptr)
    }

    unsafe fn has_stream(&self, stream: RawStream) -> Status<bool> {
        Ok(output(|context| call!(cuStreamGetCtx(stream.as_ptr(), context)))? == self.context.get())
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Status {
        call!(cuStreamSynchronize(stream.as_ptr()))
    }

    unsafe fn synchronize_all(&self) -> Status {
        call!(cuCtxSynchronize())
    }

    fn can_record_all(&self) -> bool {
        RECORD_CONTEXT.is_ok()
    }

    unsafe fn record_all(&self, event: Handle) -> Status {
        // SAFETY: the context and the event are live.
        check(RECORD_CONTEXT_NAME, unsafe { (*RECORD_CONTEXT)?(self.context.get(), event.get()) })
    }

    unsafe fn wait_for_event(&self, stream: RawStream, event: Handle) -> Status {
        call!(cuStreamWaitEvent(stream.as_ptr(), event.get(), 0))
    }

    unsafe fn allocate_signal(&self) -> Status<(Resource, usize)> {
        // SAFETY: the device is current.
        let address = unsafe { self.allocate(size_of::<u32>(), MemoryKind::Pinned)? };
        Ok((Resource::PinnedMemory(address), address))
    }

    unsafe fn wait_for_signal(&self, stream: RawStream, signal: usize, at_least: u32) -> Status {
        // SAFETY: a signal is pinned memory.
        let address = unsafe { self.device_address_of_pinned(signal)? };
        let flags = sys::CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ as u32;
        call!(cuStreamWaitValue32_v2(stream.as_ptr(), address, at_least, flags))
    }

    unsafe fn create_event(&self, is_timed: bool) -> Status<Handle> {
        use sys::CUevent_flags::*;
        let flags = if is_timed { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING };
        output(|event| call!(cuEventCreate(event, flags as u32 | CU_EVENT_BLOCKING_SYNC as u32)))
            .map(Handle::new)
    }

    unsafe fn record_event(&self, event: Handle, stream: RawStream) -> Status {
        call!(cuEventRecord(event.get(), stream.as_ptr()))
    }

    unsafe fn query_event(&self, event: Handle) -> Status {
        call!(cuEventQuery(event.get()))
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Status {
        call!(cuEventSynchronize(event.get()))
    }

    unsafe fn elapsed_milliseconds(&self, start: Handle, end: Handle) -> Status<f32> {
        // For CUDA 13 cudarc has only `cuEventElapsedTime_v2`, which drivers before 12.8 lack.
        const NAME: &str = "cuEventElapsedTime";
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> u32;
        // SAFETY: this is its type, and the events are live.
        output(|to| unsafe { check(NAME, function::<Elapsed>(NAME)?(to, start.get(), end.get())) })
    }

    unsafe fn copy(&self, stream: RawStream, from: u64, to: u64, bytes: usize) -> Status {
        call!(cuMemcpyAsync(to, from, bytes, stream.as_ptr()))
    }

    unsafe fn copy_plane(
        &self,
        stream: RawStream,
        from: Plane,
        to: Plane,
        [bytes, rows]: [usize; 2],
    ) -> Status {
        // `cuMemcpy2DAsync` may refuse a pitch that `cuMemAllocPitch` did not choose, so this is a
        // 3D copy of one slice.
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            srcHost: ptr::null(),
            srcDevice: from.address,
            srcArray: ptr::null_mut(),
            reserved0: ptr::null_mut(),
            srcPitch: from.pitch,
            srcHeight: rows,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
            dstHost: ptr::null_mut(),
            dstDevice: to.address,
            dstArray: ptr::null_mut(),
            reserved1: ptr::null_mut(),
            dstPitch: to.pitch,
            dstHeight: rows,
            WidthInBytes: bytes,
            Height: rows,
            Depth: 1,
        };
        call!(cuMemcpy3DAsync_v2(&copy, stream.as_ptr()))
    }

    unsafe fn fill_bytes(&self, stream: RawStream, to: u64, byte: u8, count: usize) -> Status {
        call!(cuMemsetD8Async(to, byte, count, stream.as_ptr()))
    }

    unsafe fn fill_words(&self, stream: RawStream, to: u64, word: u32, count: usize) -> Status {
        call!(cuMemsetD32Async(to, word, count, stream.as_ptr()))
    }

    unsafe fn gemm_workspace_bytes(&self, dtype: DType) -> Option<usize> {
        let cublas = self.cublas.get_or_init(|| {
            // SAFETY: the device is current.
            let made = unsafe { Cublas::new(self.generation) };
            made.inspect_err(|reason| tracing::debug!(reason, "cuBLAS is not used")).ok()
        });
        cublas.as_ref()?.workspace_bytes(dtype)
    }

    unsafe fn gemm(&self, stream: RawStream, gemm: &Gemm, addresses: [u64; 4]) -> Status {
        let cublas =
            self.cublas.get().and_then(Option::as_ref).expect("it gave a workspace's size");
        // SAFETY: the caller's promise.
        unsafe { cublas.gemm(stream, gemm, addresses) }
    }

    unsafe fn begin_capture(&self, stream: RawStream) -> Status {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        call!(cuStreamBeginCapture_v2(stream.as_ptr(), mode))
    }

    unsafe fn end_capture(&self, stream: RawStream) -> Status<Handle> {
        output(|graph| call!(cuStreamEndCapture(stream.as_ptr(), graph))).map(Handle::new)
    }

    unsafe fn instantiate(&self, graph: Handle) -> Status<Handle> {
        output(|ready| call!(cuGraphInstantiateWithFlags(ready, graph.get(), 0))).map(Handle::new)
    }

    unsafe fn launch_graph(&self, ready: Handle, stream: RawStream) -> Status {
        call!(cuGraphLaunch(ready.get(), stream.as_ptr()))
    }

    unsafe fn load_module(&self, image: *const c_void, log: &mut [u8]) -> Status<Handle> {
        use sys::CUjit_option::*;
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        output(|module| call!(cuModuleLoadDataEx(module, image, 2, options, values)))
            .map(Handle::new)
    }

    unsafe fn function(&self, module: Handle, name: &CStr) -> Status<Handle> {
        output(|to| call!(cuModuleGetFunction(to, module.get(), name.as_ptr()))).map(Handle::new)
    }

    unsafe fn function_attribute(&self, function: Handle, which: FunctionAttribute) -> Status<u32> {
        let which = match which {
            FunctionAttribute::GroupThreads => CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
            FunctionAttribute::SharedMemoryBytes => CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
            FunctionAttribute::Registers => CU_FUNC_ATTRIBUTE_NUM_REGS,
        };
        output(|to| call!(cuFuncGetAttribute(to, which, function.get()))).map(i32::cast_unsigned)
    }

    unsafe fn allow_dynamic_shared_memory(&self, function: Handle, bytes: u32) -> Status {
        let which = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(cuFuncSetAttribute(function.get(), which, bytes as i32))
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        function: Handle,
        dispatch: &Dispatch<'_>,
        parameters: *mut *mut c_void,
    ) -> Status {
        let ([grid_x, grid_y, grid_z], [x, y, z]) = (dispatch.groups, dispatch.group_size);
        let (f, shared, stream) = (function.get(), dispatch.shared_memory_bytes, stream.as_ptr());
        let extra = ptr::null_mut();
        call!(cuLaunchKernel(f, grid_x, grid_y, grid_z, x, y, z, shared, stream, parameters, extra))
    }
}
