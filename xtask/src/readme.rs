//! Running the README's examples.

use std::path::Path;

use anyhow::{Context, ensure};
use xshell::cmd;

use crate::workspace::Workspace;

/// The README's Rust, as a file that Cargo builds.
pub(crate) const RUST_EXAMPLE: &str = "crates/framestride-cli/examples/tour.rs";

/// The debug build is done, and `python` has the package.
pub(crate) fn test(workspace: &Workspace, python: &Path) -> anyhow::Result<()> {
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
