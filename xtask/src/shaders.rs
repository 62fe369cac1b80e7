//! `cargo xtask build-shaders`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use xshell::cmd;

use crate::workspace::Workspace;
use crate::{packages, python};

/// Compiles and validates the standard kernels, and returns the path of the kernel pack.
pub(crate) fn build(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "vulkan", "hip"])?;
    let python = python::with_requirements(workspace, "nvrtc")?;
    let find = "import nvidia; print(nvidia.__path__[0])";
    let nvrtc = cmd!(shell, "{python} -c {find}").read().context("NVRTC is not installed")?
        + "/cu13/lib/libnvrtc.so.13";
    let folder = workspace.empty_folder("shaders")?;
    // `--workspace` picks the features that the tests use, so nothing is built twice.
    cmd!(shell, "cargo build --locked --workspace --example build_shaders").run()?;
    let compiler = workspace.folder("debug")?.join("examples/build_shaders");
    cmd!(shell, "{compiler} {folder}").env("FRAMESTRIDE_NVRTC", nvrtc).run()?;

    let modules =
        [shell.read_dir(folder.join("spirv"))?, shell.read_dir(folder.join("spirv_128"))?].concat();
    ensure!(!modules.is_empty(), "no kernel was compiled");
    for module in &modules {
        cmd!(shell, "spirv-val --target-env vulkan1.2 {module}").quiet().run()?;
    }
    let pack = folder.join("kernels.pack");
    println!("The {} SPIR-V modules are valid. The pack is {}", modules.len(), pack.display());
    Ok(pack)
}
