//! `cargo xtask test-all`.

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use xshell::cmd;

use crate::workspace::Workspace;
use crate::{interface, packages, python, python_package, readme, shaders, simulate};

pub(crate) fn run(workspace: &Workspace, with_peers: bool) -> anyhow::Result<()> {
    let (shell, start) = (&workspace.shell, Instant::now());
    packages::install(shell, &["build", "clips", "vulkan", "hip", "python"])?;

    let python = python::with_requirements(workspace, "test")?;
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "{python} -m ruff format --check").run()?;
    cmd!(shell, "{python} -m ruff check").run()?;
    cmd!(shell, "{python} -m mypy").run()?;
    cmd!(shell, "cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;

    // Each run compiles its kernels anew, and leaves the user's own cache alone.
    let cache = shell.create_temp_dir()?;
    shell.set_var("FRAMESTRIDE_CACHE_DIR", cache.path());
    shell.set_var("FRAMESTRIDE_VULKAN_VALIDATION", "1");
    if env::var_os("FRAMESTRIDE_EXPECT_DEVICES").is_none() {
        shell.set_var("FRAMESTRIDE_EXPECT_DEVICES", "cpu,vulkan");
    }
    // Unit tests, integration tests, the conformance cases and doc tests.
    cmd!(shell, "cargo test --locked --workspace --no-fail-fast").run()?;
    on_the_simulated_driver(workspace)?;
    python_package::test(workspace, &python)?;
    readme::test(workspace, &python)?;
    interface::compare(workspace, &python)?;
    if with_peers {
        python_package::test_with_peers(workspace)?;
    }
    shaders::build(workspace)?;
    with_hip_linked(workspace)?;

    println!("\nAll passed, in {} s.", start.elapsed().as_secs());
    Ok(())
}

fn on_the_simulated_driver(workspace: &Workspace) -> anyhow::Result<()> {
    let program = workspace.folder("debug")?.join("framestride");
    // Debian's layer times out on its own state when the host signals a timeline semaphore, as a
    // wait for another GPU does: Vulkan-ValidationLayers, pull request 8519.
    let variables =
        [simulate::library_path(workspace)?, ("FRAMESTRIDE_VULKAN_VALIDATION", "0".into())];
    let selftest = || cmd!(workspace.shell, "{program} selftest").envs(variables.clone());
    // These cases pair each device with every other.
    for group in ["queues/", "copies/", "kernels/"] {
        selftest().arg(group).run()?;
    }
    let children =
        ["cuda", "hip"].map(|vendor| Command::from(selftest().args(["--device", vendor])).spawn());
    for status in children.map(|child| child?.wait()) {
        ensure!(status?.success(), "the conformance cases failed on the simulated driver");
    }
    Ok(())
}

fn with_hip_linked(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    // Debian puts ROCm's headers and libraries among all the others.
    let _root =
        shell.push_env("HIP_PATH", env::var_os("HIP_PATH").unwrap_or_else(|| "/usr".into()));
    // `--workspace` keeps the features of everything else, so that is not built again.
    let options = ["--locked", "--workspace", "--features", "hip-fft/linked"];
    cmd!(shell, "cargo clippy {options...} --all-targets -- --deny warnings").run()?;
    Ok(cmd!(shell, "cargo test {options...} --lib linked").run()?)
}
