//! `framestride repack`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use video_frame::{RepackJob, RepackOptions, Repacked, Stage};

use crate::device_choice::ThreadOptions;
use crate::{print_message, progress, values};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// Videos, and folders to search for them
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The folder for the copies, which are named NAME.mp4
    #[arg(short = 'o', long = "output", value_name = "FOLDER")]
    folder: PathBuf,
    /// The maximum length of the shorter side, in pixels [default: 256]
    #[arg(long, value_name = "N", value_parser = values::count)]
    shorter_side: Option<usize>,
    /// The maximum number of frames from one key frame to the next [default: 16]
    #[arg(long, value_name = "N", value_parser = values::count)]
    key_interval: Option<usize>,
    /// The quality, from 0 (worst) to 100 (best) [default: 55]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    quality: Option<u32>,
    /// h264, hevc, vp9, av1, or an encoder of FFmpeg's [default: h264]
    #[arg(long, value_name = "NAME")]
    codec: Option<String>,
    /// Accept a truncated file, and repack the part that is there
    #[arg(long)]
    allow_truncated: bool,
    #[command(flatten)]
    threads: ThreadOptions,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<()> {
    arguments.threads.apply();
    let mut options = RepackOptions::new().allow_truncated(arguments.allow_truncated);
    options = arguments.shorter_side.into_iter().fold(options, RepackOptions::shorter_side);
    options = arguments.key_interval.into_iter().fold(options, RepackOptions::key_interval);
    options = arguments.quality.into_iter().fold(options, RepackOptions::quality);
    options = arguments.codec.iter().fold(options, RepackOptions::codec);
    let jobs = RepackJob::plan(&arguments.files, &arguments.folder)?;
    let outcomes = progress::follow(Stage::Repacking, || options.run(&jobs))?;
    let count = |kind| outcomes.iter().flatten().filter(|&&own| own == kind).count();
    let (written, kept) = (count(Repacked::Written), count(Repacked::Kept));
    outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(print_message);
    writeln!(io::stdout(), "{written} written, {kept} already there")?;
    let bad = jobs.len() - written - kept;
    ensure!(bad == 0, "{bad} of {} videos could not be repacked", jobs.len());
    Ok(())
}
