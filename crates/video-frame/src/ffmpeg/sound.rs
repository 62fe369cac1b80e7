//! Decoding one audio stream from its start.

use ffmpeg_next::codec::Context;
use ffmpeg_next::decoder::Opened;
use ffmpeg_next::{Error, ffi, frame, media};

use super::Container;
use super::describe::describe;
use crate::StreamMetadata;
use crate::error::Fault;
use crate::source::Media;

/// A decoder that fails this often without taking a packet is stuck.
const MOST_FAULTS_IN_A_ROW: usize = 64;

pub(crate) struct SoundDecoder {
    container: Container,
    opened: Opened,
    header: StreamMetadata,
    seconds_per_tick: f64,
    /// That of the last packet, or failing that of the last frame.
    usual_seconds: f64,
    has_started: bool,
}

/// The next piece of a stream.
pub(crate) enum Sound {
    Samples(frame::Audio),
    /// A packet that does not decode, and its length in seconds.
    Lost(f64, String),
}

impl SoundDecoder {
    /// Opens the audio stream with this number, or the best.
    pub(crate) fn open(media: &Media, stream: Option<usize>) -> Result<Self, Fault> {
        let mut container = Container::open(media)?;
        container.probe_streams()?;
        let stream = container.stream(media::Type::Audio, stream)?;
        let id = stream.parameters().id();
        let codec = ffmpeg_next::decoder::find(id).ok_or_else(|| {
            Fault::content(format!("this FFmpeg has no decoder for {}", id.name()))
        })?;
        let mut context = Context::new_with_codec(codec);
        context.set_parameters(stream.parameters())?;
        // SAFETY: the context is ours, and not open yet. It trims the encoder's padding by this.
        unsafe { (*context.as_mut_ptr()).pkt_timebase = stream.time_base().into() };
        let (header, seconds_per_tick) = (describe(&stream), stream.time_base().into());
        let opened = context.decoder().open_as(codec)?;
        container.read_only(Some(header.index));
        Ok(Self {
            container,
            opened,
            header,
            seconds_per_tick,
            usual_seconds: 0.0,
            has_started: false,
        })
    }

    pub(crate) fn header(&self) -> &StreamMetadata {
        &self.header
    }

    /// The file's own time of a frame.
    pub(crate) fn seconds(&self, frame: &frame::Audio) -> Option<f64> {
        frame.pts().map(|ticks| ticks as f64 * self.seconds_per_tick)
    }

    /// `None` at the end. Packets that fail before the first samples only mean that the stream
    /// was cut.
    pub(crate) fn next(&mut self) -> Result<Option<Sound>, Fault> {
        let mut faults = 0;
        loop {
            let mut samples = frame::Audio::empty();
            let outcome = match self.opened.receive_frame(&mut samples) {
                Ok(()) if samples.samples() == 0 || samples.rate() == 0 => Ok(()),
                Ok(()) => {
                    self.has_started = true;
                    self.usual_seconds = samples.samples() as f64 / f64::from(samples.rate());
                    return Ok(Some(Sound::Samples(samples)));
                }
                Err(Error::Eof) => return Ok(None),
                Err(Error::Other { errno: ffi::EAGAIN }) => {
                    faults = 0;
                    self.feed()?
                }
                Err(error) => Err(error),
            };
            if let Err(error) = outcome {
                faults += 1;
                if self.has_started {
                    return Ok(Some(Sound::Lost(
                        self.usual_seconds,
                        Fault::from(error).to_string(),
                    )));
                } else if faults > MOST_FAULTS_IN_A_ROW {
                    return Err(error.into());
                }
            }
        }
    }

    /// The inner error is the decoder's.
    fn feed(&mut self) -> Result<Result<(), Error>, Fault> {
        loop {
            let Some(Some(packet)) = crate::error::unless_damaged(self.container.read())? else {
                self.opened.send_eof()?;
                return Ok(Ok(()));
            };
            if packet.stream() == self.header.index && packet.size() > 0 {
                // Coarse timestamps are off by up to a tick, where the last frame is exact.
                let seconds = packet.duration() as f64 * self.seconds_per_tick;
                if seconds > 0.0 && (seconds - self.usual_seconds).abs() > self.seconds_per_tick {
                    self.usual_seconds = seconds;
                }
                return Ok(self.opened.send_packet(&packet));
            }
        }
    }
}
