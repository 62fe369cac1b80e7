//! The calls of the HIP runtime.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use core_types::internal::{Dispatch, Gemm};
use core_types::{DType, MemoryKind, PointerKind, RawStream};
use driver_backend::{
    Attribute, Driver, Failure, FunctionAttribute, Handle, Plane, Resource, Rtc, Status, Target,
    check, output,
};

use crate::api::*;
use crate::hiprtc;
use crate::rocblas::Rocblas;

const NO_DEVICE: [u32; 2] = [100, 101];
/// The device's name comes first among its properties, and may itself contain `gfx`, so the search
/// for the architecture skips it.
const NAME_BYTES: usize = 256;
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

pub(crate) fn loaded() -> &'static Api {
    api().as_ref().expect("the devices were counted first")
}

macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the safety contract of `Driver` covers the arguments.
        unsafe {
            check(stringify!($function), (loaded().$function)($($argument),*)).inspect_err(|_| {
                // HIP keeps the last error for each thread. It is cleared here, since PyTorch would
                // report it as its own.
                (loaded().hipGetLastError)();
            })
        }
    };
}

/// The `gfx…` of `gcnArchName`, whose place among the properties differs between versions.
fn architecture(properties: &[u8]) -> Option<String> {
    let rest = &properties[NAME_BYTES..];
    let is_start = |at: &[u8]| at.starts_with(b"gfx") && at[3].is_ascii_digit();
    let name = rest[rest.windows(4).position(is_start)?..].iter().map(|&byte| char::from(byte));
    Some(name.take_while(char::is_ascii_alphanumeric).collect())
}

fn architecture_of(ordinal: i32) -> Status<String> {
    /// Several times the size of any version's structure.
    #[repr(align(16))]
    struct Properties([u8; 8192]);
    let mut properties = Properties([0; 8192]);
    call!(hipGetDeviceProperties((&raw mut properties).cast(), ordinal))?;
    let unnamed = Failure { call: "hipGetDeviceProperties", code: Failure::INVALID_VALUE };
    architecture(&properties.0).ok_or(unnamed)
}

pub(crate) struct Hip {
    ordinal: i32,
    /// It holds `None` if the library is absent, or does not serve this GPU.
    rocblas: OnceLock<Option<Rocblas>>,
}

impl Drop for Hip {
    fn drop(&mut self) {
        let Some(rocblas) = self.rocblas.take().flatten() else { return };
        let Ok(previous) = self.enter() else { return mem::forget(rocblas) };
        drop(rocblas);
        // SAFETY: this pairs with the `enter` above.
        let _ = previous.map(|previous| unsafe { self.leave(previous) });
    }
}

// SAFETY: each method is the runtime's function of that purpose.
unsafe impl Driver for Hip {
    const BACKEND: &'static str = "hip";
    const LABEL: &'static str = "HIP";

    fn device_count() -> Result<usize, String> {
        api().as_ref().map_err(String::clone)?;
        let reason =
            match call!(hipInit(0)).and_then(|()| output(|to| call!(hipGetDeviceCount(to)))) {
                Ok(count @ 1..) => return Ok(count as usize),
                Err(Failure { call, code }) if !NO_DEVICE.contains(&code) => {
                    format!("{call} failed: {}", Hip::explain(code))
                }
                _ => "the runtime has no GPU".into(),
            };
        Err(format!("{reason}; check rocminfo, access to /dev/kfd, and HIP_VISIBLE_DEVICES"))
    }

    fn explain(code: u32) -> String {
        // SAFETY: it gives static text for any code.
        unsafe { CStr::from_ptr((loaded().hipGetErrorString)(code)) }.to_string_lossy().into()
    }

    fn name(ordinal: usize) -> Status<String> {
        let mut name = [0_u8; NAME_BYTES + 1];
        call!(hipDeviceGetName(name.as_mut_ptr().cast(), NAME_BYTES as i32, ordinal as i32))?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
    }

    fn memory_bytes(ordinal: usize) -> Status<usize> {
        output(|bytes| call!(hipDeviceTotalMem(bytes, ordinal as i32)))
    }

    fn attribute(ordinal: usize, attribute: Attribute) -> Status<u32> {
        let get = |which| {
            output(|to| call!(hipDeviceGetAttribute(to, which, ordinal as i32)))
                .map(i32::cast_unsigned)
        };
        match attribute {
            Attribute::GroupThreads => get(hipDeviceAttributeMaxThreadsPerBlock),
            Attribute::GroupSize(axis) => get(hipDeviceAttributeMaxBlockDimX + axis),
            // The threads along an axis must also fit in 32 bits, whatever the size of a group.
            Attribute::GroupCount(axis) => Ok(get(hipDeviceAttributeMaxGridDimX + axis)?
                .min(u32::MAX / get(hipDeviceAttributeMaxBlockDimX + axis)?.max(1))),
            // The compiler bounds a function's threads by its registers instead.
            Attribute::GroupRegisters => Ok(0),
            Attribute::SharedMemoryBytes => get(hipDeviceAttributeMaxSharedMemoryPerBlock),
            Attribute::SubgroupThreads => get(hipDeviceAttributeWarpSize),
            Attribute::Pitch => get(hipDeviceAttributeMaxPitch),
            Attribute::IsIntegrated => get(hipDeviceAttributeIntegrated),
            Attribute::HasConcurrentManagedMemory => get(hipDeviceAttributeConcurrentManagedAccess),
        }
    }

    fn target(ordinal: usize) -> Status<Target> {
        Ok(hiprtc::target(&architecture_of(ordinal as i32)?))
    }

    fn compiler() -> Result<&'static Rtc, String> {
        hiprtc::compiler()
    }

    fn open(ordinal: usize) -> Status<Self> {
        Ok(Self { ordinal: ordinal as i32, rocblas: OnceLock::new() })
    }

    type Previous = i32;

    fn enter(&self) -> Status<Option<i32>> {
        match output(|current| call!(hipGetDevice(current)))? {
            current if current == self.ordinal => Ok(None),
            current => call!(hipSetDevice(self.ordinal)).map(|()| Some(current)),
        }
    }

    unsafe fn leave(&self, previous: i32) -> Status {
        call!(hipSetDevice(previous))
    }

    fn context(&self) -> usize {
        0
    }

    unsafe fn release(&self, resource: Resource) -> Status {
        match resource {
            Resource::Memory(address) => call!(hipFree(address as _)),
            Resource::PinnedMemory(address) => call!(hipHostFree(address as _)),
            Resource::Stream(stream) => call!(hipStreamDestroy(stream.as_ptr())),
            Resource::Event(event) => call!(hipEventDestroy(event.get())),
            Resource::Module(module) => call!(hipModuleUnload(module.get())),
            Resource::Graph(graph) => call!(hipGraphDestroy(graph.get())),
            Resource::GraphExec(ready) => call!(hipGraphExecDestroy(ready.get())),
        }
    }

    fn can_access_peer(&self, peer: &Self) -> Status<bool> {
        output(|can| call!(hipDeviceCanAccessPeer(can, self.ordinal, peer.ordinal)))
            .map(|can| can != 0)
    }

    unsafe fn enable_peer(&self, peer: &Self) -> Status {
        call!(hipDeviceEnablePeerAccess(peer.ordinal, 0))
    }

    unsafe fn allocate(&self, bytes: usize, kind: MemoryKind) -> Status<usize> {
        // Without the coherent flag, an environment variable decides whether waiting for an event
        // shows a write.
        let pinned = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent;
        let pointer = output(|to| match kind {
            MemoryKind::Pinned => call!(hipHostMalloc(to, bytes, pinned)),
            MemoryKind::Managed => call!(hipMallocManaged(to, bytes, hipMemAttachGlobal)),
            _ => call!(hipMalloc(to, bytes)),
        });
        pointer.map(<*mut c_void>::expose_provenance)
    }

    unsafe fn device_address_of_pinned(&self, address: usize) -> Status<u64> {
        output(|to| call!(hipHostGetDevicePointer(to, address as _, 0))).map(|to| to as u64)
    }

    unsafe fn locate(&self, address: usize) -> Status<PointerKind> {
        let get = |which| {
            output::<u32>(|to| call!(hipPointerGetAttribute(to.cast(), which, address as _)))
        };
        // This comes first: until ROCm 6.2, asking for the type of an unknown pointer crashes.
        match get(HIP_POINTER_ATTRIBUTE_IS_MANAGED) {
            Err(Failure { code: Failure::INVALID_VALUE, .. }) => return Ok(PointerKind::Host),
            is_managed if is_managed? != 0 => return Ok(PointerKind::Managed),
            _ => {}
        }
        // ROCm 6 renumbered the memory types: host memory was 0, and is now 1.
        let host = u32::from(output(|version| call!(hipRuntimeGetVersion(version)))? >= 60_000_000);
        if get(HIP_POINTER_ATTRIBUTE_MEMORY_TYPE)? == host {
            return Ok(PointerKind::Pinned);
        }
        Ok(PointerKind::Device(get(HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL)? as usize))
    }

    unsafe fn priorities(&self) -> Status<[i32; 2]> {
        let [mut lowest, mut highest] = [0; 2];
        call!(hipDeviceGetStreamPriorityRange(&mut lowest, &mut highest))
            .map(|()| [lowest, highest])
    }

    unsafe fn create_stream(&self, priority: i32) -> Status<RawStream> {
        output(|to| call!(hipStreamCreateWithPriority(to, hipStreamNonBlocking, priority)))
            .map(RawStream::from_ptr)
    }

    unsafe fn has_stream(&self, stream: RawStream) -> Status<bool> {
        // The default streams, up to `hipStreamPerThread`, are those of the current device.
        let is_default = stream.as_ptr::<c_void>().addr() <= 2;
        // SAFETY: the stream is live.
        Ok(is_default
            || unsafe { (loaded().hipGetStreamDeviceId)(stream.as_ptr()) } == self.ordinal)
    }

    unsafe fn synchronize_all(&self) -> Status {
        call!(hipDeviceSynchronize())
    }

    unsafe fn synchronize_stream(&self, stream: RawStream) -> Status {
        call!(hipStreamSynchronize(stream.as_ptr()))
    }

    unsafe fn wait_for_event(&self, stream: RawStream, event: Handle) -> Status {
        call!(hipStreamWaitEvent(stream.as_ptr(), event.get(), 0))
    }

    unsafe fn allocate_signal(&self) -> Status<(Resource, usize)> {
        // A signal is always 8 bytes. Its initial value is 1, so its upper half is zero and the
        // lower half can serve as the `u32`.
        let signal = output(|to| call!(hipExtMallocWithFlags(to, 8, hipMallocSignalMemory)))?;
        Ok((Resource::Memory(signal as usize), signal as usize))
    }

    unsafe fn wait_for_signal(&self, stream: RawStream, signal: usize, at_least: u32) -> Status {
        let (stream, flags) = (stream.as_ptr(), hipStreamWaitValueGte);
        call!(hipStreamWaitValue32(stream, signal as _, at_least, flags, u32::MAX))
    }

    unsafe fn create_event(&self, is_timed: bool) -> Status<Handle> {
        let flags = if is_timed { hipEventDefault } else { hipEventDisableTiming };
        output(|event| call!(hipEventCreateWithFlags(event, flags | hipEventBlockingSync)))
            .map(Handle::new)
    }

    unsafe fn record_event(&self, event: Handle, stream: RawStream) -> Status {
        call!(hipEventRecord(event.get(), stream.as_ptr()))
    }

    unsafe fn query_event(&self, event: Handle) -> Status {
        call!(hipEventQuery(event.get()))
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Status {
        // hipEventSynchronize locks the event meanwhile, which would block other threads' polls and
        // submissions. So this polls instead, and each sleep is a small fraction of the time waited
        // so far.
        let start = Instant::now();
        loop {
            match call!(hipEventQuery(event.get())) {
                Err(Failure { code: Failure::NOT_READY, .. }) => match start.elapsed() {
                    waited if waited < LONGEST_PAUSE => thread::yield_now(),
                    waited => thread::sleep(LONGEST_PAUSE.min(waited / 64)),
                },
                outcome => return outcome,
            }
        }
    }

    unsafe fn elapsed_milliseconds(&self, start: Handle, end: Handle) -> Status<f32> {
        output(|elapsed| call!(hipEventElapsedTime(elapsed, start.get(), end.get())))
    }

    unsafe fn copy(&self, stream: RawStream, from: u64, to: u64, bytes: usize) -> Status {
        call!(hipMemcpyAsync(to as _, from as _, bytes, hipMemcpyDefault, stream.as_ptr()))
    }

    unsafe fn copy_plane(
        &self,
        stream: RawStream,
        from: Plane,
        to: Plane,
        [bytes, rows]: [usize; 2],
    ) -> Status {
        let (target, source, stream) = (to.address as _, from.address as _, stream.as_ptr());
        // If left to infer the copy's direction, ROCm 5.6 to 6.0 count an offset into pinned memory
        // twice. The device can access all of our memory, so device-to-device is always right.
        let kind = hipMemcpyDeviceToDevice;
        call!(hipMemcpy2DAsync(target, to.pitch, source, from.pitch, bytes, rows, kind, stream))
    }

    unsafe fn fill_bytes(&self, stream: RawStream, to: u64, byte: u8, count: usize) -> Status {
        call!(hipMemsetD8Async(to as _, byte, count, stream.as_ptr()))
    }

    unsafe fn fill_words(&self, stream: RawStream, to: u64, word: u32, count: usize) -> Status {
        call!(hipMemsetD32Async(to as _, word.cast_signed(), count, stream.as_ptr()))
    }

    unsafe fn gemm_workspace_bytes(&self, dtype: DType) -> Option<usize> {
        let rocblas = self.rocblas.get_or_init(|| {
            let architecture = architecture_of(self.ordinal).ok()?;
            // SAFETY: the device is current.
            let made = unsafe { Rocblas::new(&architecture) };
            made.inspect_err(|reason| tracing::debug!(reason, "rocBLAS is not used")).ok()
        });
        rocblas.as_ref()?.workspace_bytes(dtype)
    }

    unsafe fn gemm(&self, stream: RawStream, gemm: &Gemm, addresses: [u64; 4]) -> Status {
        let rocblas =
            self.rocblas.get().and_then(Option::as_ref).expect("it gave a workspace's size");
        // SAFETY: the caller's promise.
        unsafe { rocblas.gemm(stream, gemm, addresses) }
    }

    unsafe fn begin_capture(&self, stream: RawStream) -> Status {
        call!(hipStreamBeginCapture(stream.as_ptr(), hipStreamCaptureModeRelaxed))
    }

    unsafe fn end_capture(&self, stream: RawStream) -> Status<Handle> {
        output(|graph| call!(hipStreamEndCapture(stream.as_ptr(), graph))).map(Handle::new)
    }

    unsafe fn instantiate(&self, graph: Handle) -> Status<Handle> {
        let (no_node, no_log) = (ptr::null_mut(), ptr::null_mut());
        output(|ready| call!(hipGraphInstantiate(ready, graph.get(), no_node, no_log, 0)))
            .map(Handle::new)
    }

    unsafe fn launch_graph(&self, ready: Handle, stream: RawStream) -> Status {
        call!(hipGraphLaunch(ready.get(), stream.as_ptr()))
    }

    unsafe fn load_module(&self, image: *const c_void, _: &mut [u8]) -> Status<Handle> {
        output(|module| call!(hipModuleLoadData(module, image))).map(Handle::new)
    }

    unsafe fn function(&self, module: Handle, name: &CStr) -> Status<Handle> {
        output(|to| call!(hipModuleGetFunction(to, module.get(), name.as_ptr()))).map(Handle::new)
    }

    unsafe fn function_attribute(&self, function: Handle, which: FunctionAttribute) -> Status<u32> {
        output(|to| call!(hipFuncGetAttribute(to, which as u32, function.get())))
            .map(i32::cast_unsigned)
    }

    unsafe fn allow_dynamic_shared_memory(&self, _: Handle, _: u32) -> Status {
        // In HIP every function may use all the shared memory, without opting in.
        Ok(())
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
        call!(hipModuleLaunchKernel(
            f, grid_x, grid_y, grid_z, x, y, z, shared, stream, parameters, extra
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_is_found_without_its_features_and_never_in_the_name() {
        let mut properties = [0; 1000];
        properties[..11].copy_from_slice(b"AMD gfx1234");
        assert_eq!(architecture(&properties), None);
        properties[396..418].copy_from_slice(b"gfx90a:sramecc+:xnack-");
        assert_eq!(architecture(&properties).unwrap(), "gfx90a");
    }
}
