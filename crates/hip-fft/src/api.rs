//! The functions and constants of the HIP runtime.
//!
//! These declarations suit every ROCm from 5.2, because they rely on no structure's layout, and
//! declare enums as integers. `linked.rs` checks each against the bindings of `hip-runtime-sys`.

#![allow(non_snake_case, non_upper_case_globals, reason = "the names are HIP's")]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

pub(crate) const STEM: &str = "amdhip64";

type Code = u32;
type Stream = *mut c_void;
type Event = *mut c_void;
type Module = *mut c_void;
type Function = *mut c_void;
type Graph = *mut c_void;
type GraphExec = *mut c_void;
type Node = *mut c_void;
type Properties = c_void;
type DeviceAttribute = u32;
type FunctionAttribute = u32;
type PointerAttribute = u32;
type CopyKind = u32;
type CaptureMode = u32;

/// Passes the list of functions to the macro `$user`, in whose module the types above are looked
/// up.
macro_rules! with_functions {
    ($user:ident) => {
        $user! {
            hipInit(u32) -> Code;
            hipRuntimeGetVersion(*mut i32) -> Code;
            hipGetLastError() -> Code;
            hipGetErrorString(Code) -> *const c_char;
            hipGetDeviceCount(*mut i32) -> Code;
            hipGetDevice(*mut i32) -> Code;
            hipSetDevice(i32) -> Code;
            hipDeviceGetName(*mut c_char, i32, i32) -> Code;
            hipDeviceTotalMem(*mut usize, i32) -> Code;
            hipDeviceGetAttribute(*mut i32, DeviceAttribute, i32) -> Code;
            hipGetDeviceProperties(*mut Properties, i32) -> Code;
            hipDeviceCanAccessPeer(*mut i32, i32, i32) -> Code;
            hipDeviceEnablePeerAccess(i32, u32) -> Code;
            hipMalloc(*mut *mut c_void, usize) -> Code;
            hipHostMalloc(*mut *mut c_void, usize, u32) -> Code;
            hipMallocManaged(*mut *mut c_void, usize, u32) -> Code;
            hipExtMallocWithFlags(*mut *mut c_void, usize, u32) -> Code;
            hipFree(*mut c_void) -> Code;
            hipHostFree(*mut c_void) -> Code;
            hipHostGetDevicePointer(*mut *mut c_void, *mut c_void, u32) -> Code;
            hipPointerGetAttribute(*mut c_void, PointerAttribute, *mut c_void) -> Code;
            hipDeviceGetStreamPriorityRange(*mut i32, *mut i32) -> Code;
            hipStreamCreateWithPriority(*mut Stream, u32, i32) -> Code;
            hipGetStreamDeviceId(Stream) -> i32;
            hipStreamDestroy(Stream) -> Code;
            hipDeviceSynchronize() -> Code;
            hipStreamSynchronize(Stream) -> Code;
            hipStreamWaitEvent(Stream, Event, u32) -> Code;
            hipStreamWaitValue32(Stream, *mut c_void, u32, u32, u32) -> Code;
            hipEventCreateWithFlags(*mut Event, u32) -> Code;
            hipEventDestroy(Event) -> Code;
            hipEventRecord(Event, Stream) -> Code;
            hipEventQuery(Event) -> Code;
            hipEventElapsedTime(*mut f32, Event, Event) -> Code;
            hipMemcpyAsync(*mut c_void, *const c_void, usize, CopyKind, Stream) -> Code;
            hipMemcpy2DAsync(
                *mut c_void, usize, *const c_void, usize, usize, usize, CopyKind, Stream
            ) -> Code;
            hipMemsetD8Async(*mut c_void, u8, usize, Stream) -> Code;
            hipMemsetD32Async(*mut c_void, i32, usize, Stream) -> Code;
            hipStreamBeginCapture(Stream, CaptureMode) -> Code;
            hipStreamEndCapture(Stream, *mut Graph) -> Code;
            hipGraphInstantiate(*mut GraphExec, Graph, *mut Node, *mut c_char, usize) -> Code;
            hipGraphLaunch(GraphExec, Stream) -> Code;
            hipGraphDestroy(Graph) -> Code;
            hipGraphExecDestroy(GraphExec) -> Code;
            hipModuleLoadData(*mut Module, *const c_void) -> Code;
            hipModuleUnload(Module) -> Code;
            hipModuleGetFunction(*mut Function, Module, *const c_char) -> Code;
            hipFuncGetAttribute(*mut i32, FunctionAttribute, Function) -> Code;
            hipModuleLaunchKernel(
                Function, u32, u32, u32, u32, u32, u32, u32, Stream,
                *mut *mut c_void, *mut *mut c_void
            ) -> Code;
        }
    };
}

/// Passes each constant to the macro `$user`, with the name of the enum that holds it, if any.
macro_rules! with_constants {
    ($user:ident) => {
        $user! {
            [] hipHostMallocPortable = 1;
            [] hipHostMallocMapped = 2;
            [] hipHostMallocCoherent = 0x4000_0000;
            [] hipMemAttachGlobal = 1;
            [] hipMallocSignalMemory = 2;
            [] hipStreamNonBlocking = 1;
            [] hipStreamWaitValueGte = 0;
            [] hipEventDefault = 0;
            [] hipEventBlockingSync = 1;
            [] hipEventDisableTiming = 2;
            [hipStreamCaptureMode] hipStreamCaptureModeRelaxed = 2;
            [hipMemcpyKind] hipMemcpyDeviceToDevice = 3;
            [hipMemcpyKind] hipMemcpyDefault = 4;
            [hipDeviceAttribute_t] hipDeviceAttributeConcurrentManagedAccess = 9;
            [hipDeviceAttribute_t] hipDeviceAttributeIntegrated = 16;
            [hipDeviceAttribute_t] hipDeviceAttributeMaxBlockDimX = 26;
            [hipDeviceAttribute_t] hipDeviceAttributeMaxGridDimX = 29;
            [hipDeviceAttribute_t] hipDeviceAttributeMaxThreadsPerBlock = 56;
            [hipDeviceAttribute_t] hipDeviceAttributeMaxPitch = 58;
            [hipDeviceAttribute_t] hipDeviceAttributeMaxSharedMemoryPerBlock = 74;
            [hipDeviceAttribute_t] hipDeviceAttributeWarpSize = 87;
            [hipPointer_attribute] HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2;
            [hipPointer_attribute] HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8;
            [hipPointer_attribute] HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9;
        }
    };
}

#[cfg(feature = "linked")]
pub(crate) use {with_constants, with_functions};

macro_rules! declare_constants {
    ($([$($owner:ident)?] $name:ident = $value:literal;)*) => {
        $(pub(crate) const $name: u32 = $value;)*
    };
}
with_constants!(declare_constants);

macro_rules! declare_functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        pub(crate) struct Api {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        #[cfg(not(feature = "linked"))]
        fn load(path: &std::path::Path) -> Result<Api, libloading::Error> {
            // SAFETY: a library with the runtime's name, or that the user says is it, is trusted
            // to be. It is never unloaded.
            unsafe {
                let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                Ok(Api { $($name: *library.get(stringify!($name).as_bytes())?,)* })
            }
        }
    };
}
with_functions!(declare_functions);

#[cfg(not(feature = "linked"))]
fn find() -> Result<Api, String> {
    crate::libraries::load_first("FRAMESTRIDE_HIP_RUNTIME", &[STEM], load)
}

#[cfg(feature = "linked")]
use crate::linked::find;

/// The runtime, loaded on the first call; or advice on how to get it.
pub(crate) fn api() -> &'static Result<Api, String> {
    static LOADED: OnceLock<Result<Api, String>> = OnceLock::new();
    LOADED.get_or_init(find)
}
