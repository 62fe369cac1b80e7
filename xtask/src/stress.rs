//! `cargo xtask stress`: the checks that take too long for `test-all`.

use xshell::cmd;

use crate::packages;
use crate::workspace::Workspace;

/// Valgrind knows no AVX-512, so these also cover the routines for AVX2.
const UNDER_VALGRIND: [&str; 3] = [
    "frames clip.mp4 --uniform 4 --size 61x47 --normalize imagenet -o frames.npy",
    "frames clip.mp4 --range 0:9:2 --layout nhwc -o all.safetensors",
    "selftest",
];

pub(crate) fn run(workspace: &Workspace, seconds: u32) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "clips", "vulkan", "stress"])?;
    for (name, seconds) in [("fuzz_", seconds), ("eight_threads", seconds / 2)] {
        cmd!(shell, "cargo test --quiet --locked --workspace --tests {name} -- --nocapture")
            .env("FRAMESTRIDE_TEST_SECONDS", seconds.to_string())
            .run()?;
    }
    let program = workspace.build_program()?;
    let _inside = shell.push_dir(workspace.folder_with_clip("stress")?);
    for words in UNDER_VALGRIND.map(|words| words.split(' ')) {
        cmd!(shell, "valgrind --quiet --error-exitcode=1 {program} {words...} --device cpu")
            .run()?;
    }
    Ok(())
}
