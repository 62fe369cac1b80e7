//! `cargo xtask stress` and `cargo xtask fuzz`: the checks that take too long for `test-all`.

use xshell::cmd;

use crate::stages::{self, Lane, Stage};
use crate::workspace::Workspace;
use crate::{fuzz, packages};

/// Valgrind does not support AVX-512, so these commands also cover the routines for AVX2.
const UNDER_VALGRIND: [(&str, &str); 3] = [
    ("resize", "frames clip.mp4 --uniform 4 --size 61x47 --normalize imagenet -o frames.npy"),
    ("layout", "frames clip.mp4 --range 0:9:2 --layout nhwc -o all.safetensors"),
    ("selftest", "selftest"),
];

/// Fuzzes each parser whose test has `word` in its name.
pub(crate) fn fuzz(workspace: &Workspace, seconds: u32, word: &str) -> anyhow::Result<()> {
    stages::run(fuzz_stages(workspace, seconds, word)?, &workspace.folder("logs/fuzz")?)
}

pub(crate) fn run(workspace: &Workspace, seconds: u32) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["vulkan", "stress"])?;
    let mut stages = fuzz_stages(workspace, seconds, "")?;
    let mut add = |name: String, command: xshell::Cmd<'_>| {
        let command = command.into();
        stages.push(Stage { name, lane: Lane::Foreground, prerequisites: &[], command });
    };
    let name = "eight_threads";
    let threads =
        cmd!(shell, "cargo test --quiet --locked --workspace --tests {name} -- --nocapture");
    add(name.into(), threads.env("FRAMESTRIDE_TEST_SECONDS", (seconds / 2).to_string()));

    let program = workspace.build_program()?;
    let _inside = shell.push_dir(workspace.folder_with_clip("stress")?);
    for (name, words) in UNDER_VALGRIND {
        let words = words.split(' ');
        let valgrind = cmd!(shell, "valgrind --quiet --error-exitcode=1 {program} {words...}");
        add(format!("valgrind {name}"), valgrind.args(["--device", "cpu"]));
    }
    stages::run(stages, &workspace.folder("logs/stress")?)
}

fn fuzz_stages(workspace: &Workspace, seconds: u32, word: &str) -> anyhow::Result<Vec<Stage>> {
    packages::install(&workspace.shell, &["build", "clips"])?;
    let _duration = workspace.shell.push_env("FRAMESTRIDE_TEST_SECONDS", seconds.to_string());
    fuzz::stages(workspace, word)
}
