//! `cargo xtask test`: the checks that a change usually needs.

use std::process::Command;

use anyhow::ensure;
use xshell::cmd;

use crate::stages::{self, Lane, Stage};
use crate::suites::{self, Suite};
use crate::workspace::Workspace;
use crate::{packages, test_all};

/// The suite that runs the conformance cases. `framestride selftest` runs them here instead,
/// because it can list them and can choose the device.
const CONFORMANCE_SUITE: &str = "conformance/every_device";
/// The prefixes of the suites that run only if a word selects some of their tests. They encode
/// hundreds of clips, or compile hundreds of kernels.
const SLOW_SUITES: [&str; 3] =
    ["framestride-cli/program", "simulated-driver/", "video-frame/video"];

/// Without a word: the quick suites, and the conformance cases on the CPU. With one: the tests of
/// any suite that have it in their name, and such cases on every device.
pub(crate) fn run(workspace: &Workspace, word: Option<&str>) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "clips", "vulkan"])?;
    let mut suites = suites::build_all(workspace)?;
    suites.retain(|suite| suite.name != CONFORMANCE_SUITE && (word.is_some() || !is_slow(suite)));
    // Compiled kernels are kept from one run to the next, apart from the user's own cache.
    test_all::set_test_variables(shell, &workspace.folder("kernel-cache")?);

    let stage =
        |name: &str, lane, command| Stage { name: name.into(), lane, prerequisites: &[], command };
    let mut stages = Vec::new();
    for suite in &suites {
        if !suite.tests(workspace, word.unwrap_or_default())?.is_empty() {
            let mut command = suite.command(workspace);
            command.arg("--quiet").args(word);
            stages.push(stage(&suite.name, Lane::Foreground, command));
        }
    }
    if let Some(command) = conformance(workspace, word)? {
        stages.push(stage("conformance cases", Lane::Background, command));
    }
    let word = word.unwrap_or_default();
    ensure!(!stages.is_empty(), "no test and no conformance case has {word:?} in its name");
    stages.push(stage("rustfmt", Lane::Background, cmd!(shell, "cargo fmt --all --check").into()));
    stages::run(stages, &workspace.folder("logs/test")?)
}

fn is_slow(suite: &Suite) -> bool {
    SLOW_SUITES.iter().any(|prefix| suite.name.starts_with(prefix))
}

/// The command that runs the conformance cases, or `None` if `word` selects none.
fn conformance(workspace: &Workspace, word: Option<&str>) -> anyhow::Result<Option<Command>> {
    let program = workspace.debug_program()?;
    let selftest = || cmd!(workspace.shell, "{program} selftest");
    let Some(word) = word else { return Ok(Some(selftest().args(["--device", "cpu"]).into())) };
    let has_case = selftest().arg("--list").read()?.lines().any(|name| name.contains(word));
    Ok(has_case.then(|| selftest().arg(word).into()))
}
