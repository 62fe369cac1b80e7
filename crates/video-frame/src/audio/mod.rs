//! Sound as a tensor of samples.

mod cursor;

use std::fmt;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex};

use core_tensor::{Queue, Tensor};
use core_types::internal::{ProcessLocal, lock};

use self::cursor::Cursor;
use crate::Source;
use crate::error::{Error, Fault, Result};
use crate::ffmpeg::Resampler;
use crate::selection::Seconds;
use crate::source::Media;

/// Beyond any sound, and low enough that one packet's samples fit in memory.
const HIGHEST_RATE: u32 = 3_072_000;

/// Options for opening sound.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AudioOptions {
    stream: Option<usize>,
    sample_rate: Option<u32>,
    channels: Option<usize>,
}

impl AudioOptions {
    /// The best audio stream, at its own rate and with its own channels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the stream with this number among all of the file's streams.
    pub fn stream(self, index: usize) -> Self {
        Self { stream: Some(index), ..self }
    }

    /// Resamples to this many samples in a second.
    pub fn sample_rate(self, rate: u32) -> Self {
        Self { sample_rate: Some(rate), ..self }
    }

    /// Mixes to this many channels. Stereo becomes its mean, and mono is repeated.
    pub fn channels(self, count: usize) -> Self {
        Self { channels: Some(count), ..self }
    }

    /// Opens an audio stream, and decodes its first packet.
    ///
    /// # Errors
    /// If the file cannot be read or has no such stream, or the rate or the channels make no sense.
    pub fn open(&self, source: impl Into<Source>) -> Result<AudioDecoder> {
        let (source, most) = (source.into(), Resampler::MOST_CHANNELS);
        if let Some(rate) = self.sample_rate.filter(|rate| !(1..=HIGHEST_RATE).contains(rate)) {
            let reason = format!("a sample rate is from 1 to {HIGHEST_RATE}, not {rate}");
            return Err(Error::request(&source, reason));
        }
        if let Some(count) = self.channels.filter(|count| !(1..=most).contains(count)) {
            return Err(Error::request(&source, format!("1 to {most} channels fit, not {count}")));
        }
        let media = Media::open(&source).map_err(|fault| in_audio(fault, &source))?;
        let (cursor, metadata) =
            Cursor::open(&media, self).map_err(|fault| in_audio(fault, &source))?;
        let audio = Audio { media, options: self.clone(), metadata, cursor: ProcessLocal::new() };
        *lock(audio.cursor.get()) = Some(cursor);
        Ok(AudioDecoder(Arc::new(audio)))
    }
}

/// Describes the stream that an [`AudioDecoder`] reads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AudioMetadata {
    /// The samples of each channel in a second, after any resampling.
    pub sample_rate: u32,
    /// The number of channels, after any mixing.
    pub channels: usize,
    /// The stream's own rate.
    pub source_sample_rate: u32,
    /// The stream's own channels.
    pub source_channels: usize,
    /// The length that the file claims.
    pub duration_seconds: Option<f64>,
    /// The file's own time of the first sample. All other times count from there.
    pub start_seconds: f64,
    /// FFmpeg's name for the codec, such as `aac`.
    pub codec: String,
    /// The stream's number among all of the file's streams.
    pub stream_index: usize,
}

/// A stretch of sound.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Samples {
    /// Contiguous `f32` of `[channels, samples]`, with full scale at 1.
    pub data: Tensor,
    /// The time of the first sample.
    pub pts_seconds: f64,
    /// The time that all of them take.
    pub duration_seconds: f64,
    /// The samples of each channel in a second.
    pub sample_rate: u32,
}

/// An open audio stream. Any range of it has the very samples of one decode from its start.
///
/// It can be shared among threads, and used again after `fork`. Clones share everything.
///
/// ```no_run
/// use video_frame::{AudioOptions, Queue};
///
/// let audio = AudioOptions::new().sample_rate(16_000).channels(1).open("talk.mp4")?;
/// assert_eq!(audio.samples(2.0..2.5, &Queue::cpu())?.data.shape(), [1, 8000]);
/// # Ok::<(), video_frame::Error>(())
/// ```
#[derive(Clone)]
pub struct AudioDecoder(Arc<Audio>);

struct Audio {
    media: Media,
    options: AudioOptions,
    metadata: AudioMetadata,
    /// Where the last call stopped, unless a call has it now.
    cursor: ProcessLocal<Mutex<Option<Cursor>>>,
}

impl AudioDecoder {
    /// Opens the best audio stream of a file. [`AudioOptions`] has more.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no sound that FFmpeg decodes.
    pub fn open(source: impl Into<Source>) -> Result<Self> {
        AudioOptions::new().open(source)
    }

    /// What was opened.
    pub fn source(&self) -> &Source {
        &self.0.media
    }

    /// The rate, the channels, and more.
    pub fn metadata(&self) -> &AudioMetadata {
        &self.0.metadata
    }

    /// The samples from `round(start * rate)` up to `round(end * rate)`, or to the stream's end.
    ///
    /// Decoding goes on from the end of the last range if this one is no earlier, and otherwise
    /// from the start of the stream, because a codec's state never fades exactly.
    ///
    /// # Errors
    /// If the range starts outside the stream or holds damage, or the device has no room.
    pub fn samples(&self, seconds: impl RangeBounds<f64>, queue: &Queue) -> Result<Samples> {
        let (Audio { media, options, metadata, .. }, seconds) = (&*self.0, Seconds::new(seconds));
        seconds.check().map_err(|reason| Error::request(media, reason))?;
        let out_of_range = |duration| Error::TimeOutOfRange {
            name: media.to_string(),
            seconds: seconds.start,
            duration,
        };
        if seconds.start < 0.0 {
            return Err(out_of_range(metadata.duration_seconds.unwrap_or(f64::NAN)));
        }
        let rate = f64::from(metadata.sample_rate);
        let [start, end] = [seconds.start, seconds.end].map(|time| (time * rate).round() as u64);
        let wanted = start..end.saturating_add(seconds.includes_end.into());

        let last = lock(self.0.cursor.get()).take().filter(|cursor| cursor.position() <= start);
        let mut cursor = (last.map_or_else(|| Ok(Cursor::open(media, options)?.0), Ok))
            .map_err(|fault| in_audio(fault, media))?;
        let samples = cursor.read(wanted.clone()).map_err(|fault| in_audio(fault, media))?;
        let (count, damage) = (samples.len() / metadata.channels, cursor.damage_in(&wanted));
        let length = cursor.position();
        *lock(self.0.cursor.get()) = Some(cursor);
        if count == 0 && !wanted.is_empty() {
            return Err(out_of_range(length as f64 / rate));
        } else if let Some((sample, reason)) = damage {
            let seconds = sample as f64 / rate;
            return Err(Error::Sound { name: media.to_string(), seconds, reason });
        }
        let interleaved = Tensor::from_slice(&samples, &[count, metadata.channels], queue)?;
        drop(samples);
        Ok(Samples {
            data: interleaved.permute(&[1, 0])?.contiguous()?,
            pts_seconds: start as f64 / rate,
            duration_seconds: count as f64 / rate,
            sample_rate: metadata.sample_rate,
        })
    }
}

fn in_audio(fault: Fault, source: &Source) -> Error {
    fault.in_file(source, "audio file")
}

impl fmt::Debug for AudioDecoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("AudioDecoder");
        fields.field("source", self.source()).field("metadata", self.metadata());
        fields.finish_non_exhaustive()
    }
}
