//! `cargo xtask package`: checks that each library builds alone, and that the packed crates and the
//! git repository can be installed outside the checkout.

use std::path::Path;

use anyhow::{Context, ensure};
use xshell::cmd;

use crate::workspace::Workspace;
use crate::{packages, python_package, readme};

/// The crates that users depend on.
pub(crate) const LIBRARIES: [&str; 9] = [
    "core-types",
    "core-tensor",
    "core-fft",
    "media-picture",
    "video-frame",
    "model-pte",
    "vulkan-compute",
    "cuda-adapter",
    "hip-fft",
];
/// Each heavy dependency, and the only library whose dependency tree may contain it.
const EXCLUSIVE: [(&str, &str); 4] = [
    ("ffmpeg-next", "video-frame"),
    ("ash", "vulkan-compute"),
    ("cudarc", "cuda-adapter"),
    ("hip-fft", "hip-fft"),
];
const VERSION: &str = env!("CARGO_PKG_VERSION");
const MAIN_JOB: &str =
    "frames clip.mp4 --uniform 4 --size 32x32 --normalize imagenet -o frames.npy";

pub(crate) fn run(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "clips", "vulkan", "python"])?;
    let unpublished =
        ["framestride-python", "introspect", "simulated-driver", "test-support", "xtask"];
    let excluded = unpublished.map(|name| format!("--exclude={name}"));
    // `--no-verify` skips a build that `install_from_packages` does anyway.
    cmd!(shell, "cargo package --locked --workspace --no-verify {excluded...}").run()?;

    // The builds share their dependencies, and are unoptimised, as a user's first one is.
    let _variables = [
        shell.push_env("CARGO_TARGET_DIR", workspace.folder("outside")?),
        shell.push_env("CARGO_PROFILE_DEV_OPT_LEVEL", "0"),
        shell.push_env("CARGO_PROFILE_DEV_DEBUG", "false"),
        shell.push_env("CARGO_INCREMENTAL", "0"),
    ];
    LIBRARIES.iter().try_for_each(|name| check_alone(workspace, name))?;

    let url = format!("file://{}", shell.current_dir().display());
    let (example, outside) = (shell.read_file(readme::RUST_EXAMPLE)?, shell.create_temp_dir()?);
    shell.copy_file(workspace.folder_with_clip("readme")?.join("clip.mp4"), outside.path())?;
    let _inside = shell.push_dir(outside.path());
    install_from_packages(workspace)?;
    install_from_git(workspace, &url, &example)
}

fn check_alone(workspace: &Workspace, name: &str) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    cmd!(shell, "cargo check --quiet --locked --package {name}").run()?;
    if name == "core-tensor" {
        for feature in ["image", "ndarray", "safetensors"] {
            cmd!(shell, "cargo check --quiet --locked --package {name} --features {feature}")
                .run()?;
        }
    }
    let tree =
        cmd!(shell, "cargo tree --package {name} --edges normal,build --prefix none").read()?;
    let has = |other: &str| tree.lines().any(|line| line.starts_with(&format!("{other} v")));
    for (dependency, owner) in EXCLUSIVE {
        ensure!(has(dependency) == (name == owner), "only {owner} has {dependency}; see {name}");
    }
    ensure!(name != "core-tensor" || !has("cc"), "{name} must build with no C compiler");
    Ok(())
}

fn install_from_packages(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    let mut patches = Vec::new();
    for file in shell.read_dir(workspace.folder("package")?)? {
        let name = file.file_name().context("a file has a name")?.to_string_lossy();
        if let Some(name) = name.strip_suffix(&format!("-{VERSION}.crate")) {
            cmd!(shell, "tar -xzf {file}").quiet().run()?;
            let path = shell.current_dir().join(format!("{name}-{VERSION}"));
            patches.push(format!("--config=patch.crates-io.{name}.path={path:?}"));
        }
    }
    cmd!(
        shell,
        "cargo install --quiet --debug --root packed --path framestride-cli-{VERSION} {patches...}"
    )
    .run()?;
    main_job(workspace, Path::new("packed"))
}

fn install_from_git(workspace: &Workspace, url: &str, example: &str) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    cmd!(shell, "cargo install --quiet --debug --root cloned --git {url} framestride-cli").run()?;
    main_job(workspace, Path::new("cloned"))?;

    cmd!(shell, "cargo init --quiet --vcs none --name user").run()?;
    shell.write_file("src/main.rs", example)?;
    for name in ["video-frame", "core-fft", "vulkan-compute"] {
        cmd!(shell, "cargo add --quiet --git {url} {name}").run()?;
    }
    cmd!(shell, "cargo run --quiet").run()?;

    cmd!(shell, "python3 -m venv new").run()?;
    let python = shell.current_dir().join("new/bin/python");
    let requirement = format!("git+{url}#subdirectory={}", python_package::FOLDER);
    cmd!(shell, "{python} -m pip install --quiet --disable-pip-version-check {requirement}")
        .env("MATURIN_PEP517_ARGS", "--profile dev")
        .run()?;
    let script = "import framestride as fs; print(fs.fft.rfft2(fs.VideoDecoder('clip.mp4', dtype='float32')[0]))";
    Ok(cmd!(shell, "{python} -c {script}").run()?)
}

fn main_job(workspace: &Workspace, root: &Path) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    let program = shell.current_dir().join(root).join("bin/framestride");
    for device in ["cpu", "vulkan"] {
        for words in [MAIN_JOB, "fft frames.npy --real -o spectra.npy"].map(|job| job.split(' ')) {
            cmd!(shell, "{program} {words...} --device {device}").run()?;
        }
    }
    Ok(())
}
