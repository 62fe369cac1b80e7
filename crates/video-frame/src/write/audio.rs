//! Writing sound.

use std::fmt;
use std::ops::RangeBounds;

use core_tensor::{DType, Queue, Tensor};

use super::containers::Container;
use super::output::{Guarded, Output};
use super::{AudioEncoding, Destination, codecs};
use crate::AudioDecoder;
use crate::error::{Fault, Result};
use crate::ffmpeg::output::{Muxer, SoundEncoder};
use crate::ffmpeg::{CodecId, Packet, Resampler};
use crate::progress::{Stage, report};

/// How many samples per channel are converted at once.
const BLOCK: usize = 1 << 15;

/// The sound of a file that is being written.
pub(super) struct SoundTrack {
    encoder: SoundEncoder,
    stream: usize,
    channels: usize,
    /// The offset that is added to the timestamps of its packets.
    shift: i64,
    is_empty: bool,
}

impl SoundTrack {
    pub(super) fn open(
        output: &mut Output,
        stream: usize,
        rate: u32,
        channels: usize,
        encoding: &AudioEncoding,
    ) -> Result<Self, Fault> {
        let stored_channels = encoding.channels.unwrap_or(channels);
        check_sound(rate, channels)?;
        check_sound(encoding.sample_rate.unwrap_or(rate), stored_channels)?;
        let (codec, options) = codecs::audio(encoding, output.container, stored_channels)?;
        output.check_codec(codec)?;
        let encoder = SoundEncoder::open(
            codec,
            &options,
            [rate as i32, channels as i32],
            (encoding.sample_rate.map(u32::cast_signed), stored_channels as i32),
            output.muxer.has_global_header(),
        )?;
        if !output.container.keeps_start_of(codec.id(), encoder.delay()) {
            let Container { extension, audio, .. } = output.container;
            return Err(Fault::Request(format!(
                "the delay of the encoder {} cannot be stated in .{extension}, so the sound would be \
                 out of time; use {audio}, or another container",
                codec.name()
            )));
        }
        // An older muxer would shift the video to keep all timestamps non-negative, which would put
        // it out of sync.
        let needs_shift = output.container.is_matroska()
            && codec.id() == CodecId::OPUS
            && !Muxer::allows_for_delay();
        let (shift, setup) = (if needs_shift { encoder.delay() } else { 0 }, encoder.stream()?);
        output.movie_rate = setup.time_base.denominator() as u32;
        output.set_up(stream, setup)?;
        Ok(Self { encoder, stream, channels, shift, is_empty: true })
    }

    /// Validates `samples`, and returns them as `[channels, samples]`.
    pub(super) fn check(&self, samples: &Tensor) -> Result<Tensor, Fault> {
        let (shape, dtype, channels) = (samples.shape(), samples.dtype(), self.channels);
        let planar = if shape.len() == 1 { samples.unsqueeze(0)? } else { samples.clone() };
        if !matches!(*planar.shape(), [own, _] if own == channels) {
            return Err(Fault::Request(format!(
                "its sound is [{channels}, samples], not {shape:?}"
            )));
        } else if !dtype.is_float() && dtype != DType::I16 {
            return Err(Fault::Request(format!(
                "samples are floats from -1 to 1, or i16, not {dtype}"
            )));
        }
        Ok(planar)
    }

    /// `samples` must come from [`check`](Self::check).
    pub(super) fn write(&mut self, output: &mut Output, samples: &Tensor) -> Result<(), Fault> {
        let count = samples.shape()[1];
        for start in (0..count).step_by(BLOCK) {
            report(Stage::Waiting, 0, None)?;
            let mut block = samples
                .slice(1, start..count.min(start + BLOCK), 1)?
                .cast(DType::F32)?
                .to_vec::<f32>()?;
            if samples.dtype() == DType::I16 {
                block.iter_mut().for_each(|sample| *sample /= 32768.0);
            } else if let Some(wrong) = block.iter().find(|sample| !sample.is_finite()) {
                return Err(Fault::Request(format!("a sample is {wrong}")));
            }
            let packets = self.encoder.encode(&block)?;
            self.is_empty = false;
            self.pass_on(output, packets)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self, output: &mut Output) -> Result<(), Fault> {
        if self.is_empty {
            return Err(Fault::Request("it was to have sound, and no samples were written".into()));
        }
        let packets = self.encoder.finish()?;
        self.pass_on(output, packets)
    }

    fn pass_on(&self, output: &mut Output, mut packets: Vec<Packet>) -> Result<(), Fault> {
        for packet in &mut packets {
            packet.set_pts(packet.pts().map(|time| time + self.shift));
            packet.set_dts(packet.dts().map(|time| time + self.shift));
        }
        output.write(self.stream, packets)
    }
}

fn check_sound(rate: u32, channels: usize) -> Result<(), Fault> {
    let (highest, most) = (Resampler::HIGHEST_RATE, Resampler::MAX_CHANNELS);
    if !(1..=highest).contains(&rate) {
        Err(Fault::Request(format!("a sample rate is from 1 to {highest}, not {rate}")))
    } else if !(1..=most).contains(&channels) {
        Err(Fault::Request(format!(
            "sound is [channels, samples] with 1 to {most} channels, not {channels}"
        )))
    } else {
        Ok(())
    }
}

/// Writes sound in any number of calls, in memory that does not grow with its length.
///
/// The file appears at [`finish`](Self::finish). A writer that is dropped before that leaves no
/// file.
///
/// ```no_run
/// use video_frame::{AudioEncoding, AudioWriter, DType, Queue, Tensor};
///
/// let mut writer = AudioWriter::create("quiet.opus", 48_000, 2, &AudioEncoding::new())?;
/// writer.write(&Tensor::zeros(&[2, 48_000], DType::F32, &Queue::cpu())?)?;
/// writer.finish()?;
/// # Ok::<(), video_frame::Error>(())
/// ```
#[must_use]
pub struct AudioWriter(Guarded<(SoundTrack, Output)>);

impl AudioWriter {
    /// Starts a file. If the codec does not support this rate, the sound is resampled to the next
    /// higher rate that it does support.
    ///
    /// # Errors
    /// If the file cannot be created, FFmpeg lacks the encoder, or the encoder rejects the
    /// settings.
    pub fn create(
        destination: impl Into<Destination>,
        sample_rate: u32,
        channels: usize,
        encoding: &AudioEncoding,
    ) -> Result<Self> {
        let open = |destination: Destination| {
            let container = Container::of(destination.extension(), false)?;
            let mut output = Output::open(destination, container, 1)?;
            Ok((SoundTrack::open(&mut output, 0, sample_rate, channels, encoding)?, output))
        };
        Guarded::new(destination.into(), open).map(Self)
    }

    /// Adds `[channels, samples]`, or `[samples]` of one channel, from any device. They are floats
    /// with full scale at 1, or `i16`.
    ///
    /// # Errors
    /// If the shape or the dtype is wrong, the writer stays usable. Any other error abandons the
    /// file.
    pub fn write(&mut self, samples: &Tensor) -> Result<()> {
        let samples = self.0.inspect(|(track, _)| track.check(samples))?;
        self.0.change(|(track, output)| track.write(output, &samples))
    }

    /// Completes the file. For [`Destination::bytes`], it returns the file's bytes.
    ///
    /// # Errors
    /// If there are no samples, or the file cannot be written.
    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        self.0.end(|(track, mut output)| track.finish(&mut output).and_then(|()| output.finish()))
    }
}

impl fmt::Debug for AudioWriter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("AudioWriter").field(&self.0.name()).finish()
    }
}

/// Writes `samples` as one file, with an [`AudioWriter`].
///
/// # Errors
/// The same as for an [`AudioWriter`].
pub fn save_audio(
    destination: impl Into<Destination>,
    samples: &Tensor,
    sample_rate: u32,
    encoding: &AudioEncoding,
) -> Result<Option<Vec<u8>>> {
    let channels = if let [channels, _, ..] = *samples.shape() { channels } else { 1 };
    let mut writer = AudioWriter::create(destination, sample_rate, channels, encoding)?;
    writer.write(samples)?;
    writer.finish()
}

impl AudioDecoder {
    /// Writes a range of time as a new file, in memory that does not grow with its length.
    ///
    /// # Errors
    /// Those of [`samples`](Self::samples) and of an [`AudioWriter`], and if the destination is
    /// the source.
    pub fn save(
        &self,
        seconds: impl RangeBounds<f64>,
        destination: impl Into<Destination>,
        encoding: &AudioEncoding,
    ) -> Result<Option<Vec<u8>>> {
        let (destination, batches) = (destination.into(), self.stream(seconds, &Queue::cpu())?);
        super::excerpt::refuse_to_replace(self.source(), &destination)?;
        let ([channels, total], mut done) = (batches.shape(), 0);
        let mut writer = AudioWriter::create(
            destination,
            self.metadata().sample_rate,
            channels,
            &encoding.for_source(self),
        )?;
        for batch in batches {
            let samples = batch?.data;
            writer.write(&samples)?;
            done += samples.shape()[1] as u64;
            report(Stage::Writing, done, Some(total as u64))
                .map_err(|_| crate::Error::Cancelled)?;
        }
        writer.finish()
    }
}
