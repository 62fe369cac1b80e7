//! `cargo xtask interface`, and the comparison with what it wrote.

use std::path::Path;

use anyhow::Context;
use xshell::cmd;

use crate::package::LIBRARIES;
use crate::workspace::Workspace;
use crate::{packages, python, python_package};

const SNAPSHOT: &str = "ci/interface";

pub(crate) fn update(workspace: &Workspace) -> anyhow::Result<()> {
    packages::install(&workspace.shell, &["build"])?;
    let python = python::with_requirements(workspace, "test")?;
    cmd!(workspace.shell, "cargo build --locked --workspace --all-targets").run()?;
    python_package::install(workspace, &python, "dev")?;
    describe(workspace, &python, Path::new(SNAPSHOT))
}

/// The debug build is done, and `python` has the package.
pub(crate) fn compare(workspace: &Workspace, python: &Path) -> anyhow::Result<()> {
    let now = workspace.folder("interface")?;
    describe(workspace, python, &now)?;
    cmd!(workspace.shell, "diff --unified=0 --recursive {SNAPSHOT} {now}").run().context(
        "the public interface has changed. A line that is gone breaks programs; \
         if lines were only added, run `cargo xtask interface`",
    )
}

fn describe(workspace: &Workspace, python: &Path, folder: &Path) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    cmd!(shell, "cargo doc --locked --workspace --lib --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    let (docs, program) =
        (workspace.folder("doc")?, workspace.folder("debug")?.join("framestride"));
    shell.create_dir(folder)?;
    Ok(cmd!(shell, "{python} ci/describe_interface.py {folder} {program} {docs} {LIBRARIES...}")
        .run()?)
}
