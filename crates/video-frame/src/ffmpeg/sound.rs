//! Decoding one audio stream from its start.

use ffmpeg_next::codec::Context;
use ffmpeg_next::decoder::{Check, Opened};
use ffmpeg_next::{Error, ffi, frame, media};

use super::describe::describe;
use super::{CodecId, Container};
use crate::StreamMetadata;
use crate::error::Fault;
use crate::source::Media;

/// A decoder that fails this often without taking a packet is stuck.
const MOST_FAULTS_IN_A_ROW: usize = 64;
/// A shorter gap in the timestamps, or one of much less than a packet, is taken for jitter.
const LEAST_GAP_SECONDS: f64 = 0.015;
/// A longer one is taken for a jump of the clock.
const MOST_GAP_SECONDS: f64 = 10.0;

pub(crate) struct SoundDecoder {
    container: Container,
    opened: Opened,
    header: StreamMetadata,
    seconds_per_tick: f64,
    /// That of the last packet, or failing that of the last frame.
    usual_seconds: f64,
    has_started: bool,
    /// The file's own time at which the last piece ended, by its timestamp and by counting samples.
    ends: Option<[f64; 2]>,
    /// Since the last piece.
    packets_sent: usize,
    /// The samples after the gap that was given last.
    after_gap: Option<frame::Audio>,
}

/// The next piece of a stream.
pub(crate) enum Sound {
    Samples(frame::Audio),
    /// A packet that does not decode, and its length in seconds.
    Lost(f64, String),
    /// Seconds for which the file has no packets.
    Silence(f64),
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
        let mut decoder = context.decoder();
        if id == CodecId::FLAC {
            decoder.check(Check::CRC | Check::EXPLODE);
        }
        let opened = decoder.open_as(codec)?;
        container.read_only(Some(header.index));
        Ok(Self {
            container,
            opened,
            header,
            seconds_per_tick,
            usual_seconds: 0.0,
            has_started: false,
            ends: None,
            packets_sent: 0,
            after_gap: None,
        })
    }

    pub(crate) fn header(&self) -> &StreamMetadata {
        &self.header
    }

    /// The file's own time of a frame.
    pub(crate) fn seconds(&self, frame: &frame::Audio) -> Option<f64> {
        frame.pts().map(|ticks| ticks as f64 * self.seconds_per_tick)
    }

    /// `None` at the end.
    pub(crate) fn next(&mut self) -> Result<Option<Sound>, Fault> {
        let sound = match self.after_gap.take() {
            Some(samples) => Sound::Samples(samples),
            None => match self.decode()? {
                Some(Sound::Samples(samples)) => self.unless_after_a_gap(samples),
                Some(sound) => sound,
                None => return Ok(None),
            },
        };
        let (start, seconds) = match &sound {
            Sound::Samples(samples) => (self.seconds(samples), length(samples)),
            Sound::Lost(seconds, _) | Sound::Silence(seconds) => (None, *seconds),
        };
        let starts = match (self.ends, start) {
            (Some([_, counted]), Some(start)) if (start - counted).abs() < MOST_GAP_SECONDS => {
                Some([start, counted])
            }
            (_, Some(start)) => Some([start; 2]),
            (ends, None) => ends,
        };
        (self.ends, self.packets_sent) = (starts.map(|starts| starts.map(|at| at + seconds)), 0);
        Ok(Some(sound))
    }

    /// Demuxers and decoders drop packets without a word, and later sound would come early.
    fn unless_after_a_gap(&mut self, samples: frame::Audio) -> Sound {
        let gap = self.seconds(&samples).zip(self.ends);
        let gap = gap.map_or(0.0, |(start, [stamped, counted])| start - stamped.max(counted));
        let least = LEAST_GAP_SECONDS.max(0.9 * length(&samples));
        if !(least..MOST_GAP_SECONDS).contains(&gap) {
            return Sound::Samples(samples);
        }
        // Timestamps may be rounded, and packets are mostly of one length.
        let whole = (gap / length(&samples)).round() * length(&samples);
        let gap = if (gap - whole).abs() <= 2.0 * self.seconds_per_tick { whole } else { gap };
        self.after_gap = Some(samples);
        match self.packets_sent {
            0 | 1 => Sound::Silence(gap),
            _ => Sound::Lost(gap, "a packet gave no samples".into()),
        }
    }

    /// Packets that fail before the first samples only mean that the stream was cut.
    fn decode(&mut self) -> Result<Option<Sound>, Fault> {
        let mut faults = 0;
        loop {
            let mut samples = frame::Audio::empty();
            let outcome = match self.opened.receive_frame(&mut samples) {
                Ok(()) if samples.samples() == 0 || samples.rate() == 0 => Ok(()),
                Ok(()) => {
                    self.has_started = true;
                    self.usual_seconds = length(&samples);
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
                if seconds > 0.0
                    && seconds < MOST_GAP_SECONDS
                    && (seconds - self.usual_seconds).abs() > self.seconds_per_tick
                {
                    self.usual_seconds = seconds;
                }
                self.packets_sent += 1;
                return Ok(self.opened.send_packet(&packet));
            }
        }
    }
}

/// In seconds.
fn length(samples: &frame::Audio) -> f64 {
    samples.samples() as f64 / f64::from(samples.rate())
}
