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

/// The variable that makes a process load the simulated driver, and its value.
pub(crate) fn library_path(workspace: &Workspace) -> anyhow::Result<(&'static str, OsString)> {
    let shell = &workspace.shell;
    packages::install(shell, &["build"])?;
    cmd!(shell, "cargo build --quiet --locked --release --package simulated-driver")
        .quiet()
        .run()?;
    let folder = workspace.folder("simulated")?;
    for name in shell.read_file("crates/simulated-driver/library-names.txt")?.lines() {
        if !folder.join(name).exists() {
            symlink("../release/libsimulated_driver.so", folder.join(name))?;
        }
    }
    let earlier = env::var_os("LD_LIBRARY_PATH").filter(|paths| !paths.is_empty());
    let paths = [folder].into_iter().chain(earlier.iter().flat_map(env::split_paths));
    Ok(("LD_LIBRARY_PATH", env::join_paths(paths)?))
}

/// The command runs in the caller's folder, and its exit status is the task's.
pub(crate) fn replace_process(
    workspace: &Workspace,
    program: &OsString,
    arguments: &[OsString],
) -> anyhow::Result<()> {
    let mut command = Command::new(program);
    command.args(arguments).envs([library_path(workspace)?]);
    // These would name the real libraries.
    for name in
        ["FRAMESTRIDE_NVRTC", "FRAMESTRIDE_CUBLAS", "FRAMESTRIDE_HIP_RUNTIME", "FRAMESTRIDE_HIPRTC"]
    {
        command.env_remove(name);
    }
    Err(command.exec()).with_context(|| program.display().to_string())
}
