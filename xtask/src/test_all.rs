//! `cargo xtask test-all`.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

use crate::stages::Lane::{self, Background, Foreground};
use crate::stages::{self, Stage};
use crate::workspace::Workspace;
use crate::{
    gpu_report, interface, packages, python, python_package, readme, shaders, simulate, suites,
};

type Action = fn(&Workspace) -> anyhow::Result<()>;

/// The name, lane, prerequisites and action of each stage.
///
/// The foreground runs the product's tests, some of which have deadlines. The background only
/// compiles and lints, at the lowest priority, so it uses the processor time that they leave.
const STAGES: [(&str, Lane, &[&str], Action); 22] = [
    ("packages", Foreground, &[], install_packages),
    ("rustfmt", Background, &[], |workspace| run_words(workspace, "cargo fmt --all --check")),
    ("python-tools", Background, &["packages"], install_python_tools),
    ("ruff-format", Background, &["python-tools"], |workspace| {
        lint(workspace, "ruff format --check")
    }),
    ("ruff-check", Background, &["python-tools"], |workspace| lint(workspace, "ruff check")),
    ("mypy", Background, &["python-tools"], |workspace| lint(workspace, "mypy")),
    ("build", Foreground, &["packages"], |workspace| suites::build_all(workspace).map(drop)),
    ("python-build", Background, &["build", "python-tools"], python_package::install_for_tests),
    ("clippy", Background, &["packages"], clippy),
    ("rustdoc", Background, &["packages"], interface::document),
    ("interface", Background, &["build", "rustdoc", "python-tools"], interface::check_snapshot),
    ("stubs", Background, &["python-build"], interface::check_stubs),
    ("stubtest", Background, &["python-build"], python_package::stubtest),
    ("shaders", Background, &["build"], |workspace| shaders::build(workspace).map(drop)),
    ("hip-linked", Background, &["build"], test_with_hip_linked),
    ("simulated-driver", Foreground, &["build"], test_on_the_simulated_driver),
    ("rust-tests", Foreground, &["build"], run_rust_tests),
    ("python-tests", Foreground, &["python-build"], python_package::test),
    ("gpu-report", Foreground, &["python-build"], gpu_report::test),
    ("readme", Foreground, &["python-build"], readme::test),
    (PEERS, Foreground, &["python-build"], python_package::test_with_peers),
    ("peers-models", Foreground, &["python-build"], python_package::test_models),
];
/// The stages whose names start with this run only on request, because they download PyTorch and Ray.
const PEERS: &str = "peers";

pub(crate) enum Selection<'a> {
    Usual,
    WithPeers,
    /// One stage and its prerequisites.
    Only(&'a str),
}

pub(crate) fn run(workspace: &Workspace, selection: Selection<'_>) -> anyhow::Result<()> {
    let (shell, xtask) = (&workspace.shell, env::current_exe()?);
    // Each run compiles its kernels again, and leaves the user's own cache alone.
    let cache = shell.create_temp_dir()?;
    set_test_variables(shell, cache.path());

    // A stage is a process of its own, so that it has its own output, priority and variables.
    let mut stages = Vec::from(STAGES.map(|(name, lane, prerequisites, _)| {
        let niceness = if lane == Background { "19" } else { "0" };
        let command = cmd!(shell, "nice -n {niceness} {xtask} run-stage {name}").into();
        Stage { name: name.into(), lane, prerequisites, command }
    }));
    match selection {
        Selection::Usual => stages.retain(|stage| !stage.name.starts_with(PEERS)),
        Selection::WithPeers => {}
        Selection::Only(name) => stages = stages::select(stages, name)?,
    }
    stages::run(stages, &workspace.folder("logs/test-all")?)
}

/// The body of one stage's process.
pub(crate) fn run_stage(workspace: &Workspace, name: &str) -> anyhow::Result<()> {
    let stage = STAGES.iter().find(|stage| stage.0 == name);
    let (.., action) = stage.with_context(|| format!("there is no stage {name:?}"))?;
    action(workspace)
}

/// Turns on Vulkan's validation, and makes an absent Vulkan device fail its tests.
pub(crate) fn set_test_variables(shell: &Shell, kernel_cache: &Path) {
    shell.set_var("FRAMESTRIDE_CACHE_DIR", kernel_cache);
    shell.set_var("FRAMESTRIDE_VULKAN_VALIDATION", "1");
    if env::var_os("FRAMESTRIDE_EXPECT_DEVICES").is_none() {
        shell.set_var("FRAMESTRIDE_EXPECT_DEVICES", "cpu,vulkan");
    }
}

fn run_words(workspace: &Workspace, command: &str) -> anyhow::Result<()> {
    let (program, arguments) = command.split_once(' ').context("a command has no arguments")?;
    Ok(workspace.shell.cmd(program).args(arguments.split(' ')).run()?)
}

fn install_packages(workspace: &Workspace) -> anyhow::Result<()> {
    packages::install(&workspace.shell, &["build", "clips", "vulkan", "hip", "python"])
}

fn install_python_tools(workspace: &Workspace) -> anyhow::Result<()> {
    python::with_requirements(workspace, "test").map(drop)
}

/// Runs a Python module with its arguments.
fn lint(workspace: &Workspace, command: &str) -> anyhow::Result<()> {
    let (python, words) = (python::interpreter(workspace, "test")?, command.split(' '));
    Ok(cmd!(workspace.shell, "{python} -m {words...}").run()?)
}

fn clippy(workspace: &Workspace) -> anyhow::Result<()> {
    run_words(workspace, "cargo clippy --locked --workspace --all-targets -- --deny warnings")
}

/// Unit tests, integration tests, the conformance cases and doc tests.
fn run_rust_tests(workspace: &Workspace) -> anyhow::Result<()> {
    run_words(workspace, "cargo test --locked --workspace --no-fail-fast")
}

fn test_on_the_simulated_driver(workspace: &Workspace) -> anyhow::Result<()> {
    let program = workspace.debug_program()?;
    // Debian's validation layer times out on its own state when the host signals a timeline
    // semaphore, which a wait for another GPU does: Vulkan-ValidationLayers, pull request 8519.
    let variables =
        [simulate::debug_library_path(workspace)?, ("FRAMESTRIDE_VULKAN_VALIDATION", "0".into())];
    let selftest = || cmd!(workspace.shell, "{program} selftest").envs(variables.clone());
    // These cases pair each device with every other.
    let paired = ["queues/", "copies/", "kernels/"].map(|group| selftest().arg(group).run());
    let children =
        ["cuda", "hip"].map(|vendor| Command::from(selftest().args(["--device", vendor])).spawn());
    for status in children.map(|child| child?.wait()) {
        ensure!(status?.success(), "the conformance cases failed on the simulated driver");
    }
    Ok(paired.into_iter().collect::<Result<(), _>>()?)
}

fn test_with_hip_linked(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    // Debian puts ROCm's headers and libraries among all the others.
    shell.set_var("HIP_PATH", env::var_os("HIP_PATH").unwrap_or_else(|| "/usr".into()));
    // With `--workspace` the dependencies keep their features, so they are not built again. The
    // excluded crates have no code for this feature, but their tests would be compiled again.
    let excluded = ["conformance", "framestride-cli", "simulated-driver"];
    let excluded = &excluded.map(|name| format!("--exclude={name}"));
    let options = ["--locked", "--workspace", "--features", "hip-fft/linked"];
    cmd!(shell, "cargo clippy {options...} {excluded...} --all-targets -- --deny warnings")
        .run()?;
    Ok(cmd!(shell, "cargo test {options...} {excluded...} --lib linked").run()?)
}
