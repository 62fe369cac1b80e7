//! Building the Python wheel that carries its own FFmpeg, and installs on older systems.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::cmd;

use crate::workspace::Workspace;
use crate::{ffmpeg, manylinux, packages, python, python_package};

const MAX_BYTES: u64 = 30_000_000;

/// Builds the wheel and returns its path. A later call compiles only what has changed.
pub(crate) fn build(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "wheel"])?;
    let python = python::with_requirements(workspace, "wheel")?;
    let tools = python.parent().context("Python has no folder")?.to_owned();
    let path = [tools].into_iter().chain(env::split_paths(&shell.var("PATH")?).collect::<Vec<_>>());
    let _variables = [
        shell.push_env("PATH", env::join_paths(path)?),
        shell.push_env("ZIG_GLOBAL_CACHE_DIR", workspace.folder("manylinux/zig")?),
        shell.push_env("ZIG_LOCAL_CACHE_DIR", workspace.folder("manylinux/zig")?),
    ];
    let ffmpeg = ffmpeg::for_the_wheel(workspace, &python)?;
    let wheel = add_licences(workspace, &python, &compile(workspace, &python, &ffmpeg)?, &ffmpeg)?;
    audit(workspace, &python, &wheel)?;
    let bytes = wheel.metadata()?.len();
    ensure!(bytes <= MAX_BYTES, "the wheel has {bytes} bytes, and may have {MAX_BYTES}");
    println!("{} has {:.1} MB", wheel.display(), bytes as f64 / 1e6);
    Ok(wheel)
}

fn compile(workspace: &Workspace, python: &Path, ffmpeg: &Path) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    let _variables = [
        // This build and the one against the system's FFmpeg would overwrite each other's
        // artifacts.
        shell.push_env("CARGO_TARGET_DIR", workspace.folder("manylinux/cargo")?),
        shell.push_env("PKG_CONFIG_PATH", ffmpeg.join("lib/pkgconfig")),
        // maturin looks here for the libraries that the wheel carries.
        shell.push_env("LD_LIBRARY_PATH", ffmpeg.join("lib")),
    ];
    let (policy, unwinder) = (manylinux::policy(), manylinux::system_unwinder(workspace)?);
    let options =
        ["--release", "--strip", "--zig", "--compatibility", &policy, "--auditwheel", "repair"];
    python_package::build(workspace, python, &[&options[..], &["--", &unwinder]].concat())
}

/// Repacks the wheel `built`, with our licences and those of the libraries in the folder `ffmpeg`.
fn add_licences(
    workspace: &Workspace,
    python: &Path,
    built: &Path,
    ffmpeg: &Path,
) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    let scratch = shell.create_temp_dir()?;
    let unpacked = scratch.path();
    cmd!(shell, "{python} -m wheel unpack {built} --dest {unpacked}").ignore_stdout().run()?;
    let root = shell.read_dir(unpacked)?.pop().context("the wheel is empty")?;
    let licences = shell.create_dir(root.join("framestride/licences"))?;
    shell.copy_file("LICENSE-MIT", licences.join("framestride-MIT"))?;
    shell.copy_file("LICENSE-APACHE", licences.join("framestride-APACHE"))?;
    for licence in shell.read_dir(ffmpeg.join("licences"))? {
        shell.copy_file(licence, &licences)?;
    }
    let folder = workspace.empty_folder("wheel")?;
    cmd!(shell, "{python} -m wheel pack {root} --dest-dir {folder}").ignore_stdout().run()?;
    shell.read_dir(folder)?.pop().context("no wheel was packed")
}

/// Checks with `auditwheel` that nothing in the wheel needs a newer system than its name says.
fn audit(workspace: &Workspace, python: &Path, wheel: &Path) -> anyhow::Result<()> {
    let report = cmd!(workspace.shell, "{python} -m auditwheel show {wheel}").read()?;
    let expected = format!("{}_{}", manylinux::policy(), env::consts::ARCH);
    // The report's first quoted string is the oldest platform that the wheel is consistent with.
    ensure!(report.split('"').nth(1) == Some(&expected), "the wheel is not {expected}:{report}");
    Ok(())
}
