//! Compiling CUDA C and HIP C to a shared library for the host.

use std::ffi::c_void;
use std::process::Command;
use std::{fs, slice};

use crate::kernel;
use crate::machine::Vendor;

const MAGIC: &[u8; 8] = b"SIMULATE";
const FLAGS: &[&str] = &[
    "-std=c++20",
    "-O1",
    // The vendors' compilers fuse a multiplication with an addition, which changes the rounding.
    "-march=native",
    "-fexpensive-optimizations",
    "-ffp-contract=fast",
    "-w",
    "-shared",
    "-fPIC",
    "-fno-exceptions",
    "-fno-strict-aliasing",
    // Otherwise a library with a GNU unique symbol could never be unloaded.
    "-fno-gnu-unique",
    "-fsanitize=kernel-address,bounds",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
    "-nostdlib",
    "-Wl,-Bsymbolic",
];

/// Compiles `text` to a module image, which is [`MAGIC`], the vendor, a length, and a shared
/// library. The error is the compiler's log.
pub(crate) fn compile(vendor: Vendor, text: &str) -> Result<Vec<u8>, String> {
    let entries: String =
        entry_points(text).map(|name| format!("SIMULATED_ENTRY({name})\n")).collect();
    let program = format!(
        "{}#line 1 \"kernel\"\n{}\n{entries}",
        include_str!("shim.h"),
        bind_dynamic_shared(text)
    );
    let build = || {
        let folder = tempfile::tempdir()?;
        let [source, library] = ["kernel.cpp", "kernel.so"].map(|name| folder.path().join(name));
        fs::write(&source, program)?;
        let output = Command::new("g++")
            .args(FLAGS)
            .args((vendor == Vendor::Hip).then_some("-D__HIP__"))
            .arg(format!("-DSIMULATED_WARP_THREADS={}", kernel::warp_threads(vendor)))
            .arg(source)
            .arg("-o")
            .arg(&library)
            // libgcc converts `_Float16` on a processor that has no instruction for that.
            .args(["-lm", "-lgcc"])
            .output()?;
        Ok(fs::read(library).map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned()))
    };
    let library =
        build().map_err(|error: std::io::Error| format!("g++ did not run: {error}"))??;
    Ok([MAGIC, &[vendor as u8][..], &library.len().to_ne_bytes(), &library].concat())
}

/// The library in an image, unless it is another vendor's or a real compiler's.
///
/// # Safety
/// `image` is a whole binary, or text that ends in a zero.
pub(crate) unsafe fn library_of<'a>(vendor: Vendor, image: *const c_void) -> Option<&'a [u8]> {
    let image = image.cast::<u8>();
    // SAFETY: each byte is read only if those before it are the header's.
    unsafe {
        let mut header = MAGIC.iter().copied().chain([vendor as u8]).enumerate();
        header.all(|(at, byte)| *image.add(at) == byte).then(|| {
            let len = image.add(MAGIC.len() + 1).cast::<usize>();
            slice::from_raw_parts(len.add(1).cast(), len.read_unaligned())
        })
    }
}

/// The name before the parameters of each `__global__` function.
fn entry_points(text: &str) -> impl Iterator<Item = &str> {
    text.split("__global__").skip(1).filter_map(|rest| {
        let names = rest.split('(').filter_map(|before| before.split_whitespace().last());
        names.into_iter().find(|&name| name != "__launch_bounds__")
    })
}

/// Gives every `extern __shared__` array the same address, as they have on a GPU.
fn bind_dynamic_shared(text: &str) -> String {
    let mut parts = text.split("extern __shared__");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, rest| {
        all + "extern" + &rest.replacen("[]", "[] asm(\"simulated_dynamic_shared\")", 1)
    })
}
