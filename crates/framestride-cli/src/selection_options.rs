//! The options that choose frames.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use clap::{ArgGroup, ValueEnum};
use video_frame::{ClipSampler, PastEnd, Selection};

use crate::values::{self, Parsed};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Which frames")]
#[command(group(ArgGroup::new("selection").multiple(true).required(true)))]
#[command(group(ArgGroup::new("way")))]
#[command(group(ArgGroup::new("sampler")))]
pub(crate) struct SelectionOptions {
    /// The frames with these indices, counted from 0, in this order; repeats are allowed
    #[arg(long, groups = ["selection", "way"], value_name = "3,1,3", value_delimiter = ',', value_parser = values::index)]
    indices: Vec<usize>,
    /// The frames that are displayed at these times, in seconds or as 1:30.5
    #[arg(long, groups = ["selection", "way"], value_name = "0,2.5", value_delimiter = ',', allow_hyphen_values = true, value_parser = values::time)]
    times: Vec<f64>,
    /// This many frames, spread evenly from the first to the last
    #[arg(long, groups = ["selection", "way"], value_name = "N")]
    uniform: Option<usize>,
    /// A Python slice of the frames
    #[arg(long, groups = ["selection", "way"], value_name = "A:B:STEP", allow_hyphen_values = true, value_parser = parse_slice)]
    range: Option<Selection>,
    /// Every frame
    #[arg(long, groups = ["selection", "way"])]
    all: bool,
    /// The key frames, which decode without any other frame
    #[arg(long, groups = ["selection", "way"])]
    key_frames: bool,
    /// Sample the video at this many frames per second
    #[arg(long, groups = ["selection", "way", "rate"], value_name = "RATE", value_parser = values::positive)]
    fps: Option<f64>,
    /// Raise the rate of --fps if it gives fewer frames than this
    #[arg(long, requires = "rate", value_name = "N", value_parser = values::count)]
    min_frames: Option<usize>,
    /// Lower the rate of --fps if it gives more frames than this
    #[arg(long, requires = "rate", value_name = "N", value_parser = values::count)]
    max_frames: Option<usize>,
    /// The frames that are displayed in this time range; or the range that --fps samples, or in
    /// which clips start
    #[arg(long, group = "selection", value_name = "A..B", value_parser = values::period)]
    #[arg(conflicts_with_all = ["indices", "times", "uniform", "range", "all", "key_frames"])]
    during: Option<Range<f64>>,
    /// This many clips, spread evenly
    #[arg(long, groups = ["selection", "way", "sampler"], value_name = "N")]
    clips: Option<usize>,
    /// This many clips, which start at random
    #[arg(long, groups = ["selection", "way", "sampler"], value_name = "N")]
    random_clips: Option<usize>,
    /// Start a clip every this many seconds
    #[arg(long, groups = ["selection", "way", "sampler"], value_name = "SECONDS", value_parser = values::positive)]
    clips_every: Option<f64>,
    /// The number of frames in each clip [default: 1]
    #[arg(long, visible_alias = "num-frames-per-clip", requires = "sampler", value_name = "N", value_parser = values::count)]
    clip_frames: Option<usize>,
    /// The step within a clip: in frames, or in seconds as 0.5s [default: 1]
    #[arg(long, requires = "sampler", value_name = "STEP", value_parser = parse_stride)]
    clip_stride: Option<Stride>,
    /// How to handle a clip that runs past the end: repeat the last frame, wrap around, or fail
    /// [default: repeat]
    #[arg(long, visible_alias = "policy", requires = "sampler", ignore_case = true)]
    past_end: Option<Ending>,
    /// Let each frame, or each clip, move by up to this time to where it is faster to decode
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true, value_parser = parse_tolerance)]
    within: Option<f64>,
    /// The seed of random clips, crops and flips [default: a new one for each run]
    #[arg(long, value_name = "N", default_value_t = fresh_seed(), hide_default_value = true)]
    pub(crate) seed: u64,
}

#[derive(Clone, Copy, Debug)]
enum Stride {
    Frames(usize),
    Seconds(f64),
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Ending {
    #[value(alias = "repeat_last")]
    Repeat,
    Wrap,
    #[value(alias = "error")]
    Fail,
}

/// The keys of the standard library's hasher come from the operating system's random source.
pub(crate) fn fresh_seed() -> u64 {
    RandomState::new().hash_one(())
}

fn parse_stride(text: &str) -> Parsed<Stride> {
    match text.strip_suffix('s') {
        Some(seconds) => values::positive(seconds).map(Stride::Seconds),
        None => values::count(text).map(Stride::Frames),
    }
    .map_err(|_| "expected a step above 0: frames such as 2, or seconds such as 0.5s")
}

fn parse_tolerance(text: &str) -> Parsed<f64> {
    let text = text.trim().strip_suffix('s').unwrap_or(text);
    (values::time(text).or_else(|_| values::positive(text)).ok().filter(|&seconds| seconds >= 0.0))
        .ok_or("expected seconds, 0 or more, such as 0.5")
}

fn parse_slice(text: &str) -> Parsed<Selection> {
    let part = |part: &str| if part.is_empty() { Some(None) } else { part.parse().ok().map(Some) };
    match text.split(':').map(str::trim).map(part).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[start, stop]) => Ok(Selection::slice(start, stop, 1)),
        Some(&[_, _, Some(0)]) => Err("the step cannot be zero"),
        Some(&[start, stop, step]) => Ok(Selection::slice(start, stop, step.unwrap_or(1))),
        _ => Err("expected a Python slice, such as 10:50, -8: or ::2"),
    }
}

impl SelectionOptions {
    /// Whether any frames are named. Clap makes sure of it, except for `run`.
    pub(crate) fn is_given(&self) -> bool {
        !self.is_sequential()
            || self.all
            || self.key_frames
            || self.range.is_some()
            || self.fps.is_some()
            || self.during.is_some()
    }

    /// Gives `--clip-frames` another default.
    pub(crate) fn or_clip_frames(self, frames: Option<usize>) -> Self {
        Self { clip_frames: self.clip_frames.or(frames), ..self }
    }

    /// Whether the frames come in the video's own order, or its reverse, and may be very many.
    pub(crate) fn is_sequential(&self) -> bool {
        self.indices.is_empty()
            && self.times.is_empty()
            && self.uniform.is_none()
            && self.sampler(0).is_none()
    }

    pub(crate) fn selection(&self, seed: u64) -> Selection {
        let during = self.during.clone().unwrap_or(0.0..f64::INFINITY);
        let frames = self.min_frames.unwrap_or(0)..=self.max_frames.unwrap_or(usize::MAX);
        let exact = (self.range.clone().or(self.sampler(seed).map(Into::into)))
            .or(self.uniform.map(Selection::uniform))
            .or(self.fps.map(|rate| Selection::resampled_between(rate, during.clone(), frames)))
            .or(self.all.then(Selection::all))
            .or(self.key_frames.then(Selection::key_frames))
            .or((!self.indices.is_empty()).then(|| self.indices.clone().into()))
            .or((!self.times.is_empty()).then(|| Selection::times(self.times.clone())))
            .unwrap_or_else(|| Selection::during(during));
        self.within.into_iter().fold(exact, Selection::within)
    }

    fn sampler(&self, seed: u64) -> Option<ClipSampler> {
        let sampler = (self.clips.map(ClipSampler::regular))
            .or(self.random_clips.map(|clips| ClipSampler::random(clips, seed)))
            .or(self.clips_every.map(ClipSampler::every))?
            .frames(self.clip_frames.unwrap_or(1))
            .past_end(match self.past_end {
                None | Some(Ending::Repeat) => PastEnd::RepeatLast,
                Some(Ending::Wrap) => PastEnd::Wrap,
                Some(Ending::Fail) => PastEnd::Fail,
            });
        let sampler = match self.clip_stride {
            None => sampler,
            Some(Stride::Frames(frames)) => sampler.stride(frames),
            Some(Stride::Seconds(seconds)) => sampler.stride_seconds(seconds),
        };
        Some(self.during.clone().into_iter().fold(sampler, ClipSampler::starting_during))
    }
}
