//! The runtime as `hip-runtime-sys` links it. Compiling this module checks the declarations of
//! `api.rs` against the headers.

use std::ffi::{c_char, c_void};
use std::mem;

use hip_runtime_sys::{
    self as sys, hipDeviceAttribute_t as DeviceAttribute, hipDeviceProp_t as Properties,
    hipError_t as Code, hipEvent_t as Event, hipFunction_attribute as FunctionAttribute,
    hipFunction_t as Function, hipGraph_t as Graph, hipGraphExec_t as GraphExec,
    hipGraphNode_t as Node, hipMemcpyKind as CopyKind, hipModule_t as Module,
    hipPointer_attribute as PointerAttribute, hipStream_t as Stream,
    hipStreamCaptureMode as CaptureMode,
};

use crate::api::{self, Api};

macro_rules! link_functions {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute)]
        pub(crate) fn find() -> Result<Api, String> {
            // SAFETY: the two types come from one list, where each name is a pointer in both
            // modules, or a `u32` in one and an enum of that size in the other.
            unsafe {
                Ok(Api {
                    $($name: mem::transmute::<unsafe extern "C" fn($($parameter),*) -> $result, _>(
                        sys::$name,
                    ),)*
                })
            }
        }
    };
}
api::with_functions!(link_functions);

macro_rules! check_constants {
    ($([$($owner:ident)?] $name:ident = $value:literal;)*) => {
        #[allow(clippy::unnecessary_cast)]
        const _: () = { $(assert!(sys::$($owner::)?$name as u32 == api::$name);)* };
    };
}
api::with_constants!(check_constants);

#[test]
fn the_linked_runtime_answers() {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { (find().unwrap().hipRuntimeGetVersion)(&mut version) };
    let listed = crate::list_devices().map_err(|error| error.to_string());
    assert!(version > 0 || listed.is_err_and(|reason| reason.contains("the runtime has no GPU")));
}
