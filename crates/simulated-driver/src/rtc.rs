//! The functions of NVRTC and hipRTC.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::compiler;
use crate::machine::Vendor;

const INVALID_OPTION: i32 = 5;
const COMPILATION: i32 = 6;

#[derive(Default)]
struct Program {
    text: String,
    /// It ends in a zero.
    log: Vec<u8>,
    image: Vec<u8>,
}

macro_rules! compiler {
    (
        $vendor:expr, $target:literal, $version:ident, $create:ident, $compile:ident,
        $destroy:ident, $([$field:ident, $size:ident, $copy:ident]),*
    ) => {
        #[allow(unsafe_op_in_unsafe_fn, reason = "each trusts its caller's pointers")]
        const _: () = {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $version(major: *mut i32, minor: *mut i32) -> i32 {
                // No real compiler has this, so the cache on disk never gives our images to a real driver.
                (*major, *minor) = (0, 0);
                0
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $create(program: *mut *mut Program, text: *const c_char) -> i32 {
                let text = CStr::from_ptr(text).to_string_lossy().into_owned();
                *program = Box::into_raw(Box::new(Program { text, ..Program::default() }));
                0
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $compile(program: &mut Program, count: i32, options: *const *const c_char) -> i32 {
                let options = slice::from_raw_parts(options, count as usize);
                if !options.iter().any(|&option| CStr::from_ptr(option) == $target) {
                    program.log = format!("the one target is {:?}\0", $target).into();
                    return INVALID_OPTION;
                }
                match compiler::compile($vendor, &program.text) {
                    Ok(image) => program.image = image,
                    Err(log) => program.log = (log + "\0").into(),
                }
                if program.image.is_empty() { COMPILATION } else { 0 }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $destroy(program: *mut *mut Program) -> i32 {
                drop(Box::from_raw(*program));
                0
            }

            $(
                #[unsafe(no_mangle)]
                unsafe extern "C" fn $size(program: &Program, size: *mut usize) -> i32 {
                    *size = program.$field.len();
                    0
                }

                #[unsafe(no_mangle)]
                unsafe extern "C" fn $copy(program: &Program, to: *mut u8) -> i32 {
                    to.copy_from(program.$field.as_ptr(), program.$field.len());
                    0
                }
            )*
        };
    };
}

compiler!(
    Vendor::Cuda,
    c"--gpu-architecture=sm_75",
    nvrtcVersion,
    nvrtcCreateProgram,
    nvrtcCompileProgram,
    nvrtcDestroyProgram,
    [log, nvrtcGetProgramLogSize, nvrtcGetProgramLog],
    [image, nvrtcGetCUBINSize, nvrtcGetCUBIN]
);
compiler!(
    Vendor::Hip,
    c"--offload-arch=gfx908",
    hiprtcVersion,
    hiprtcCreateProgram,
    hiprtcCompileProgram,
    hiprtcDestroyProgram,
    [log, hiprtcGetProgramLogSize, hiprtcGetProgramLog],
    [image, hiprtcGetCodeSize, hiprtcGetCode]
);
