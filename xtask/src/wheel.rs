//! `cargo xtask wheel`.

use std::env;
use std::path::Path;

use anyhow::{Context, ensure};
use xshell::cmd;

use crate::workspace::Workspace;
use crate::{ffmpeg, packages, python, python_package};

const MOST_BYTES: u64 = 30_000_000;

/// Decodes the clips that it is given, and checks whose FFmpeg did.
const TRIAL: &str = "
import sys, framestride
for clip in sys.argv[1:]:
    frames = framestride.VideoDecoder(clip)[:].numpy()
    assert frames.shape == (5, 3, 64, 96) and abs(frames.mean((0, 2, 3)) - [0, 0, 255]).max() < 3
loaded = {line.split()[-1] for line in open('/proc/self/maps') if '/libav' in line or 'dav1d' in line}
assert loaded and all('framestride.libs' in path for path in loaded), loaded
";

pub(crate) fn build(workspace: &Workspace) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "bundle", "clips"])?;
    let (python, ffmpeg) =
        (python::with_requirements(workspace, "wheel")?, ffmpeg::decode_only(workspace)?);
    let built = {
        // maturin finds `patchelf` on the path, and the libraries to carry on the loader's.
        let tools = python.parent().context("Python has no folder")?.to_owned();
        let path =
            [tools].into_iter().chain(env::split_paths(&shell.var("PATH")?).collect::<Vec<_>>());
        let _variables = [
            shell.push_env("PATH", env::join_paths(path)?),
            shell.push_env("PKG_CONFIG_PATH", ffmpeg.join("lib/pkgconfig")),
            shell.push_env("LD_LIBRARY_PATH", ffmpeg.join("lib")),
        ];
        python_package::build(workspace, &python, &["--release", "--auditwheel", "repair"])?
    };

    let scratch = shell.create_temp_dir()?;
    let unpacked = scratch.path().join("unpacked");
    cmd!(shell, "{python} -m wheel unpack {built} --dest {unpacked}").ignore_stdout().run()?;
    let root = shell.read_dir(unpacked)?.pop().context("the wheel is empty")?;
    let licences = shell.create_dir(root.join("framestride/licences"))?;
    ffmpeg::copy_licences(workspace, &ffmpeg, &licences)?;
    shell.remove_path(workspace.folder("wheel")?)?;
    let folder = workspace.folder("wheel")?;
    cmd!(shell, "{python} -m wheel pack {root} --dest-dir {folder}").ignore_stdout().run()?;

    let wheel = shell.read_dir(folder)?.pop().context("no wheel was packed")?;
    let bytes = wheel.metadata()?.len();
    ensure!(bytes <= MOST_BYTES, "the wheel has {bytes} bytes, and may have {MOST_BYTES}");
    try_in(scratch.path(), workspace, &wheel)?;
    println!(
        "{} has {:.1} MB, and decodes with its own FFmpeg",
        wheel.display(),
        bytes as f64 / 1e6
    );
    Ok(())
}

/// Installs the wheel in a new environment outside the checkout.
fn try_in(folder: &Path, workspace: &Workspace, wheel: &Path) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    let _inside = shell.push_dir(folder);
    let clips = [("libx264", "h264.mp4"), ("libaom-av1", "av1.mkv")];
    for (encoder, name) in clips {
        cmd!(shell, "ffmpeg -v error -f lavfi -i color=blue:s=96x64:d=0.2 -c:v {encoder} {name}")
            .run()?;
    }
    cmd!(shell, "python3 -m venv new").run()?;
    let (python, names) = (folder.join("new/bin/python"), clips.map(|(_, name)| name));
    cmd!(shell, "{python} -m pip install --quiet --disable-pip-version-check {wheel}").run()?;
    Ok(cmd!(shell, "{python} -c {TRIAL} {names...}").quiet().run()?)
}
