//! `cargo xtask demo`.

use std::ffi::OsString;
use std::path;
use std::time::Instant;

use xshell::cmd;

use crate::clips::Clip;
use crate::packages;
use crate::workspace::Workspace;

const CLIP: Clip = Clip { height: 720, seconds: 10, gop: 60, b_frames: 3 };

pub(crate) fn run(workspace: &Workspace, file: Option<&OsString>) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, if file.is_some() { &["build"] } else { &["build", "clips"] })?;
    let program = workspace.build_program()?;
    let video = match file {
        Some(file) => path::absolute(file)?,
        None => CLIP.file(workspace)?,
    };
    let folder = workspace.folder("demo")?;
    let (tensor, sheet) = (folder.join("frames.npy"), folder.join("frames.png"));
    let frames = || cmd!(shell, "{program} frames {video} --uniform 16 --size 224x224").quiet();

    let start = Instant::now();
    frames().args(["--dtype", "f32", "--normalize", "imagenet", "-o"]).arg(&tensor).run()?;
    let milliseconds = start.elapsed().as_millis();
    frames().arg("-o").arg(&sheet).run()?;
    let spectrum = folder.join("spectrum.png");
    cmd!(shell, "{program} spectrum {video} -o {spectrum}").quiet().run()?;

    println!("\n16 frames of {} became a tensor in {milliseconds} ms.", video.display());
    println!("  tensor         {} (f32, [16, 3, 224, 224], normalised)", tensor.display());
    println!("  contact sheet  {}", sheet.display());
    println!("  spectrum       {} (of the first frame)", spectrum.display());
    println!("  program        {}", program.display());
    Ok(())
}
