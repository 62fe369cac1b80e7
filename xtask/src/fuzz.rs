//! Running the tests named `fuzz_*` under libFuzzer.
//!
//! They are built with `test-support`'s feature `libfuzzer`, and with coverage instrumentation in
//! the workspace's own crates. Each test's corpus is kept in `target/fuzz` for the next run.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::ensure;
use xshell::{Shell, cmd};

use crate::stages::{Lane, Stage};
use crate::suites;
use crate::workspace::Workspace;

const PREFIX: &str = "fuzz_";

/// A stage for each fuzz test that has `word` in its name. They take turns between the lanes.
pub(crate) fn stages(workspace: &Workspace, word: &str) -> anyhow::Result<Vec<Stage>> {
    let shell = &workspace.shell;
    let _variables = [
        // Cargo keeps the instrumented crates apart from the usual ones, and shares the rest.
        shell.push_env("RUSTC_WORKSPACE_WRAPPER", shell.current_dir().join("ci/rustc-coverage")),
        shell.push_env("FRAMESTRIDE_FUZZ_DIR", workspace.folder("fuzz")?),
    ];
    let mut stages = Vec::new();
    for [package, target] in targets(shell, word)? {
        let options = ["--locked", "--features=test-support/libfuzzer"];
        for suite in suites::build(cmd!(shell, "cargo test {options...} -p {package} {target}"))? {
            let tests = suite.tests(workspace, PREFIX)?;
            for name in tests.into_iter().filter(|name| is_selected(name, word)) {
                // One test to a process, because it forks, and another could be holding a lock.
                let mut command = suite.command(workspace);
                command.args(["--exact", "--nocapture", &name]);
                let lane = [Lane::Foreground, Lane::Background][stages.len() % 2];
                stages.push(Stage { name, lane, prerequisites: &[], command });
            }
        }
    }
    ensure!(!stages.is_empty(), "no test named {PREFIX}* has {word:?} in its name");
    Ok(stages)
}

fn is_selected(test: &str, word: &str) -> bool {
    let function = test.rsplit("::").next().unwrap_or(test);
    function.starts_with(PREFIX) && function.contains(word)
}

/// The package and Cargo's option for each target that has such a test. The sources are searched,
/// because an instrumented target that does not use libFuzzer cannot be linked.
fn targets(shell: &Shell, word: &str) -> anyhow::Result<BTreeSet<[String; 2]>> {
    let pattern = format!("fn {PREFIX}[[:alnum:]_]*");
    let found = cmd!(shell, "grep --recursive --include=*.rs --only-matching {pattern} crates");
    let found = found.read()?;
    let tests = found.lines().filter_map(|line| line.split_once(":fn "));
    let files = tests.filter(|(_, test)| is_selected(test, word)).map(|(file, _)| file);
    Ok(files.filter_map(target_of).collect())
}

fn target_of(file: &str) -> Option<[String; 2]> {
    match Vec::from_iter(file.split('/'))[..] {
        ["crates", package, "src", ..] => Some([package.into(), "--lib".into()]),
        ["crates", package, "tests", suite, ..] => {
            Some([package.into(), format!("--test={}", Path::new(suite).file_stem()?.display())])
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_the_library_or_to_one_suite() {
        for (file, target) in [
            ("crates/a/src/npy/tests.rs", "--lib"),
            ("crates/a/tests/images.rs", "--test=images"),
            ("crates/a/tests/video/fuzz.rs", "--test=video"),
        ] {
            assert_eq!(target_of(file).unwrap(), ["a", target]);
        }
    }
}
