//! Sound as a tensor of samples.
//!
//! A scanner lists the packets, the index gives each packet its position on the timeline, and lanes
//! decode the packets of a range. Positions never depend on where decoding started.

mod bytes;
mod clock;
mod headers;
mod index;
mod lane;
mod opening;
mod packet_reader;
mod pre_roll;
mod scan;
mod stream;
mod tags;
mod time_zero;
mod track;

use std::fmt;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

use core_tensor::{DType, Queue, Tensor};

pub use self::stream::SampleStream;
pub(crate) use self::tags::end_of_leading_tags;
use self::track::Track;
use crate::error::{Error, Fault, Result};
use crate::ffmpeg::Resampler;
use crate::seconds::Seconds;
use crate::source::Media;
use crate::{Source, StreamMetadata};

const HIGHEST_RATE: u32 = Resampler::HIGHEST_RATE;

/// Options for opening sound.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AudioOptions {
    stream: Option<usize>,
    sample_rate: Option<u32>,
    channels: Option<usize>,
    keeps_power: bool,
    allows_truncated: bool,
}

impl AudioOptions {
    /// The defaults: the best audio stream, at its own rate and with its own channels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Selects the stream with this index among all of the file's streams.
    pub fn stream(self, index: usize) -> Self {
        Self { stream: Some(index), ..self }
    }

    /// Resamples to this many samples per second.
    pub fn sample_rate(self, rate: u32) -> Self {
        Self { sample_rate: Some(rate), ..self }
    }

    /// Mixes to this many channels. Stereo is mixed to mono by averaging, and mono is copied to
    /// every channel.
    pub fn channels(self, count: usize) -> Self {
        Self { channels: Some(count), ..self }
    }

    /// Mixes with FFmpeg's own weights, which preserve the power of uncorrelated channels: stereo
    /// becomes the sum of its channels divided by √2, and mono goes to the centre. A sample can
    /// then exceed full scale.
    pub fn keep_power(self, is_kept: bool) -> Self {
        Self { keeps_power: is_kept, ..self }
    }

    /// Sets whether a truncated file is treated as ending where its data ends. If not, a range that
    /// goes beyond the data fails with [`Error::Truncated`].
    pub fn allow_truncated(self, allow: bool) -> Self {
        Self { allows_truncated: allow, ..self }
    }

    /// Opens an audio stream, and decodes its first packet.
    ///
    /// # Errors
    /// If the file cannot be read or has no such stream, or the rate or the number of channels is
    /// invalid.
    pub fn open(&self, source: impl Into<Source>) -> Result<AudioDecoder> {
        let (source, most) = (source.into(), Resampler::MAX_CHANNELS);
        if let Some(rate) = self.sample_rate.filter(|rate| !(1..=HIGHEST_RATE).contains(rate)) {
            let reason = format!("a sample rate is from 1 to {HIGHEST_RATE}, not {rate}");
            return Err(Error::request(&source, reason));
        }
        if let Some(count) = self.channels.filter(|count| !(1..=most).contains(count)) {
            return Err(Error::request(&source, format!("1 to {most} channels fit, not {count}")));
        }
        let track = Media::open(&source).and_then(|media| Track::open(&media, self));
        Ok(AudioDecoder(Arc::new(track.map_err(|fault| fault.in_file(&source, "audio file"))?)))
    }
}

/// Describes the stream that an [`AudioDecoder`] reads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AudioMetadata {
    /// The number of samples per second in each channel, after any resampling.
    pub sample_rate: u32,
    /// The number of channels, after any mixing.
    pub channels: usize,
    /// The stream's sample rate before resampling.
    pub source_sample_rate: u32,
    /// The stream's number of channels before mixing.
    pub source_channels: usize,
    /// The duration that the file's header states.
    pub duration_seconds: Option<f64>,
    /// The file's timestamp of time 0, to which all other times are relative. Time 0 is the first
    /// frame of the file's default video, or the first sample if the file has no video.
    pub start_seconds: f64,
    /// The time of the first sample. It is negative if the sound starts before the video.
    pub first_sample_seconds: f64,
    /// FFmpeg's name for the codec, such as `aac`.
    pub codec: String,
    /// The stream's index among all of the file's streams.
    pub stream_index: usize,
    /// Whether the file is truncated.
    pub is_truncated: bool,
}

/// Decoded samples, with their time and their rate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Samples {
    /// A contiguous `f32` tensor of `[channels, samples]`, with full scale at 1.
    pub data: Tensor,
    /// The time of the first sample.
    pub pts_seconds: f64,
    /// The duration of the samples.
    pub duration_seconds: f64,
    /// The number of samples per second in each channel.
    pub sample_rate: u32,
}

/// An open audio stream. Its times are on the same clock as the frames of the file's video.
///
/// It can be shared among threads, and used again after `fork`. Clones share all state.
///
/// ```no_run
/// use video_frame::{AudioOptions, Queue};
///
/// let audio = AudioOptions::new().sample_rate(16_000).channels(1).open("talk.mp4")?;
/// assert_eq!(audio.samples(2.0..2.5, &Queue::cpu())?.data.shape(), [1, 8000]);
/// # Ok::<(), video_frame::Error>(())
/// ```
#[derive(Clone)]
pub struct AudioDecoder(Arc<Track>);

impl AudioDecoder {
    /// Opens the best audio stream of a file. Use [`AudioOptions`] for more control.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no sound that FFmpeg decodes.
    pub fn open(source: impl Into<Source>) -> Result<Self> {
        AudioOptions::new().open(source)
    }

    /// The source that the stream was opened from.
    pub fn source(&self) -> &Source {
        self.0.media()
    }

    /// Whether the samples are for a subwoofer and five or more other speakers. A mix always is.
    pub(crate) fn is_surround(&self) -> bool {
        let AudioMetadata { channels, source_channels, .. } = *self.metadata();
        channels >= 6 && (self.0.opening.is_surround || channels != source_channels)
    }

    /// The rate, the channels, and more.
    pub fn metadata(&self) -> &AudioMetadata {
        &self.0.metadata
    }

    /// The stream's metadata, from the file's header.
    pub fn stream_metadata(&self) -> &StreamMetadata {
        &self.0.info().stream
    }

    /// The duration that the header states for the whole file, which may be that of another stream.
    pub fn file_seconds(&self) -> Option<f64> {
        self.0.info().file_seconds
    }

    /// The samples from `round(start * rate)` up to `round(end * rate)`, or to the stream's end.
    ///
    /// Only the range is decoded, after the few packets of pre-roll that the codec needs. The
    /// values equal those from decoding the whole stream, except where the codec synthesises noise.
    ///
    /// # Errors
    /// If the range starts outside the stream, contains damage, or goes beyond the end of a
    /// truncated file; or if the device is out of memory.
    pub fn samples(&self, seconds: impl RangeBounds<f64>, queue: &Queue) -> Result<Samples> {
        self.read(self.resolve(Seconds::new(seconds))?, queue)
    }

    /// The same samples in batches, so that a range of any length needs little memory.
    ///
    /// # Errors
    /// As for [`samples`](Self::samples). Damage that is found only by decoding is returned as the
    /// error of a batch.
    pub fn stream(&self, seconds: impl RangeBounds<f64>, queue: &Queue) -> Result<SampleStream> {
        Ok(SampleStream::new(self, self.resolve(Seconds::new(seconds))?, queue))
    }

    /// The indices of the samples that the stream has within this range of time.
    fn resolve(&self, seconds: Seconds) -> Result<Range<i64>> {
        seconds.check().map_err(|reason| Error::request(self.source(), reason))?;
        let rate = f64::from(self.metadata().sample_rate);
        let [start, end] = [seconds.start, seconds.end].map(|time| (time * rate).round() as i64);
        self.0.resolve(start..end.saturating_add(seconds.includes_end.into()), seconds.start)
    }

    fn read(&self, samples: Range<i64>, queue: &Queue) -> Result<Samples> {
        let AudioMetadata { sample_rate, channels, .. } = *self.metadata();
        let (count, rate) = (samples.end.abs_diff(samples.start) as usize, f64::from(sample_rate));
        let data = Tensor::empty(&[channels, count], DType::F32, &Queue::cpu())
            .map_err(|error| self.0.error(Fault::Tensor(error)))?;
        if count > 0 {
            let mut bytes = data.buffer().write()?;
            self.0.read(&samples, &mut bytemuck::cast_slice_mut(&mut bytes)[..channels * count])?;
        }
        Ok(Samples {
            data: data.to(queue)?,
            pts_seconds: samples.start as f64 / rate,
            duration_seconds: count as f64 / rate,
            sample_rate,
        })
    }
}

impl fmt::Debug for AudioDecoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("AudioDecoder");
        fields.field("source", self.source()).field("metadata", self.metadata());
        fields.finish_non_exhaustive()
    }
}
