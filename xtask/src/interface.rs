//! `cargo xtask interface`, and the checks that what it wrote is up to date.
//!
//! It writes the Python package's generated files, and then the snapshot of the public interface.

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::cmd;

use crate::package::LIBRARIES;
use crate::workspace::Workspace;
use crate::{packages, python, python_package};

const SNAPSHOT: &str = "ci/interface";
const PYTHON_SOURCE: &str = "crates/framestride-python/python/framestride";

pub(crate) fn update(workspace: &Workspace) -> anyhow::Result<()> {
    packages::install(&workspace.shell, &["build"])?;
    python::with_requirements(workspace, "test")?;
    python_package::install_for_tests(workspace)?;
    write_stubs(workspace, Path::new(PYTHON_SOURCE))?;
    document(workspace)?;
    write_snapshot(workspace, Path::new(SNAPSHOT))
}

/// Runs rustdoc and its lints on every library, and leaves its JSON in `target/doc`.
pub(crate) fn document(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    let features = "--features=framestride-python/workspace-features";
    Ok(cmd!(shell, "cargo doc --locked --workspace --lib --no-deps {features}")
        .env("RUSTDOC", shell.current_dir().join("ci/rustdoc-json"))
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?)
}

/// [`document`] has run.
pub(crate) fn check_snapshot(workspace: &Workspace) -> anyhow::Result<()> {
    let current = workspace.empty_folder("interface/snapshot")?;
    write_snapshot(workspace, &current)?;
    cmd!(workspace.shell, "diff --unified=0 --recursive {SNAPSHOT} {current}").run().context(
        "the public interface has changed. A line that is gone breaks programs; \
         if lines were only added, run `cargo xtask interface`",
    )
}

/// The package is installed for the tests.
pub(crate) fn check_stubs(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, current) = (&workspace.shell, workspace.empty_folder("interface/stubs")?);
    write_stubs(workspace, &current)?;
    let files = shell.read_dir(current)?;
    // Given a folder and a file, `diff` takes the folder's file of that name.
    cmd!(shell, "diff --unified=0 --from-file {PYTHON_SOURCE} {files...}")
        .run()
        .context("the Python package's generated files are stale; run `cargo xtask interface`")
}

fn write_snapshot(workspace: &Workspace, folder: &Path) -> anyhow::Result<()> {
    let (shell, introspect) = (&workspace.shell, build_programs(workspace)?);
    let (docs, program) = (workspace.folder("doc")?, workspace.debug_program()?);
    let python = python::interpreter(workspace, "test")?;
    cmd!(shell, "{introspect} crates {docs} {folder} {LIBRARIES...}").run()?;
    Ok(cmd!(shell, "{python} ci/describe_interface.py {folder} {program} {PYTHON_SOURCE}").run()?)
}

fn write_stubs(workspace: &Workspace, folder: &Path) -> anyhow::Result<()> {
    let (introspect, python) =
        (build_programs(workspace)?, python::interpreter(workspace, "test")?);
    Ok(cmd!(workspace.shell, "{python} ci/write_stubs.py {folder} {introspect} {PYTHON_SOURCE}")
        .run()?)
}

/// Builds `framestride` and `introspect`, and returns the path of the latter.
fn build_programs(workspace: &Workspace) -> anyhow::Result<PathBuf> {
    // An example turns on the features of dev-dependencies, so this shares the tests' build.
    let targets = ["--bin=framestride", "--bin=introspect", "--example=tour"];
    cmd!(workspace.shell, "cargo build --locked --workspace {targets...}").run()?;
    Ok(workspace.folder("debug")?.join("introspect"))
}
