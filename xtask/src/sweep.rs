//! `cargo xtask sweep`.

use xshell::cmd;

use crate::packages;
use crate::workspace::Workspace;

/// A device, the first and last length, and the step.
const RANGES: [&str; 4] =
    ["cpu 1 8191 1", "cpu 8192 1100000 9973", "vulkan 1 512 1", "vulkan 513 70000 1237"];

pub(crate) fn run(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "vulkan"])?;
    // An empty path turns the disk cache off: these thousands of kernels are not worth keeping.
    shell.set_var("FRAMESTRIDE_CACHE_DIR", "");
    for range in RANGES {
        let words = range.split(' ');
        cmd!(shell, "cargo run --quiet --locked --release --example fft_sweep -- {words...}")
            .run()?;
    }
    Ok(())
}
