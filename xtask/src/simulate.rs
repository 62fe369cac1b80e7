//! `cargo xtask simulate`.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use xshell::cmd;

use crate::packages;
use crate::workspace::Workspace;

/// The name and value of the environment variable that makes a process load the simulated driver.
type LibraryPath = (&'static str, OsString);

/// For the driver that is built with the Rust tests, which must have been built.
pub(crate) fn debug_library_path(workspace: &Workspace) -> anyhow::Result<LibraryPath> {
    library_path(workspace, "debug")
}

/// Builds the driver without debug assertions, which would distort timings.
pub(crate) fn release_library_path(workspace: &Workspace) -> anyhow::Result<LibraryPath> {
    let shell = &workspace.shell;
    packages::install(shell, &["build"])?;
    cmd!(shell, "cargo build --quiet --locked --release --package simulated-driver")
        .quiet()
        .run()?;
    library_path(workspace, "release")
}

/// Links each of the vendors' library names to the driver of one of Cargo's profiles.
fn library_path(workspace: &Workspace, profile: &str) -> anyhow::Result<LibraryPath> {
    let (shell, folder) = (&workspace.shell, workspace.folder(&format!("{profile}/simulated"))?);
    for name in shell.read_file("crates/simulated-driver/library-names.txt")?.lines() {
        let link = folder.join(name);
        if !link.is_symlink() {
            shell.create_dir(link.parent().context("a link is in a folder")?)?;
            let up = "../".repeat(name.split('/').count());
            symlink(format!("{up}deps/libsimulated_driver.so"), link)?;
        }
    }
    let earlier = env::var_os("LD_LIBRARY_PATH").filter(|paths| !paths.is_empty());
    let paths = [folder].into_iter().chain(earlier.iter().flat_map(env::split_paths));
    Ok(("LD_LIBRARY_PATH", env::join_paths(paths)?))
}

/// Replaces this process with the command, which so keeps the caller's current folder and gives the
/// task's exit status.
pub(crate) fn replace_process(
    workspace: &Workspace,
    program: &OsString,
    arguments: &[OsString],
) -> anyhow::Result<()> {
    let mut command = Command::new(program);
    command.args(arguments).envs([release_library_path(workspace)?]);
    // These variables could point to the real libraries.
    for library in ["NVRTC", "CUBLAS", "HIP_RUNTIME", "HIPRTC", "ROCBLAS"] {
        command.env_remove(format!("FRAMESTRIDE_{library}"));
    }
    Err(command.exec()).with_context(|| program.display().to_string())
}
