//! Building the Python package against the system's FFmpeg, and testing it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::cmd;

use crate::workspace::Workspace;
use crate::{packages, python, simulate};

pub(crate) const FOLDER: &str = "crates/framestride-python";
/// The folder in the target directory that holds the wheel that was built last.
const WHEEL_FOLDER: &str = "python/built";

/// Runs `maturin build` in the environment of `python`, and returns the wheel.
pub(crate) fn build(
    workspace: &Workspace,
    python: &Path,
    options: &[&str],
) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    let (folder, maturin) =
        (workspace.empty_folder(WHEEL_FOLDER)?, python.with_file_name("maturin"));
    // Zig gives relative paths for include folders below the current folder, and build scripts
    // then cannot find them. So the current folder must not contain the target directory.
    let _inside = shell.push_dir(FOLDER);
    cmd!(shell, "{maturin} build --locked -o {folder} {options...}").run()?;
    latest_wheel(workspace)
}

pub(crate) fn latest_wheel(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    workspace
        .shell
        .read_dir(workspace.folder(WHEEL_FOLDER)?)?
        .pop()
        .context("maturin wrote no wheel")
}

/// Builds the optimised package, and installs it into the environment of `python`.
pub(crate) fn install_release(workspace: &Workspace, python: &Path) -> anyhow::Result<()> {
    let wheel = build(workspace, python, &["--release", "--strip", "--auditwheel", "skip"])?;
    install(workspace, python, &wheel)
}

/// Builds the package from the crates that the Rust tests use, and installs it into the `test`
/// environment.
pub(crate) fn install_for_tests(workspace: &Workspace) -> anyhow::Result<()> {
    let python = python::interpreter(workspace, "test")?;
    // The symbol table stays, because the stub is generated from symbols that PyO3 adds.
    let options =
        "--profile dev --features workspace-features --auditwheel skip -- -Cstrip=debuginfo";
    install(workspace, &python, &build(workspace, &python, &Vec::from_iter(options.split(' ')))?)
}

fn install(workspace: &Workspace, python: &Path, wheel: &Path) -> anyhow::Result<()> {
    let options = ["--quiet", "--disable-pip-version-check", "--force-reinstall", "--no-deps"];
    Ok(cmd!(workspace.shell, "{python} -m pip install {options...} {wheel}").run()?)
}

/// Compares the stub with the installed extension module.
pub(crate) fn stubtest(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, python) = (&workspace.shell, python::interpreter(workspace, "test")?);
    Ok(cmd!(shell, "{python} -m mypy.stubtest --mypy-config-file mypy.ini framestride._native")
        .run()?)
}

/// Tests the package that [`install_for_tests`] installed.
pub(crate) fn test(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, python) = (&workspace.shell, python::interpreter(workspace, "test")?);
    // On the simulated driver the tests also cover CUDA and HIP.
    let expected = shell.var("FRAMESTRIDE_EXPECT_DEVICES")? + ",cuda,hip";
    Ok(cmd!(shell, "{python} -m pytest --quiet {FOLDER}/tests")
        .envs([simulate::debug_library_path(workspace)?])
        .env("FRAMESTRIDE_EXPECT_DEVICES", expected)
        .run()?)
}

/// Tests the wheel that [`install_for_tests`] built, beside PyTorch and Ray.
pub(crate) fn test_with_peers(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["peers"])?;
    let python = python::with_requirements(workspace, "peers")?;
    install(workspace, &python, &latest_wheel(workspace)?)?;
    // Ray finds its own IP address by opening a socket to a public one. A network namespace that
    // has only loopback keeps that off the network.
    let isolated = "ip link set lo up && exec \"$@\"";
    Ok(cmd!(
        shell,
        "unshare --net --map-root-user sh -c {isolated} sh {python} -m pytest --quiet {FOLDER}/tests/peers"
    )
    .run()?)
}

/// Tests that wheel on programs that ExecuTorch exports, which needs another version of PyTorch.
pub(crate) fn test_models(workspace: &Workspace) -> anyhow::Result<()> {
    let python = python::with_requirements(workspace, "models")?;
    install(workspace, &python, &latest_wheel(workspace)?)?;
    // With the logging plugin, PyTorch describes every tensor that it traces.
    let options = ["--quiet", "-p", "no:cacheprovider", "-p", "no:logging", "-ra"];
    Ok(cmd!(workspace.shell, "{python} -m pytest {options...} crates/model-pte/tests/peers")
        .run()?)
}
