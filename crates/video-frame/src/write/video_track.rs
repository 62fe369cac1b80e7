//! One video stream of a file that is being written.

use core_tensor::{Queue, Tensor};
use media_picture::internal::{SQUARE, channels_first, check_picture, separate};

use super::VideoEncoding;
use super::clock::{Clock, DEFAULT_TICKS, TICKS_OF_MATROSKA};
use super::codecs::VideoChoice;
use super::containers::Container;
use super::output::Output;
use crate::FrameLayout;
use crate::error::Fault;
use crate::ffmpeg::CodecId;
use crate::ffmpeg::output::{Codec, VideoEncoder, VideoSetup};
use crate::progress::{Stage, report};

/// MPEG-4 part 2 stores its clock rate in 16 bits.
const MAX_TICKS_OF_MPEG4: u32 = 60_000;

pub(super) struct VideoTrack {
    stream: usize,
    choice: VideoChoice,
    layout: Option<FrameLayout>,
    pub(super) clock: Clock,
    /// It is opened at the first frame, which determines the size.
    encoder: Option<VideoEncoder>,
    /// The planes and the start of the last frame. It is held back because its duration depends on
    /// the next frame.
    pending: Option<(Tensor, i64)>,
    pub(super) ticks_per_second: u32,
    pub(super) pixel_aspect: [u32; 2],
}

/// Frames that a track has checked, and their times.
pub(super) struct Accepted {
    /// The frames, as NCHW.
    frames: Tensor,
    starts: Vec<i64>,
    /// The track's clock once they are written.
    clock: Clock,
}

impl VideoTrack {
    pub(super) fn new(
        stream: usize,
        container: Container,
        fps: f64,
        encoding: &VideoEncoding,
        threads: usize,
    ) -> Result<Self, Fault> {
        let clock = Clock::new(fps).map_err(Fault::Request)?;
        let choice = VideoChoice::new(encoding, container, threads)?;
        VideoEncoder::check(choice.codec, &choice.options)?;
        Ok(Self {
            stream,
            choice,
            layout: encoding.layout,
            clock,
            encoder: None,
            pending: None,
            ticks_per_second: DEFAULT_TICKS,
            pixel_aspect: SQUARE,
        })
    }

    pub(super) fn codec(&self) -> Codec {
        self.choice.codec
    }

    /// Validates frames and their optional times, without changing the track.
    pub(super) fn accept(
        &self,
        output: &Output,
        frames: &Tensor,
        seconds: Option<&[f64]>,
    ) -> Result<Accepted, Fault> {
        let frames = self.check_frames(frames)?;
        let (clock, starts) = self.schedule(output, frames.shape()[0], seconds)?;
        Ok(Accepted { frames, starts, clock })
    }

    pub(super) fn write(&mut self, output: &mut Output, accepted: Accepted) -> Result<(), Fault> {
        self.clock = accepted.clock;
        (accepted.starts.into_iter().enumerate())
            .try_for_each(|(at, start)| self.add(output, &accepted.frames.select(0, at)?, start))
    }

    pub(super) fn finish(mut self, output: &mut Output) -> Result<(), Fault> {
        self.encode_pending(output, self.clock.end())?;
        let mut encoder =
            self.encoder.ok_or_else(|| Fault::Request("no frames were written".into()))?;
        output.write(self.stream, encoder.finish()?)
    }

    pub(super) fn bit_depth(&self) -> u32 {
        self.choice.pixel_format.depth()
    }

    /// Validates the frames, and returns them as NCHW.
    fn check_frames(&self, frames: &Tensor) -> Result<Tensor, Fault> {
        let planar = channels_first("write", frames, self.layout, &[1, 3])?;
        let size @ [width, height] = [planar.shape()[3], planar.shape()[2]];
        match self.encoder.as_ref().map(|encoder| encoder.format().size) {
            Some(first @ [first_width, first_height]) if first != size => {
                Err(Fault::Request(format!(
                    "its frames are {first_width}x{first_height}, and these are {width}x{height}"
                )))
            }
            None if self.choice.is_nvenc() && frames.device().info().backend() != "cuda" => {
                Err(Fault::Request(format!(
                    "NVENC takes frames on a CUDA device, and these are on {}",
                    frames.device()
                )))
            }
            _ => {
                check_picture(size)?;
                self.choice.check_size(size).map(|()| planar)
            }
        }
    }

    /// The clock after `count` more frames, and their starts.
    fn schedule(
        &self,
        output: &Output,
        count: usize,
        seconds: Option<&[f64]>,
    ) -> Result<(Clock, Vec<i64>), Fault> {
        let mut clock = self.clock.clone();
        let ticks = match self.choice.codec.id() {
            _ if output.container.is_matroska() => TICKS_OF_MATROSKA,
            CodecId::MPEG4 => self.ticks_per_second.min(MAX_TICKS_OF_MPEG4),
            _ => self.ticks_per_second,
        };
        let starts = match seconds {
            None => Ok(clock.step(count)),
            Some(_) if !output.container.has_times() => {
                Err("an AVI has one rate, so frames cannot have times".into())
            }
            Some(seconds) if seconds.len() != count => {
                Err(format!("{count} frames need as many times, not {}", seconds.len()))
            }
            Some(seconds) => clock.place(seconds, ticks),
        };
        Ok((clock, starts.map_err(Fault::Request)?))
    }

    fn add(&mut self, output: &mut Output, frame: &Tensor, start: i64) -> Result<(), Fault> {
        report(Stage::Waiting, 0, None)?;
        let encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => self.open_encoder(output, frame)?,
        };
        let planes = separate(frame, self.encoder.insert(encoder).format())?.to(&Queue::cpu())?;
        // A GPU converts this frame while the previous one is encoded.
        self.encode_pending(output, start)?;
        self.pending = Some((planes, start));
        Ok(())
    }

    fn open_encoder(&self, output: &mut Output, frame: &Tensor) -> Result<VideoEncoder, Fault> {
        let VideoChoice { codec, pixel_format, ref options } = self.choice;
        let gpu = self
            .choice
            .is_nvenc()
            .then(|| ("gpu".into(), frame.device().info().ordinal().to_string()));
        let encoder = VideoEncoder::open(&VideoSetup {
            codec,
            options: gpu.into_iter().chain(options.clone()).collect(),
            pixel_format,
            size: [frame.shape()[2], frame.shape()[1]],
            pixel_aspect: self.pixel_aspect,
            time_base: self.clock.time_base(),
            frame_rate: self.clock.rate,
            has_global_header: output.muxer.has_global_header(),
        })?;
        output.set_up(self.stream, encoder.stream()?)?;
        Ok(encoder)
    }

    fn encode_pending(&mut self, output: &mut Output, end: i64) -> Result<(), Fault> {
        let (Some((planes, start)), Some(encoder)) = (self.pending.take(), &mut self.encoder)
        else {
            return Ok(());
        };
        let packets = encoder.encode(&planes.trimmed()?.buffer().read()?, start, end - start)?;
        output.write(self.stream, packets)
    }
}
