//! Going forwards through an audio stream, and counting its samples.

use std::ops::Range;

use super::{AudioMetadata, AudioOptions, HIGHEST_RATE};
use crate::error::Fault;
use crate::ffmpeg::{Resampler, Sound, SoundDecoder};
use crate::progress::{Stage, Watcher};
use crate::source::Media;

/// The resampler spreads a sample over fewer than this many of the lower rate, to each side.
const RESAMPLER_REACH: f64 = 32.0;

pub(super) struct Cursor {
    decoder: SoundDecoder,
    resampler: Resampler,
    rate: f64,
    channels: usize,
    /// In seconds; zero without resampling.
    reach: f64,
    /// The number of the first sample in `pending`.
    position: u64,
    /// Interleaved.
    pending: Vec<f32>,
    /// The length of all that the resampler has been given.
    seconds_decoded: f64,
    /// The samples that are made up or depend on some that are, and why.
    damage: Vec<(Range<u64>, String)>,
    is_at_end: bool,
}

impl Cursor {
    /// At the first sample.
    pub(super) fn open(
        media: &Media,
        options: &AudioOptions,
    ) -> Result<(Self, AudioMetadata), Fault> {
        let mut decoder = SoundDecoder::open(media, options.stream)?;
        let Some(Sound::Samples(first)) = decoder.next()? else {
            return Err(Fault::content("its audio stream has no samples"));
        };
        let (source_sample_rate, source_channels) = Resampler::shape_of(&first);
        if source_sample_rate > HIGHEST_RATE || source_channels > Resampler::MOST_CHANNELS {
            let shape = format!("{source_channels} channels at {source_sample_rate} Hz");
            return Err(Fault::content(format!("{shape} are too many samples")));
        }
        let header = decoder.header();
        let metadata = AudioMetadata {
            sample_rate: options.sample_rate.unwrap_or(source_sample_rate),
            channels: options.channels.unwrap_or(source_channels),
            source_sample_rate,
            source_channels,
            duration_seconds: header.duration_seconds,
            start_seconds: decoder.seconds(&first).or(header.start_seconds).unwrap_or(0.0),
            codec: header.codec.clone(),
            stream_index: header.index,
        };
        let AudioMetadata { sample_rate, channels, .. } = metadata;
        let reach = RESAMPLER_REACH / f64::from(sample_rate.min(source_sample_rate));
        let mut cursor = Self {
            decoder,
            resampler: Resampler::new(sample_rate, channels),
            rate: sample_rate.into(),
            channels,
            reach: if sample_rate == source_sample_rate { 0.0 } else { reach },
            position: 0,
            pending: Vec::new(),
            seconds_decoded: 0.0,
            damage: Vec::new(),
            is_at_end: false,
        };
        cursor.take(Some(Sound::Samples(first)))?;
        Ok((cursor, metadata))
    }

    /// The first sample that can still be read.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// As many of these samples as the stream has, interleaved. They are not before the position.
    pub(super) fn read(&mut self, wanted: Range<u64>) -> Result<Vec<f32>, Fault> {
        let claimed =
            self.decoder.header().duration_seconds.map(|seconds| (seconds * self.rate) as u64);
        let (watcher, total) =
            (Watcher::current(), Some(wanted.end).filter(|&end| end < u64::MAX).or(claimed));
        while !self.is_at_end && self.decoded() < wanted.end {
            watcher.report(Stage::Decoding, self.decoded(), total)?;
            self.split_before(wanted.start);
            let sound = self.decoder.next()?;
            self.take(sound)?;
        }
        self.split_before(wanted.start);
        Ok(self.split_before(wanted.end))
    }

    /// The first of these samples that is not sound, and why. They have been read.
    pub(super) fn damage_in(&self, samples: &Range<u64>) -> Option<(u64, String)> {
        self.damage.iter().find_map(|(spoiled, reason)| {
            let first = spoiled.start.max(samples.start);
            (first < spoiled.end.min(samples.end)).then(|| (first, reason.clone()))
        })
    }

    fn decoded(&self) -> u64 {
        self.position + (self.pending.len() / self.channels) as u64
    }

    /// Takes out the pending samples that are before `sample`.
    fn split_before(&mut self, sample: u64) -> Vec<f32> {
        let count = sample.min(self.decoded()).saturating_sub(self.position);
        if count == 0 {
            return Vec::new();
        }
        self.position += count;
        let rest = self.pending.split_off(count as usize * self.channels);
        std::mem::replace(&mut self.pending, rest)
    }

    fn take(&mut self, sound: Option<Sound>) -> Result<(), Fault> {
        match sound {
            Some(Sound::Samples(frame)) => {
                self.seconds_decoded += frame.samples() as f64 / f64::from(frame.rate());
                self.resampler.push(&frame, &mut self.pending)
            }
            Some(Sound::Lost(seconds, reason)) => {
                // The next packet overlaps the lost one, so it is spoiled too.
                let [start, end] = [-self.reach, 2.0 * seconds + self.reach]
                    .map(|offset| ((self.seconds_decoded + offset) * self.rate).round() as u64);
                self.damage.push((start..end, reason));
                self.take(Some(Sound::Silence(seconds)))
            }
            Some(Sound::Silence(seconds)) => {
                self.seconds_decoded += seconds;
                self.resampler.push_silence(seconds, &mut self.pending)
            }
            None => {
                self.is_at_end = true;
                self.resampler.finish(&mut self.pending)
            }
        }
    }
}
