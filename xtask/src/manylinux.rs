//! Compiling for the oldest C library that the wheel supports, on a machine with a newer one.
//!
//! Zig's C compiler is Clang, with the headers and symbol versions of every release of glibc. It
//! links its own C++ library statically, so the wheel needs no particular libstdc++ either.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use xshell::cmd;

use crate::workspace::Workspace;

/// The version of glibc in RHEL 8.
pub(crate) const GLIBC: &str = "2.28";

/// The name of the wheel's platform, without the architecture.
pub(crate) fn policy() -> String {
    format!("manylinux_{}", GLIBC.replace('.', "_"))
}

/// Writes scripts that run the Zig of `python` as compilers of C and of C++, and returns their
/// paths.
pub(crate) fn compilers(workspace: &Workspace, python: &Path) -> anyhow::Result<[PathBuf; 2]> {
    let shell = &workspace.shell;
    // Starting Python for each of FFmpeg's two thousand files would be slow.
    let locate = "import shlex, ziglang; print(shlex.quote(ziglang.__path__[0] + '/zig'))";
    let zig = cmd!(shell, "{python} -c {locate}").read()?;
    // Zig adds debugging information, and checks for undefined behaviour, unless it is told not to.
    let options = format!("-target {ARCH}-linux-gnu.{GLIBC} -g0 -fno-sanitize=undefined");
    let folder = workspace.folder("manylinux")?;
    let write = |name: &str| {
        let script = folder.join(name);
        shell.write_file(&script, format!("#!/bin/sh\nexec {zig} {name} {options} \"$@\"\n"))?;
        cmd!(shell, "chmod +x {script}").quiet().run()?;
        anyhow::Ok(script)
    };
    Ok([write("cc")?, write("c++")?])
}

/// The option of `rustc` that links to the system's stack unwinder instead of Zig's static one.
///
/// Python ends daemon threads with `pthread_exit`, which always unwinds with libgcc_s. A second
/// unwinder in our library would misread libgcc_s's state and crash. Zig ignores `-lgcc_s`, so this
/// gives the library's path. Every manylinux system has libgcc_s.
pub(crate) fn system_unwinder(workspace: &Workspace) -> anyhow::Result<String> {
    let library = cmd!(workspace.shell, "gcc -print-file-name=libgcc_s.so.1").read()?;
    Ok(format!("-Clink-arg={library}"))
}
