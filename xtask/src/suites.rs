//! The test executables that Cargo builds: one for each crate's unit tests, and one for each file
//! or folder of integration tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use serde_json::Value;
use xshell::{Cmd, cmd};

use crate::workspace::Workspace;

pub(crate) struct Suite {
    /// The folder of the crate and the name of the target, such as `core-tensor/npy`. The unit
    /// tests are `core-tensor/lib`.
    pub(crate) name: String,
    executable: PathBuf,
    crate_folder: PathBuf,
}

/// Builds every test, example and program. `test`, `test-all` and a plain `cargo test --workspace`
/// all use this one build.
pub(crate) fn build_all(workspace: &Workspace) -> anyhow::Result<Vec<Suite>> {
    build(cmd!(workspace.shell, "cargo test --locked --workspace"))
}

/// Builds what a command of `cargo test` would run.
pub(crate) fn build(cargo_test: Cmd<'_>) -> anyhow::Result<Vec<Suite>> {
    let options = ["--no-run", "--message-format=json-render-diagnostics"];
    let mut suites = Vec::new();
    for line in cargo_test.args(options).read()?.lines() {
        suites.extend(Suite::of_message(&serde_json::from_str(line)?));
    }
    suites.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(suites)
}

impl Suite {
    /// `None` if this message of Cargo's is not about a test executable.
    fn of_message(message: &Value) -> Option<Self> {
        let executable =
            message["executable"].as_str().filter(|_| message["profile"]["test"] == true)?;
        let crate_folder = Path::new(message["manifest_path"].as_str()?).parent()?;
        let target = &message["target"];
        let target = if target["kind"][0] == "lib" { "lib" } else { target["name"].as_str()? };
        let name = format!("{}/{target}", crate_folder.file_name()?.display());
        Some(Self { name, executable: executable.into(), crate_folder: crate_folder.into() })
    }

    /// Runs the suite in its crate's folder, as Cargo would.
    pub(crate) fn command(&self, workspace: &Workspace) -> Command {
        let mut command = Command::from(workspace.shell.cmd(&self.executable));
        command.current_dir(&self.crate_folder).env("CARGO_MANIFEST_DIR", &self.crate_folder);
        command
    }

    /// The full names of the tests that have `word` in their name.
    pub(crate) fn tests(&self, workspace: &Workspace, word: &str) -> anyhow::Result<Vec<String>> {
        let list = workspace.shell.cmd(&self.executable).args(["--list", word]).read();
        let list = list.with_context(|| format!("{} cannot list its tests", self.name))?;
        Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_test_executables_are_suites() {
        let name = |kind: &str, is_test: bool, executable: Option<&str>| {
            let message = json!({
                "manifest_path": "/checkout/crates/core-tensor/Cargo.toml",
                "target": { "kind": [kind], "name": "npy" },
                "profile": { "test": is_test },
                "executable": executable,
            });
            Suite::of_message(&message).map(|suite| suite.name)
        };
        assert_eq!(name("test", true, Some("npy-1")).unwrap(), "core-tensor/npy");
        assert_eq!(name("lib", true, Some("npy-2")).unwrap(), "core-tensor/lib");
        assert_eq!([name("example", false, Some("npy")), name("lib", false, None)], [None, None]);
        assert!(Suite::of_message(&json!({ "reason": "build-finished" })).is_none());
    }
}
