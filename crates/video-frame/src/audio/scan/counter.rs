//! Counting the samples in a demuxed packet, by the cheapest method that its codec allows.

use std::sync::Arc;

use crate::audio::headers::{FlacHeader, Framing, alac_samples, opus_samples};
use crate::audio::opening::Opening;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::sound::{CodecSetup, SoundDecoder, VorbisParser};
use crate::ffmpeg::{CodecId, Packet};

pub(super) struct Counter {
    method: Method,
    setup: Arc<CodecSetup>,
    rate: f64,
}

enum Method {
    /// PCM, with this many bytes for one sample of all channels.
    Size(u32),
    Frames(Framing),
    Constant(f64),
    Opus,
    Flac,
    Alac,
    Vorbis(VorbisParser),
    /// The container's durations are exact, in ticks of this many samples.
    Duration(f64),
    Decoding(SoundDecoder),
}

impl Counter {
    pub(super) fn new(opening: &Opening) -> Result<Self, Fault> {
        let (setup, rate) = (Arc::clone(&opening.setup), f64::from(opening.rate));
        let method = match (setup.codec(), Framing::of(setup.codec()), setup.pcm_bytes()) {
            (_, _, Some(each)) => Method::Size(each),
            (_, Some(framing), _) if opening.first_header(framing).is_some() => {
                Method::Frames(framing)
            }
            (CodecId::AAC | CodecId::DTS, ..) => Method::Constant(opening.frame_length),
            (CodecId::OPUS, ..) => Method::Opus,
            (CodecId::FLAC, ..) => Method::Flac,
            (CodecId::ALAC, ..) => Method::Alac,
            (CodecId::VORBIS, ..) if let Some(parser) = VorbisParser::new(&setup) => {
                Method::Vorbis(parser)
            }
            _ if states_exact_lengths(&opening.info.format) => {
                Method::Duration(opening.info.tick * rate)
            }
            _ => return Self::by_decoding(setup, rate),
        };
        Ok(Self { method, setup, rate })
    }

    pub(super) fn by_decoding(setup: Arc<CodecSetup>, rate: f64) -> Result<Self, Fault> {
        Ok(Self { method: Method::Decoding(SoundDecoder::open(&setup)?), setup, rate })
    }

    pub(super) fn setup(&self) -> &Arc<CodecSetup> {
        &self.setup
    }

    /// The packet's length in samples, at the stream's initial rate. `None` if the packet is
    /// malformed.
    pub(super) fn length(&mut self, packet: &Packet) -> Result<Option<f64>, Fault> {
        let data = packet.data().unwrap_or_default();
        Ok(match &mut self.method {
            Method::Size(each) => Some((data.len() / *each as usize) as f64),
            Method::Frames(framing) => length_of_frames(*framing, data, self.rate),
            Method::Constant(length) => Some(*length),
            Method::Opus => {
                opus_samples(data).map(|samples| f64::from(samples) * self.rate / 48_000.0)
            }
            Method::Flac => FlacHeader::parse(data).map(|header| header.samples.into()),
            Method::Alac => alac_samples(data, self.setup.extradata()).map(f64::from),
            Method::Vorbis(parser) => parser.samples(data).map(f64::from),
            Method::Duration(tick) => {
                Some((packet.duration() as f64 * *tick).round()).filter(|&length| length > 0.0)
            }
            Method::Decoding(decoder) => decoded_length(decoder, Some(packet), self.rate)?,
        })
    }

    /// Drains the decoder at the end of the stream, and returns the length of its remaining output.
    pub(super) fn drain(&mut self) -> Result<f64, Fault> {
        let Method::Decoding(decoder) = &mut self.method else { return Ok(0.0) };
        Ok(decoded_length(decoder, None, self.rate)?.unwrap_or(0.0))
    }

    /// Prepares for a packet that does not follow the previous one.
    pub(super) fn restart(&mut self) {
        if let Method::Vorbis(parser) = &mut self.method {
            parser.restart();
        }
    }
}

/// Whether a format states the exact number of samples in each packet and in the whole file.
pub(super) fn states_exact_lengths(format: &str) -> bool {
    ["wv", "tta", "ape"].contains(&format)
}

fn decoded_length(
    decoder: &mut SoundDecoder,
    packet: Option<&Packet>,
    rate: f64,
) -> Result<Option<f64>, Fault> {
    let mut frames = Vec::new();
    let outcome = unless_damaged(decoder.decode(packet, &mut frames))?;
    Ok(outcome.map(|()| frames.iter().map(|frame| frame.length_at(rate)).sum()))
}

/// The total length of the frames in `data`; `None` unless it consists entirely of whole frames.
fn length_of_frames(framing: Framing, mut data: &[u8], rate: f64) -> Option<f64> {
    let mut length = 0.0;
    // A tag at the end of an MP3 file gets copied into containers along with the frames.
    while !(data.is_empty() || data.len() == 128 && data.starts_with(b"TAG")) {
        let header = framing.parse(data)?;
        length += f64::from(header.samples) * rate / f64::from(header.rate);
        data = data.get(header.size as usize..)?;
    }
    Some(length)
}
