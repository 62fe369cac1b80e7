//! Writing frames, and the sound that goes with them.

use std::fmt;

use core_tensor::{Tensor, num_threads};

use super::audio::SoundTrack;
use super::containers::Container;
use super::output::{Guarded, Output};
use super::video_track::VideoTrack;
use super::{Destination, VideoEncoding};
use crate::error::{Fault, Result};

const VIDEO_STREAM: usize = 0;
pub(super) const SOUND_STREAM: usize = 1;

/// Writes a video in any number of calls, in memory that does not grow with its length.
///
/// The file appears at [`finish`](Self::finish). A writer that is dropped before that leaves no new
/// file, and an existing file stays intact.
///
/// ```no_run
/// use video_frame::{FrameFormat, Queue, VideoDecoder, VideoEncoding, VideoWriter};
///
/// let video = VideoDecoder::open("clip.mp4")?;
/// let mut writer = VideoWriter::create("upside-down.webm", 25.0, &VideoEncoding::new())?;
/// for batch in video.stream(.., &FrameFormat::rgb(), &Queue::cpu())?.batch_size(8) {
///     writer.write(&batch?.data.flip(2)?)?;
/// }
/// writer.finish()?;
/// # Ok::<(), video_frame::Error>(())
/// ```
#[must_use]
pub struct VideoWriter(pub(super) Guarded<Writing>);

pub(super) struct Writing {
    pub(super) video: VideoTrack,
    pub(super) sound: Option<SoundTrack>,
    pub(super) output: Output,
}

impl VideoWriter {
    /// Starts a video of `fps` frames per second, without sound.
    ///
    /// # Errors
    /// If the file cannot be created, FFmpeg lacks the encoder, or the settings are invalid.
    pub fn create(
        destination: impl Into<Destination>,
        fps: f64,
        encoding: &VideoEncoding,
    ) -> Result<Self> {
        let open = |destination| Writing::open(destination, fps, encoding, 1, num_threads());
        Guarded::new(destination.into(), open).map(Self)
    }

    /// Starts a video with sound. Its first sample is at time 0.
    ///
    /// # Errors
    /// As for [`create`](Self::create).
    pub fn with_audio(
        destination: impl Into<Destination>,
        fps: f64,
        sample_rate: u32,
        channels: usize,
        encoding: &VideoEncoding,
    ) -> Result<Self> {
        let open = |destination| {
            let mut writing = Writing::open(destination, fps, encoding, 2, num_threads())?;
            writing.sound = Some(SoundTrack::open(
                &mut writing.output,
                SOUND_STREAM,
                sample_rate,
                channels,
                &encoding.audio,
            )?);
            Ok(writing)
        };
        Guarded::new(destination.into(), open).map(Self)
    }

    /// Adds frames, each one frame period after the previous one.
    ///
    /// They are NCHW or NHWC, or one frame without the first axis, on any device and with any
    /// strides. They are RGB or grey, as `u8`, `u16`, or floats from 0 to 1.
    ///
    /// # Errors
    /// If the shape, the dtype or the values are wrong, or the size differs from the first frame's,
    /// the writer stays usable. Any other error abandons the file.
    pub fn write(&mut self, frames: &Tensor) -> Result<()> {
        self.write_timed(frames, None)
    }

    /// Like [`write`](Self::write), with a presentation time for each frame, for a variable frame
    /// rate.
    ///
    /// # Errors
    /// As for [`write`](Self::write). Also if the times are negative or do not increase, or if the
    /// first frames were written without times.
    pub fn write_at(&mut self, frames: &Tensor, pts_seconds: &[f64]) -> Result<()> {
        self.write_timed(frames, Some(pts_seconds))
    }

    fn write_timed(&mut self, frames: &Tensor, seconds: Option<&[f64]>) -> Result<()> {
        let accepted = self
            .0
            .inspect(|Writing { video, output, .. }| video.accept(output, frames, seconds))?;
        self.0.change(|Writing { video, output, .. }| video.write(output, accepted))
    }

    /// Displays the last frame until this time. By default it lasts for one frame period.
    ///
    /// # Errors
    /// If the frames were written without times, or `seconds` is not after the last frame's time.
    pub fn end_at(&mut self, seconds: f64) -> Result<()> {
        let mut clock = self.0.inspect(|writing| Ok(writing.video.clock.clone()))?;
        self.0.inspect(|_| clock.end_at(seconds).map_err(Fault::Request))?;
        self.0.change(|writing| {
            writing.video.clock = clock;
            Ok(())
        })
    }

    /// Adds sound, as [`AudioWriter::write`](super::AudioWriter::write) does. It may run ahead of
    /// the frames, or behind them, by any amount.
    ///
    /// # Errors
    /// Also if the video was not started [`with_audio`](Self::with_audio).
    pub fn write_audio(&mut self, samples: &Tensor) -> Result<()> {
        let samples = self.0.inspect(|writing| match &writing.sound {
            Some(track) => track.check(samples),
            None => Err(Fault::Request(
                "it was started without a sample rate, and so without sound".into(),
            )),
        })?;
        self.0.change(|Writing { sound, output, .. }| {
            sound.iter_mut().try_for_each(|track| track.write(output, &samples))
        })
    }

    /// Completes the file. For [`Destination::bytes`], it returns the file's bytes.
    ///
    /// # Errors
    /// If there are no frames, or the file cannot be written.
    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        self.0.end(|Writing { video, sound, mut output }| {
            video.finish(&mut output)?;
            sound.map(|track| track.finish(&mut output)).transpose()?;
            output.finish()
        })
    }
}

impl fmt::Debug for VideoWriter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("VideoWriter").field(&self.0.name()).finish()
    }
}

impl Writing {
    pub(super) fn open(
        destination: Destination,
        fps: f64,
        encoding: &VideoEncoding,
        streams: usize,
        threads: usize,
    ) -> Result<Self, Fault> {
        let container = Container::of(destination.extension(), true)?;
        let video = VideoTrack::new(VIDEO_STREAM, container, fps, encoding, threads)?;
        let output = Output::open(destination, container, streams)?;
        output.check_codec(video.codec())?;
        Ok(Self { video, sound: None, output })
    }
}
