//! Python virtual environments, which are kept in Cargo's target directory.

use std::path::PathBuf;

use xshell::cmd;

use crate::packages;
use crate::workspace::Workspace;

/// The interpreter of an environment that [`with_requirements`] has already prepared.
pub(crate) fn interpreter(workspace: &Workspace, name: &str) -> anyhow::Result<PathBuf> {
    Ok(workspace.folder("python")?.join(name).join("bin/python"))
}

/// Installs `ci/requirements-<name>.txt` into an environment, and returns its interpreter.
pub(crate) fn with_requirements(workspace: &Workspace, name: &str) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    packages::install(shell, &["python"])?;
    let environment = workspace.folder("python")?.join(name);
    let python = interpreter(workspace, name)?;
    if !environment.join("bin/pip").exists() {
        cmd!(shell, "python3 -m venv --clear {environment}").run()?;
    }
    let requirements = format!("ci/requirements-{name}.txt");
    cmd!(shell, "{python} -m pip install --quiet --disable-pip-version-check -r {requirements}")
        .run()?;
    Ok(python)
}
