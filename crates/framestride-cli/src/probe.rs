//! `framestride probe`.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;
use video_frame::VideoDecoder;

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// The video
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let video = VideoDecoder::open(&arguments.file)?;
    let metadata = video.metadata();
    let mut out = io::stdout().lock();
    if arguments.json {
        let object = json!({
            "num_frames": metadata.num_frames,
            "width": metadata.width,
            "height": metadata.height,
            "frame_rate": metadata.frame_rate,
            "duration_seconds": metadata.duration_seconds,
            "codec": metadata.codec,
            "stream_index": metadata.stream_index,
        });
        return Ok(writeln!(out, "{object:#}")?);
    }
    writeln!(out, "frames    {}", metadata.num_frames)?;
    writeln!(out, "size      {}x{}", metadata.width, metadata.height)?;
    if let Some((rate, seconds)) = metadata.frame_rate.zip(metadata.duration_seconds) {
        writeln!(out, "rate      {rate:.3} frames/s")?;
        writeln!(out, "duration  {seconds:.3} s")?;
    }
    writeln!(out, "codec     {}", metadata.codec)?;
    Ok(writeln!(out, "stream    {}", metadata.stream_index)?)
}
