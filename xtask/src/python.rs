//! Python environments, kept among the build products.

use std::path::PathBuf;

use xshell::cmd;

use crate::packages;
use crate::workspace::Workspace;

/// The interpreter of an environment that has the packages of `ci/requirements-<name>.txt`.
pub(crate) fn with_requirements(workspace: &Workspace, name: &str) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    packages::install(shell, &["python"])?;
    let environment = workspace.folder("python")?.join(name);
    let python = environment.join("bin/python");
    if !environment.join("bin/pip").exists() {
        cmd!(shell, "python3 -m venv --clear {environment}").run()?;
    }
    let requirements = format!("ci/requirements-{name}.txt");
    cmd!(shell, "{python} -m pip install --quiet --disable-pip-version-check -r {requirements}")
        .run()?;
    Ok(python)
}
