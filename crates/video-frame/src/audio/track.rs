//! Reading ranges of one audio stream: extending its index, and dividing the decoding among lanes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use core_types::internal::{ProcessLocal, for_each, lock};

use super::index::Index;
use super::lane::{Failure, Lane};
use super::opening::Opening;
use super::pre_roll::PreRoll;
use super::scan::{Ending, Location, Tail};
use super::{AudioMetadata, AudioOptions, time_zero};
use crate::error::{Error, Fault, Result};
use crate::ffmpeg::sound::SoundInfo;
use crate::ffmpeg::{Destination, Resampler};
use crate::progress::{Stage, Watcher};
use crate::source::Media;

/// A piece of fewer packets than this is not worth its pre-roll and another thread.
const MIN_PACKETS_PER_PIECE: usize = 32;
/// How many lanes are kept between calls.
const MAX_IDLE_LANES: usize = 4;

pub(super) struct Track {
    pub(super) opening: Arc<Opening>,
    pub(super) metadata: AudioMetadata,
    keeps_power: bool,
    allows_truncated: bool,
    /// The file's timestamp of its first video frame, in seconds.
    video_start: Option<f64>,
    /// The index is rebuilt in a forked child, and by the next call after a failed scan.
    index: ProcessLocal<Mutex<Option<Index>>>,
    idle: ProcessLocal<Mutex<Vec<Lane>>>,
}

impl Track {
    pub(super) fn open(media: &Media, options: &AudioOptions) -> Result<Self, Fault> {
        let (opening, mut scanner) = Opening::new(media, options.stream)?;
        let (tail, rate) = (scanner.tail()?, f64::from(opening.rate));
        let video_start = match &opening.info.video {
            Some((video, _)) => time_zero::of_video(media)?.or(video.start_seconds),
            None => None,
        };
        let mut index = Index::new(&opening, scanner, video_start)?;
        if tail == Tail::Doubtful {
            index.extend_to(f64::INFINITY, None)?;
        }
        let stream = &opening.info.stream;
        let metadata = AudioMetadata {
            sample_rate: options.sample_rate.unwrap_or(opening.rate),
            channels: options.channels.unwrap_or(opening.channels),
            source_sample_rate: opening.rate,
            source_channels: opening.channels,
            duration_seconds: stream.duration_seconds,
            start_seconds: index.zero_seconds,
            first_sample_seconds: index.span.start / rate,
            codec: stream.codec.clone(),
            stream_index: stream.index,
            is_truncated: tail == Tail::Truncated || index.ending() == Some(Ending::Truncated),
        };
        let track = Self {
            opening,
            metadata,
            keeps_power: options.keeps_power,
            allows_truncated: options.allows_truncated,
            video_start,
            index: ProcessLocal::new(),
            idle: ProcessLocal::new(),
        };
        *lock(track.index.get()) = Some(index);
        Ok(track)
    }

    pub(super) fn media(&self) -> &Media {
        &self.opening.media
    }

    pub(super) fn info(&self) -> &SoundInfo {
        &self.opening.info
    }

    pub(super) fn error(&self, fault: Fault) -> Error {
        fault.in_file(self.media(), "audio file")
    }

    /// The range of positions in the stream that these output samples are computed from.
    fn span_of(&self, samples: &Range<i64>) -> Range<f64> {
        let (from, to) = (self.opening.rate, self.metadata.sample_rate);
        let reach = Resampler::reach(from, to) * f64::from(from);
        let position = |sample: i64| sample as f64 * f64::from(from) / f64::from(to);
        position(samples.start) - reach..position(samples.end) + reach
    }

    /// The index of the output sample at a position in the stream.
    fn sample_at(&self, position: f64) -> i64 {
        (position * f64::from(self.metadata.sample_rate) / f64::from(self.opening.rate)).round()
            as i64
    }

    fn damage(&self, position: f64, samples: &Range<i64>, reason: String) -> Error {
        let seconds = self.sample_at(position).max(samples.start) as f64
            / f64::from(self.metadata.sample_rate);
        Error::Sound { name: self.media().to_string(), seconds, reason }
    }

    /// Extends the index to cover everything before the position `end`, and calls `work` with it.
    fn with_index<T>(&self, end: f64, work: impl FnOnce(&Index) -> T) -> Result<T> {
        let mut slot = lock(self.index.get());
        let build = || {
            let (opening, scanner) = Opening::new(self.media(), Some(self.metadata.stream_index))?;
            Index::new(&opening, scanner, self.video_start)
        };
        let mut index = slot.take().map_or_else(build, Ok).map_err(|fault| self.error(fault))?;
        let claimed =
            self.metadata.duration_seconds.map(|seconds| seconds * f64::from(self.opening.rate));
        let total = claimed.map(|claimed| claimed.min(end) as u64);
        index.extend_to(end, total).map_err(|fault| self.error(fault))?;
        Ok(work(slot.insert(index)))
    }

    /// Clips `wanted` to the samples that the stream has. `seconds` is the start as the caller gave
    /// it, for error messages.
    pub(super) fn resolve(&self, wanted: Range<i64>, seconds: f64) -> Result<Range<i64>> {
        let (span, name) = (self.span_of(&wanted), || self.media().to_string());
        self.with_index(span.end, |index| {
            let (first, end) =
                (self.sample_at(index.span.start).min(0), self.sample_at(index.span.end));
            let length = index.span.end.max(0.0) / f64::from(self.opening.rate);
            let out_of_range = |duration| Error::TimeOutOfRange { name: name(), seconds, duration };
            if wanted.start < first {
                return Err(out_of_range(self.metadata.duration_seconds.unwrap_or(f64::NAN)));
            } else if wanted.is_empty() {
                return Ok(wanted.start..wanted.start);
            }
            let overlaps = |loss: &&Range<f64>| loss.start < span.end && span.start < loss.end;
            if let Some(loss) = index.losses.iter().find(overlaps) {
                return Err(self.damage(
                    loss.start,
                    &wanted,
                    "its data is damaged or missing".into(),
                ));
            }
            match index.ending().filter(|_| span.end > index.span.end) {
                Some(Ending::Lost(_)) => {
                    let reason = format!("an unknown amount of sound is lost at {length:.3} s");
                    Err(self.damage(index.span.end, &wanted, reason))
                }
                Some(Ending::Truncated) if !self.allows_truncated => {
                    Err(Error::Truncated { name: name(), seconds: length })
                }
                _ if wanted.start >= end => Err(out_of_range(length)),
                _ => Ok(wanted.start..wanted.end.min(end)),
            }
        })?
    }

    /// How many pieces to divide these packets into. Each thread decodes one piece.
    fn pieces(&self, index: &Index, packets: Range<usize>) -> usize {
        let entries = &index.entries[packets];
        // Dividing must not change the result, nor need the container or a connection to be opened
        // again.
        let is_divisible = |entry: &super::index::Entry| {
            !matches!(entry.location, Location::Demuxed(_)) && PreRoll::of(&entry.setup).is_exact()
        };
        let is_local = self.media().as_path().is_some() || self.media().as_bytes().is_some();
        let mut encodings =
            entries.iter().take(1).chain(entries.iter().filter(|entry| entry.restarts));
        match is_local && encodings.all(is_divisible) {
            true => (entries.len() / MIN_PACKETS_PER_PIECE).clamp(1, crate::num_threads()),
            false => 1,
        }
    }

    /// Decodes `samples`, a range from [`resolve`](Self::resolve), into one plane for each channel.
    pub(super) fn read(&self, samples: &Range<i64>, output: &mut [f32]) -> Result<()> {
        let (count, whole) = ((samples.end - samples.start) as usize, self.span_of(samples));
        let mut planes = Vec::from_iter(output.chunks_mut(count));
        let mut pieces = self.with_index(whole.end, |index| {
            let each = count.div_ceil(self.pieces(index, index.packets_in(&whole)));
            let mut idle = lock(self.idle.get());
            Vec::from_iter(samples.clone().step_by(each).map(|start| {
                let piece = start..samples.end.min(start + each as i64);
                let (span, len) = (self.span_of(&piece), (piece.end - piece.start) as usize);
                let span = self.widen(index, span);
                let first = index.packets_in(&span).start;
                let nearest = idle.iter().position(|lane| lane.leads_to(index, first));
                let lane = (nearest.map(|nearest| idle.remove(nearest)).or_else(|| idle.pop()))
                    .unwrap_or_else(|| {
                        let AudioMetadata { sample_rate, channels, .. } = self.metadata;
                        let resampler = Resampler::new(sample_rate, channels, self.keeps_power);
                        Lane::new(&self.opening, resampler)
                    });
                let run = lane.plan(
                    index,
                    &span,
                    self.widen(index, self.span_of(&(piece.end..piece.end))).start,
                );
                let parts = planes.iter_mut().filter_map(|plane| plane.split_off_mut(..len));
                let is_at_end = index.ending().is_some() && span.end >= index.span.end;
                (lane, run, Destination::new(parts.collect(), start), is_at_end, Ok(()))
            }))
        })?;

        let (watcher, done) = (Watcher::current(), AtomicU64::new(0));
        let total = (whole.end - whole.start) as u64;
        let report = |samples: f64| {
            let done = done.fetch_add(samples as u64, Ordering::Relaxed);
            watcher.report(Stage::Decoding, done.min(total), Some(total))
        };
        for_each(pieces.iter_mut(), |(lane, run, output, is_at_end, outcome)| {
            *outcome = watcher.enter(|| lane.run(run, output, *is_at_end, report));
        });
        for (lane, .., outcome) in pieces {
            outcome.map_err(|failure| match failure {
                Failure::Damage(position, reason) => self.damage(position, samples, reason),
                Failure::Fault(fault) => self.error(fault),
            })?;
            let mut idle = lock(self.idle.get());
            if idle.len() == MAX_IDLE_LANES {
                idle.remove(0);
            }
            idle.push(lane);
        }
        Ok(())
    }

    /// Widens `span` by the resampling filter's half-width, if packets may have another rate than
    /// the initial one.
    fn widen(&self, index: &Index, span: Range<f64>) -> Range<f64> {
        /// The filter's half-width at the lowest rate that a stream can change to.
        const SECONDS: f64 = 32.0 / 7350.0;
        let margin =
            if index.may_change_rate { SECONDS * f64::from(self.opening.rate) } else { 0.0 };
        span.start - margin..span.end + margin
    }
}
