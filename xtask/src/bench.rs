//! `cargo xtask bench`.

use std::path::{Path, PathBuf};

use xshell::cmd;

use crate::clips::Clip;
use crate::workspace::Workspace;
use crate::{packages, python, python_package, simulate};

const CLIPS: [Clip; 4] = [
    Clip { height: 720, seconds: 20, gop: 60, b_frames: 3 },
    Clip { height: 1080, seconds: 10, gop: 60, b_frames: 3 },
    Clip { height: 720, seconds: 20, gop: 250, b_frames: 3 },
    // Without B-frames every picture is a reference, so none can be skipped.
    Clip { height: 720, seconds: 10, gop: 60, b_frames: 0 },
];
/// The size and the length of a clip in a data set for training.
const SHORT_CLIP: Clip = Clip { height: 360, seconds: 4, gop: 60, b_frames: 3 };
/// A clip of an action-recognition data set.
const ACTION_CLIP: Clip = Clip { height: 252, seconds: 10, gop: 250, b_frames: 3 };
/// The file name and encoder options of the long-GOP clip's first ten seconds in other codecs.
const TRANSCODED: [(&str, &str); 3] = [
    (
        "720p-10s-hevc.mp4",
        "-t 10 -c:v libx265 -preset veryfast -b:v 2M -x265-params log-level=error",
    ),
    ("720p-10s-vp9.webm", "-t 10 -c:v libvpx-vp9 -cpu-used 5 -g 128 -b:v 2M"),
    ("720p-10s-av1.mp4", "-t 10 -c:v libsvtav1 -preset 10 -crf 35"),
];
/// Robotics data sets make every other frame a key frame, so that any frame is cheap to read.
const ROBOT_CLIP: (&str, &str) =
    ("480p-10s-av1-gop2.mp4", "-t 10 -s 640x480 -c:v libsvtav1 -preset 12 -crf 30 -g 2");

pub(crate) fn run(workspace: &Workspace, with_peers: bool) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "clips", "python", "bench"])?;
    let program = workspace.build_program()?;
    println!("Our own cost of a launch, against a driver that does nothing:");
    for device in ["cuda", "hip"] {
        (cmd!(shell, "{program} bench launch --device {device}").env("SIMULATED_IDLE", "1"))
            .envs([simulate::release_library_path(workspace)?])
            .quiet()
            .run()?;
    }
    cmd!(shell, "cargo run --quiet --locked --release --example beside_fftw").quiet().run()?;
    videos(workspace, &program, with_peers)?;
    if with_peers {
        beside_pytorch(workspace)?;
        models(workspace)?;
    }
    Ok(())
}

fn beside_pytorch(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, python) = (&workspace.shell, python::with_requirements(workspace, "peers")?);
    python_package::install_release(workspace, &python)?;
    sampling(workspace, &python)?;
    let clips = CLIPS.iter().map(|clip| clip.file(workspace)).collect::<Result<Vec<_>, _>>()?;
    cmd!(shell, "{python} benches/drop_in.py {clips...}").quiet().run()?;
    let clips = [CLIPS[2].file(workspace)?, CLIPS[0].file(workspace)?];
    cmd!(shell, "{python} benches/writing.py {clips...}").quiet().run()?;
    cmd!(shell, "{python} benches/arrays.py").quiet().run()?;
    cmd!(shell, "{python} benches/sound.py").quiet().run()?;
    cmd!(shell, "{python} benches/sound_features.py").quiet().run()?;

    let (long, short) = (CLIPS[0].file(workspace)?, SHORT_CLIP.file(workspace)?);
    Ok(cmd!(shell, "{python} benches/loader.py {short} {long}")
        .env("PYTHONPATH", Path::new(python_package::FOLDER).join("examples"))
        .quiet()
        .run()?)
}

fn models(workspace: &Workspace) -> anyhow::Result<()> {
    let (shell, python) = (&workspace.shell, python::with_requirements(workspace, "models")?);
    python_package::install_release(workspace, &python)?;
    let (folder, clip) = (workspace.empty_folder("bench-models")?, CLIPS[0].file(workspace)?);
    cmd!(shell, "{python} benches/models.py {folder} {clip}").quiet().run()?;
    Ok(cmd!(shell, "{python} benches/model_memory.py {folder}").quiet().run()?)
}

fn sampling(workspace: &Workspace, python: &Path) -> anyhow::Result<()> {
    let transcoded = |(name, options)| CLIPS[2].transcoded(workspace, name, options);
    let h264 = CLIPS[..3].iter().map(|clip| clip.file(workspace));
    let clips = h264.chain(TRANSCODED.map(transcoded)).collect::<Result<Vec<_>, _>>()?;
    let (action, robot) = (ACTION_CLIP.file(workspace)?, transcoded(ROBOT_CLIP)?);
    let script = cmd!(workspace.shell, "{python} benches/sampling.py {clips...}");
    Ok(script.arg("--action").arg(action).arg("--robot").arg(robot).quiet().run()?)
}

fn build_example(workspace: &Workspace, program: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let options = "--quiet --locked --release --package framestride-cli".split(' ');
    cmd!(workspace.shell, "cargo build {options...} --example {name}").quiet().run()?;
    Ok(program.with_file_name("examples").join(name))
}

fn videos(workspace: &Workspace, program: &Path, with_peers: bool) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    let worker = build_example(workspace, program, "timed_jobs")?;
    let clips = CLIPS.iter().map(|clip| clip.file(workspace)).collect::<Result<Vec<_>, _>>()?;
    let (first, short) = (&clips[0].clone(), SHORT_CLIP.file(workspace)?);
    let (python, flag) = if with_peers {
        (python::with_requirements(workspace, "peers")?, Some("--peers"))
    } else {
        ("python3".into(), None)
    };
    cmd!(shell, "{python} benches/video.py {flag...} {program} {clips...}").quiet().run()?;
    if with_peers {
        cmd!(shell, "{python} benches/video_jobs.py {worker} {first} {short}").quiet().run()?;
    }
    Ok(cmd!(shell, "{python} benches/long_videos.py {program} {worker} {short}").quiet().run()?)
}
