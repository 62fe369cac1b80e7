//! `cargo xtask bench`.

use xshell::cmd;

use crate::clips::Clip;
use crate::workspace::Workspace;
use crate::{packages, python, simulate};

const CLIPS: [Clip; 4] = [
    Clip { height: 720, seconds: 20, group: 60, b_frames: 3 },
    Clip { height: 1080, seconds: 10, group: 60, b_frames: 3 },
    Clip { height: 720, seconds: 20, group: 250, b_frames: 3 },
    // Every picture is a reference, so none can be skipped.
    Clip { height: 720, seconds: 10, group: 60, b_frames: 0 },
];

pub(crate) fn run(workspace: &Workspace, with_peers: bool) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["build", "clips", "python", "bench"])?;
    let program = workspace.build_program()?;
    println!("Our own cost of a launch, against a driver that does nothing:");
    for device in ["cuda", "hip"] {
        (cmd!(shell, "{program} bench launch --device {device}").env("SIMULATED_IDLE", "1"))
            .envs([simulate::library_path(workspace)?])
            .quiet()
            .run()?;
    }
    cmd!(shell, "cargo run --quiet --locked --release --example beside_fftw").quiet().run()?;
    let clips = CLIPS.iter().map(|clip| clip.file(workspace)).collect::<Result<Vec<_>, _>>()?;
    let (python, flag) = if with_peers {
        (python::with_requirements(workspace, "peers")?, Some("--peers"))
    } else {
        ("python3".into(), None)
    };
    Ok(cmd!(shell, "{python} benches/video.py {flag...} {program} {clips...}").quiet().run()?)
}
