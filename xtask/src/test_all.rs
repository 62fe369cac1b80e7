//! `cargo xtask test-all`.

use std::env;
use std::time::Instant;

use xshell::cmd;

use crate::workspace::Workspace;
use crate::{packages, python, shaders, simulate};

pub(crate) fn run(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, start) = (&workspace.shell, Instant::now());
    packages::install(shell, &["build", "clips", "vulkan", "hip", "python"])?;

    let python = python::with_requirements(workspace, "lint")?;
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
    let hip = |words: &str| {
        let words = words.split(' ');
        // Debian puts ROCm's headers and libraries among all the others.
        let root = env::var_os("HIP_PATH").unwrap_or_else(|| "/usr".into());
        cmd!(shell, "cargo {words...}").env("HIP_PATH", root).run()
    };
    hip("clippy --locked --package hip-fft --features linked -- --deny warnings")?;
    hip("test --locked --package hip-fft --features linked")?;
    cmd!(shell, "cargo test --locked --workspace --test every_device")
        .envs([simulate::library_path(workspace)?])
        .env("FRAMESTRIDE_EXPECT_DEVICES", "cuda,hip")
        // Debian's layer times out on its own state when the host signals a timeline semaphore,
        // as a wait for another GPU does: Vulkan-ValidationLayers, pull request 8519.
        .env("FRAMESTRIDE_VULKAN_VALIDATION", "0")
        .run()?;
    shaders::build(workspace)?;

    println!("\nAll passed, in {} s.", start.elapsed().as_secs());
    Ok(())
}
