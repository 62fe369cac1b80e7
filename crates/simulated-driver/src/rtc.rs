//! The functions of NVRTC and hipRTC.

use std::ffi::{CStr, c_char};
use std::{env, slice};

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
    /// NVRTC gives no machine code for a virtual architecture, so only one of these two is filled.
    /// The simulated driver loads the same kind of image in place of PTX.
    ptx: Vec<u8>,
}

/// The one architecture that NVRTC knows. By default it is that of the simulated GPU.
fn known_architecture() -> i32 {
    let chosen = env::var("SIMULATED_NVRTC_ARCHITECTURE").ok();
    chosen.and_then(|number| number.parse().ok()).unwrap_or(75)
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetNumSupportedArchs(count: &mut i32) -> i32 {
    *count = 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvrtcGetSupportedArchs(architecture: &mut i32) -> i32 {
    *architecture = known_architecture();
    0
}

impl Program {
    fn compile(&mut self, vendor: Vendor, options: &[&[u8]]) -> i32 {
        let is_given = |option: &str| options.contains(&option.as_bytes());
        let known = known_architecture();
        let output = match vendor {
            Vendor::Hip if is_given("--offload-arch=gfx908") => &mut self.image,
            Vendor::Cuda if known == 75 && is_given("--gpu-architecture=sm_75") => &mut self.image,
            Vendor::Cuda if is_given(&format!("--gpu-architecture=compute_{known}")) => {
                &mut self.ptx
            }
            _ => {
                self.log = b"the target is unknown, or is not the simulated GPU\0".into();
                return INVALID_OPTION;
            }
        };
        match compiler::compile(vendor, &self.text) {
            Ok(image) => *output = image,
            Err(log) => self.log = (log + "\0").into(),
        }
        if output.is_empty() { COMPILATION } else { 0 }
    }
}

macro_rules! compiler {
    (
        $vendor:expr, $version:ident, $create:ident, $compile:ident,
        $destroy:ident, $([$field:ident, $size:ident, $copy:ident]),*
    ) => {
        #[allow(unsafe_op_in_unsafe_fn, reason = "each trusts its caller's pointers")]
        const _: () = {
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $version(major: *mut i32, minor: *mut i32) -> i32 {
                // No real compiler has version 0.0, so the cache on disk never gives our images to
                // a real driver.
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
                let options = options.iter().map(|&option| CStr::from_ptr(option).to_bytes());
                program.compile($vendor, &Vec::from_iter(options))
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
    nvrtcVersion,
    nvrtcCreateProgram,
    nvrtcCompileProgram,
    nvrtcDestroyProgram,
    [log, nvrtcGetProgramLogSize, nvrtcGetProgramLog],
    [image, nvrtcGetCUBINSize, nvrtcGetCUBIN],
    [ptx, nvrtcGetPTXSize, nvrtcGetPTX]
);
compiler!(
    Vendor::Hip,
    hiprtcVersion,
    hiprtcCreateProgram,
    hiprtcCompileProgram,
    hiprtcDestroyProgram,
    [log, hiprtcGetProgramLogSize, hiprtcGetProgramLog],
    [image, hiprtcGetCodeSize, hiprtcGetCode]
);
