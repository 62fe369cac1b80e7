//! `cargo xtask gpu-report`: the folder that tests and times the product on another machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use xshell::cmd;

use crate::clips::Clip;
use crate::workspace::Workspace;
use crate::{packages, python, python_package, simulate, wheel};

const SOURCE: &str = "gpu-report";
const MAX_BYTES: u64 = 55 << 20;

/// The H.264 clips that the report times. The clips of `TRANSCODED` are made from the second one.
const TIMED: [(&str, Clip); 3] = [
    ("h264-256p.mp4", Clip { height: 252, seconds: 10, gop: 250, b_frames: 3 }),
    ("h264-720p.mp4", Clip { height: 720, seconds: 10, gop: 60, b_frames: 3 }),
    ("h264-1080p.mp4", Clip { height: 1080, seconds: 8, gop: 60, b_frames: 3 }),
];
const TRANSCODED: [(&str, &str); 8] = [
    (
        "hevc-720p.mp4",
        "-c:v libx265 -preset superfast -g 60 -b:v 1500k -x265-params log-level=none",
    ),
    ("vp9-720p.webm", "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 60 -b:v 1500k"),
    ("av1-720p.mp4", "-c:v libaom-av1 -usage realtime -cpu-used 8 -g 60 -b:v 1500k"),
    ("h264-cropped.mkv", "-t 2 -s 426x238 -c:v libx264 -g 20 -x264-params open-gop=1"),
    ("h264-interlaced.ts", "-t 2 -s 640x480 -c:v libx264 -g 20 -flags +ildct+ilme"),
    (
        "hevc-10-bit.mp4",
        "-t 2 -s 640x360 -pix_fmt yuv420p10le -c:v libx265 -g 20 -x265-params log-level=none",
    ),
    ("vp9-odd-size.webm", "-t 2 -s 427x241 -c:v libvpx-vp9 -deadline realtime -g 20"),
    ("vp8.webm", "-t 2 -s 640x360 -c:v libvpx -deadline realtime -g 20"),
];

pub(crate) fn build(workspace: &Workspace) -> anyhow::Result<()> {
    let folder = assemble(workspace, &wheel::build(workspace)?, "gpu-report")?;
    add_clips(workspace, &folder, &TIMED, &TRANSCODED)?;
    let bytes = size(&folder)?;
    ensure!(bytes <= MAX_BYTES, "the folder has {bytes} bytes, and may have {MAX_BYTES}");
    println!(
        "{} holds {:.1} MiB. Copy it to the machine with the GPU, and start its script `run`.",
        folder.display(),
        bytes as f64 / 1_048_576.0
    );
    Ok(())
}

/// Runs the report's script with the tests' wheel: on a Vulkan emulator, on the simulated driver,
/// and on the CPU.
pub(crate) fn test(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, python) = (&workspace.shell, python::interpreter(workspace, "test")?);
    let folder = assemble(workspace, &python_package::latest_wheel(workspace)?, "gpu-report-test")?;
    add_clips(workspace, &folder, &TIMED[..1], &[])?;
    Ok(cmd!(shell, "{python} -m pytest --quiet -p no:cacheprovider {SOURCE}/tests")
        .envs([simulate::debug_library_path(workspace)?])
        .env("REPORT_FOLDER", folder)
        .run()?)
}

fn assemble(workspace: &Workspace, wheel: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let shell = &workspace.shell;
    let folder = workspace.empty_folder(name)?;
    shell.copy_file(Path::new(SOURCE).join("run"), &folder)?;
    for (inner, wanted) in [("report", "py"), ("models", "zip")] {
        let copies = shell.create_dir(folder.join(inner))?;
        for file in shell.read_dir(Path::new(SOURCE).join(inner))? {
            if file.extension().is_some_and(|extension| extension == wanted) {
                shell.copy_file(file, &copies)?;
            }
        }
    }
    shell.copy_file(wheel, &folder)?;
    Ok(folder)
}

fn add_clips(
    workspace: &Workspace,
    folder: &Path,
    timed: &[(&str, Clip)],
    transcoded: &[(&str, &str)],
) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["clips"])?;
    let clips = shell.create_dir(folder.join("clips"))?;
    for (name, clip) in timed {
        shell.copy_file(clip.file(workspace)?, clips.join(name))?;
    }
    for (name, options) in transcoded {
        shell.copy_file(TIMED[1].1.transcoded(workspace, name, options)?, clips.join(name))?;
    }
    Ok(())
}

fn size(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum();
    }
    Ok(path.metadata()?.len())
}
