//! `cargo xtask build-shaders`.

use anyhow::ensure;
use xshell::cmd;

use crate::packages;
use crate::workspace::Workspace;

pub(crate) fn build(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "vulkan"])?;
    let folder = workspace.folder("shaders")?.join("spirv");
    shell.remove_path(&folder)?;
    shell.create_dir(&folder)?;
    // `--workspace` picks the features that the tests use, so nothing is built twice.
    cmd!(shell, "cargo build --locked --workspace --example build_shaders").run()?;
    let compiler = workspace.folder("debug")?.join("examples/build_shaders");
    cmd!(shell, "{compiler} {folder}").run()?;

    let modules = shell.read_dir(&folder)?;
    ensure!(!modules.is_empty(), "no kernel was compiled");
    for module in &modules {
        cmd!(shell, "spirv-val --target-env vulkan1.2 {module}").quiet().run()?;
    }
    println!("{} valid SPIR-V modules are in {}", modules.len(), folder.display());
    Ok(())
}
