//! Rewriting a data set so that it is cheap to sample.

mod plan;

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};

use core_tensor::{Queue, num_threads};
use core_types::internal::for_each;

pub use self::plan::{RepackJob, VIDEO_EXTENSIONS};
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::index::saved::Identity;
use crate::progress::{Stage, Watcher};
use crate::source::Media;
use crate::write::{Excerpt, identity};
use crate::{
    ContainerMetadata, Destination, FrameFormat, Selection, Source, VideoDecoder, VideoEncoding,
    VideoOptions, VideoWriter,
};

/// The prefix of the comment tag that identifies a repacked copy. The rest of the tag records its
/// source and its settings.
const MARK: &str = "framestride repack";

/// Options for repacking, which rewrites videos smaller, with frequent key frames, and tuned for
/// fast decoding.
///
/// Frames keep their indices and their times, and samples keep their times, so existing labels stay
/// valid.
///
/// ```no_run
/// use video_frame::{RepackJob, RepackOptions};
///
/// let jobs = RepackJob::plan(&["videos"], "packed")?;
/// for outcome in RepackOptions::new().shorter_side(320).run(&jobs)? {
///     outcome?;
/// }
/// # Ok::<(), video_frame::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct RepackOptions {
    shorter_side: usize,
    key_interval: usize,
    quality: u32,
    codec: String,
    allows_truncated: bool,
}

/// The outcome for a video that was repacked successfully.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Repacked {
    /// Its copy was written.
    Written,
    /// An earlier run had written its copy, with the same settings.
    Kept,
}

impl Default for RepackOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl RepackOptions {
    /// The defaults: H.264 at quality 55, with a shorter side of 256 and a key frame every 16
    /// frames.
    pub fn new() -> Self {
        Self {
            shorter_side: 256,
            key_interval: 16,
            quality: 55,
            codec: "h264".into(),
            allows_truncated: false,
        }
    }

    /// Sets the largest length of the shorter side, in pixels. A smaller video is not enlarged.
    /// Both sides are rounded to even numbers.
    pub fn shorter_side(self, pixels: usize) -> Self {
        Self { shorter_side: pixels, ..self }
    }

    /// Sets the largest number of frames from one key frame to the next.
    pub fn key_interval(self, frames: usize) -> Self {
        Self { key_interval: frames, ..self }
    }

    /// As [`VideoEncoding::quality`].
    pub fn quality(self, quality: u32) -> Self {
        Self { quality, ..self }
    }

    /// As [`VideoEncoding::codec`].
    pub fn codec(self, name: impl Into<String>) -> Self {
        Self { codec: name.into(), ..self }
    }

    /// Sets whether a truncated file is repacked as far as it goes. If not, its job fails.
    pub fn allow_truncated(self, is_allowed: bool) -> Self {
        Self { allows_truncated: is_allowed, ..self }
    }

    /// Runs the jobs in parallel, and returns the outcome of each. A bad file does not stop the
    /// other jobs.
    ///
    /// A copy appears only when it is complete, so an interrupted run can simply be repeated. A
    /// copy is written again if its source or the settings have changed. No other file is ever
    /// replaced.
    ///
    /// # Errors
    /// If the settings are invalid, the disk is full, or the call is cancelled.
    pub fn run(&self, jobs: &[RepackJob]) -> Result<Vec<Result<Repacked>>> {
        self.check()?;
        let sizes = Vec::from_iter(
            jobs.iter().map(|job| fs::metadata(&job.source).map_or(0, |of| of.len())),
        );
        let (watcher, done, total) = (Watcher::current(), AtomicU64::new(0), sizes.iter().sum());
        let mut outcomes = Vec::from_iter(jobs.iter().map(|_| Err(Error::Cancelled)));
        // The largest go first, so that the threads finish together.
        let mut tasks = Vec::from_iter(jobs.iter().zip(sizes).zip(&mut outcomes));
        tasks.sort_by_key(|((_, size), _)| std::cmp::Reverse(*size));
        let is_stopped = std::sync::atomic::AtomicBool::new(false);
        for_each(tasks.into_iter().enumerate(), |(at, ((job, size), outcome))| {
            let counted = AtomicU64::new(0);
            let progress = |frames: u64, all: u64| {
                let bytes = (u128::from(size) * u128::from(frames) / u128::from(all.max(1))) as u64;
                let more = bytes - counted.swap(bytes, Ordering::Relaxed);
                watcher.report(
                    Stage::Repacking,
                    done.fetch_add(more, Ordering::Relaxed) + more,
                    Some(total),
                )
            };
            if !is_stopped.load(Ordering::Relaxed) && progress(0, 1).is_ok() {
                let threads = num_threads().div_ceil(jobs.len() - at);
                *outcome = watcher.enter(|| self.repack(job, threads, &progress));
                is_stopped.fetch_or(outcome.as_ref().is_err_and(ends_the_run), Ordering::Relaxed);
                // A cancellation here can be ignored, because the next job sees it too.
                let _ = progress(1, 1);
            }
        });
        let fatal = outcomes
            .iter()
            .enumerate()
            .filter(|(_, outcome)| outcome.as_ref().is_err_and(ends_the_run));
        match fatal
            .min_by_key(|(_, outcome)| matches!(outcome, Err(Error::Cancelled)))
            .map(|(at, _)| at)
        {
            Some(at) => outcomes.swap_remove(at).map(|_| Vec::new()),
            None => Ok(outcomes),
        }
    }

    fn encoding(&self) -> VideoEncoding {
        let mut encoding = VideoEncoding::new()
            .codec(&self.codec)
            .quality(self.quality)
            .key_interval(self.key_interval);
        encoding.favours_decoding_speed = true;
        encoding
    }

    /// Validates the settings first, so that a wrong setting is not reported as an error in every
    /// file.
    fn check(&self) -> Result<()> {
        let reason = match VideoWriter::create(Destination::bytes("mp4"), 25.0, &self.encoding()) {
            _ if self.shorter_side < 2 => "the shorter side is at least 2".into(),
            Err(Error::InvalidRequest { reason, .. }) => reason,
            outcome => return outcome.map(drop),
        };
        Err(core_tensor::Error::invalid("repack", reason).into())
    }

    fn repack(
        &self,
        job: &RepackJob,
        threads: usize,
        progress: &dyn Fn(u64, u64) -> Result<(), Fault>,
    ) -> Result<Repacked> {
        let (source, name) = (Source::path(&job.source), job.destination.display().to_string());
        let comment = self.comment(&source).map_err(|fault| fault.in_video(&source))?;
        if let Some(older) = identity(&job.destination) {
            let tags = ContainerMetadata::read(&job.destination).map(|container| container.tags);
            match tags.as_ref().ok().and_then(|tags| tags.get("comment")) {
                _ if Some(older) == identity(&job.source) => {
                    return Err(Error::request(&source, "its copy would replace it"));
                }
                Some(own) if *own == comment => return Ok(Repacked::Kept),
                Some(own) if own.starts_with(MARK) => {}
                _ => {
                    return Err(Error::request(
                        &source,
                        format!("{name} exists, and was not written by repack"),
                    ));
                }
            }
        }
        let video = VideoOptions::new()
            .allow_truncated(self.allows_truncated)
            .open_on_threads(&source, threads)?;
        let [width, height] = self.size(&video)?;
        let folder = job.destination.parent().map_or(Ok(()), fs::create_dir_all);
        folder.map_err(|cause| Error::Io { name, cause })?;
        let excerpt = Excerpt {
            video: &video,
            selection: &Selection::all(),
            format: &FrameFormat::rgb().size(width, height),
            queue: &Queue::cpu(),
            encoding: &self.encoding(),
            threads,
            comment: Some(comment),
            is_whole: true,
        };
        excerpt
            .save(Destination::path(&job.destination).format("mp4"), progress)
            .map(|_| Repacked::Written)
    }

    fn comment(&self, source: &Source) -> Result<String, Fault> {
        let Self { shorter_side, key_interval, quality, codec, .. } = self;
        let file = Identity::of(&Media::open(source)?, 0)?.fingerprint();
        Ok(format!(
            "{MARK} of {file}: {codec}, side {shorter_side}, keys {key_interval}, quality {quality}"
        ))
    }

    /// The size of the copy, which has the source's display aspect ratio and square pixels.
    fn size(&self, video: &VideoDecoder) -> Result<[usize; 2]> {
        let (metadata, aspect) = (video.metadata(), video.pixel_aspect()?);
        let extent = [(metadata.width, aspect[0]), (metadata.height, aspect[1])]
            .map(|(side, pixel)| side as f64 * f64::from(pixel));
        let shorter = self.shorter_side.min(metadata.width).min(metadata.height) & !1;
        let scale = shorter as f64 / extent[0].min(extent[1]);
        Ok(extent.map(|side| 2 * ((side * scale / 2.0).round() as usize).max(1)))
    }
}

fn ends_the_run(error: &Error) -> bool {
    use std::io::ErrorKind::{QuotaExceeded, StorageFull};
    error.kind() == ErrorKind::Cancelled
        || matches!(error, Error::Io { cause, .. } if [StorageFull, QuotaExceeded].contains(&cause.kind()))
}
