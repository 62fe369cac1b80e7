//! Running the README's examples.

use anyhow::{Context, ensure};
use xshell::cmd;

use crate::python;
use crate::workspace::Workspace;

/// A copy of the README's Rust example, which Cargo builds.
pub(crate) const RUST_EXAMPLE: &str = "crates/framestride-cli/examples/tour.rs";

/// The Rust tests must be built, and the Python package installed for the tests.
pub(crate) fn test(workspace: &Workspace) -> anyhow::Result<()> {
    let python = python::interpreter(workspace, "test")?;
    let (shell, built) = (&workspace.shell, workspace.folder("debug")?);
    let readme = shell.read_file("README.md")?;
    let block = |start: &str| {
        let found = readme.split("```").find_map(|block| block.strip_prefix(start));
        found.with_context(|| format!("the README has no block that starts with {start:?}"))
    };
    let is_same = shell.read_file(RUST_EXAMPLE)?.ends_with(block("rust\n")?);
    ensure!(is_same, "the README's Rust is not that of {RUST_EXAMPLE}");

    let _inside = shell.push_dir(workspace.folder_with_clip("readme")?);
    cmd!(shell, "{built}/examples/tour").run()?;
    let script = block("python\n")?;
    cmd!(shell, "{python} -c {script}").quiet().run()?;
    let commands = format!("PATH=\"$0:$PATH\"; framestride{}", block("sh\nframestride")?);
    Ok(cmd!(shell, "sh -ec {commands} {built}").quiet().ignore_stdout().run()?)
}
