//! The options that name a video.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use video_frame::{Error, Source, Stage, VideoDecoder, VideoOptions};

use crate::{progress, values};

#[derive(Debug, clap::Args)]
pub(crate) struct InputOptions {
    /// A file, a folder of images, a URL, or - for standard input
    pub(crate) file: PathBuf,
    /// The stream's number, as probe lists it [default: the best]
    #[arg(long, visible_alias = "stream-index", value_name = "N")]
    pub(crate) stream: Option<usize>,
    /// Keep the frame index in this file, so that a long stream is scanned only once
    #[arg(long, value_name = "FILE")]
    pub(crate) index_file: Option<PathBuf>,
    /// Accept a truncated file, and treat the end of its data as the end of the stream
    #[arg(long)]
    pub(crate) allow_truncated: bool,
    /// The frame rate of a folder of images, in frames per second [default: 25]
    #[arg(long, value_name = "RATE", value_parser = values::positive)]
    frame_rate: Option<f64>,
}

/// The source that a command-line argument names: standard input, a URL or a path. A file that
/// exists is never taken for a URL.
pub(crate) fn source(word: &Path) -> anyhow::Result<Source> {
    let has_scheme = |text: &&str| {
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        !scheme.is_empty() && scheme.chars().all(|letter| letter.is_ascii_alphanumeric())
    };
    if word == Path::new("-") {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).context("standard input")?;
        return Ok(Source::bytes(bytes));
    }
    let url = word.to_str().filter(has_scheme).filter(|_| !word.exists());
    Ok(url.map_or_else(|| Source::path(word), Source::url))
}

impl InputOptions {
    pub(crate) fn open(&self, options: VideoOptions) -> anyhow::Result<VideoDecoder> {
        self.open_source(&source(&self.file)?, options)
    }

    pub(crate) fn open_source(
        &self,
        source: &Source,
        options: VideoOptions,
    ) -> anyhow::Result<VideoDecoder> {
        let options = self.stream.into_iter().fold(options, VideoOptions::stream);
        let options = self.frame_rate.into_iter().fold(options, VideoOptions::frame_rate);
        let options = options.allow_truncated(self.allow_truncated);
        let scan = || progress::follow(Stage::Indexing, || options.open(source.clone()));
        let Some(path) = &self.index_file else { return Ok(scan()?) };
        let saved = fs::read(path).unwrap_or_default();
        let video = match options.clone().index_bytes(&saved[..]).open(source.clone()) {
            Err(Error::StaleIndex { .. }) => scan(),
            outcome => outcome,
        }?;
        if video.index_bytes()? != saved {
            video.save_index(path)?;
        }
        Ok(video)
    }
}
