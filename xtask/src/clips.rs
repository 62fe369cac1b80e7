//! Generated H.264 clips that cost about as much to decode as camera footage does.

use std::fs;
use std::path::PathBuf;

use xshell::cmd;

use crate::workspace::Workspace;

#[derive(Clone, Copy)]
pub(crate) struct Clip {
    pub(crate) height: u32,
    pub(crate) seconds: u32,
    /// The GOP size: the number of frames from one key frame to the next.
    pub(crate) gop: u32,
    pub(crate) b_frames: u32,
}

impl Clip {
    /// The path of the clip, which is encoded at its first use.
    pub(crate) fn file(self, workspace: &Workspace) -> anyhow::Result<PathBuf> {
        let Self { height, seconds, gop, b_frames } = self;
        let folder = workspace.folder("clips")?;
        let path = folder.join(format!("{height}p-{seconds}s-gop{gop}-b{b_frames}.mp4"));
        if path.exists() {
            return Ok(path);
        }
        eprintln!("Generating {}", path.display());
        let width = height * 16 / 9;
        // The view pans in a circle over a fractal, with a moving test card and noise on top.
        let scene = format!(
            "mandelbrot=size={}x{}:rate=30:start_scale=0.4,trim=end_frame=1,format=yuv420p,\
             loop=-1:1,setpts=N/30/TB,crop={width}:{height}:'(iw-ow)*(1+cos(t))/2':'(ih-oh)*(1+sin(t))/2'[ground];\
             testsrc2=size={}x{}:rate=30[card];\
             [ground][card]overlay='(W-w)*t/{seconds}':'(H-h)*abs(sin(t))',noise=alls=5:allf=t",
            width * 3 / 2,
            height * 3 / 2,
            width / 4,
            height / 4,
        );
        // 0.1 bits for each pixel: 2.8 Mbit/s at 720p.
        let bit_rate = width * height * 3;
        let options = format!(
            "-t {seconds} -r 30 -c:v libx264 -preset veryfast -refs 3 -b:v {bit_rate} -bf {b_frames} \
             -g {gop} -sc_threshold 0 -pix_fmt yuv420p -colorspace bt709"
        );
        // An interrupted run must not leave a short clip under the final name.
        let partial = folder.join("partial.mp4");
        let ffmpeg = cmd!(workspace.shell, "ffmpeg -nostdin -v error -y -filter_complex {scene}");
        ffmpeg.args(options.split_whitespace()).arg(&partial).quiet().run()?;
        fs::rename(partial, &path)?;
        Ok(path)
    }

    /// The path of the clip in another encoding, which is made at its first use. The extension of
    /// `name` selects the container.
    pub(crate) fn transcoded(
        self,
        workspace: &Workspace,
        name: &str,
        options: &str,
    ) -> anyhow::Result<PathBuf> {
        let (source, folder) = (self.file(workspace)?, workspace.folder("clips")?);
        let (path, partial) = (folder.join(name), folder.join(format!("partial-{name}")));
        if !path.exists() {
            eprintln!("Generating {}", path.display());
            let ffmpeg = cmd!(workspace.shell, "ffmpeg -nostdin -v error -y -i {source}");
            ffmpeg.args(options.split_whitespace()).arg(&partial).quiet().run()?;
            fs::rename(partial, &path)?;
        }
        Ok(path)
    }
}
