//! Listing a stream's packets in order, with their lengths, and where possible without decoding.
//!
//! FFmpeg's demuxers silently skip damage and joins between files, and their versions differ in
//! what they trim. So the audio-only formats are parsed here, and for the other formats the
//! demuxer's output is checked against the file's bytes.

mod audit;
mod avi;
mod clock_jumps;
mod counter;
mod demuxed;
mod elementary;
mod flac;
mod mp4;
mod mpeg;
mod mxf;
mod ogg;
mod pcm;
mod sync;
mod xing;

use std::ops::Range;
use std::sync::Arc;

pub(super) use self::sync::start_after_junk;
use super::bytes::Bytes;
use super::headers::Framing;
use super::opening::Opening;
use crate::error::Fault;
use crate::ffmpeg::sound::{CodecSetup, SoundDemuxer};
use crate::ffmpeg::{CodecId, Packet};
use crate::index::framing;

/// A packet as its file describes it. Times and lengths are in samples at the stream's initial
/// rate.
pub(super) struct Record {
    pub(super) location: Location,
    pub(super) setup: Arc<CodecSetup>,
    /// The timestamp of the packet's first sample, if the file has one.
    pub(super) stamp: Option<f64>,
    /// The number of samples that it decodes to, including padding.
    pub(super) length: f64,
    /// The padding at its start.
    pub(super) skip: f64,
    /// The padding at its end.
    pub(super) trim: f64,
    /// Whether it starts a new encoding, which is independent of the earlier packets.
    pub(super) restarts: bool,
    /// The loss just before it, if any.
    pub(super) loss: Option<Loss>,
}

impl Record {
    pub(super) fn new(location: Location, setup: &Arc<CodecSetup>, length: f64) -> Self {
        let setup = Arc::clone(setup);
        Self {
            location,
            setup,
            stamp: None,
            length,
            skip: 0.0,
            trim: 0.0,
            restarts: false,
            loss: None,
        }
    }

    /// Its length without padding.
    pub(super) fn kept(&self) -> f64 {
        (self.length - self.skip - self.trim).max(0.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loss {
    pub(super) extent: Extent,
    /// How many of the packets before the loss may be affected by the same damage.
    pub(super) affected: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Extent {
    /// This many samples are missing.
    Known(f64),
    /// The next timestamp tells how much is missing.
    UntilStamp,
    /// Bytes were skipped. They held sound only if the timestamps jump.
    Suspected,
}

/// Where to find a packet's data.
#[derive(Clone, Debug)]
pub(super) enum Location {
    Bytes(Range<u64>),
    /// The packet is split across pages of an Ogg file.
    Pieces(Arc<[Range<u64>]>),
    Demuxed(Fingerprint),
    /// Not a packet, but the samples that the decoder still holds at the end of the stream.
    Drain,
}

impl Location {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.end - bytes.start,
            Self::Pieces(pieces) => pieces.iter().map(|piece| piece.end - piece.start).sum(),
            Self::Demuxed(fingerprint) => fingerprint.size.into(),
            Self::Drain => 0,
        }
    }
}

/// Identifies one of a demuxer's packets, so that it can be found again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fingerprint {
    /// Where its container starts in the file.
    pub(super) first_byte: u64,
    /// How many of the stream's packets come before it in that container.
    pub(super) number: u64,
    /// Its position, or else the position of the last packet that had one.
    pub(super) position: i64,
    pub(super) timestamp: Option<i64>,
    size: u32,
    hash: u32,
}

impl Fingerprint {
    fn new(packet: &Packet, first_byte: u64, number: u64, position: i64) -> Self {
        let (size, hash) = (packet.size() as u32, crate::index::hash(packet));
        Self { first_byte, number, position, timestamp: packet.pts(), size, hash }
    }

    pub(super) fn has_bytes_of(&self, packet: &Packet) -> bool {
        packet.size() == self.size as usize && crate::index::hash(packet) == self.hash
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Whole,
    /// The file is truncated.
    Truncated,
    /// Damage follows, and an unknown amount of sound is lost. The damage may affect this many of
    /// the last packets.
    Lost(usize),
}

pub(super) enum Step {
    Packet(Record),
    End(Ending),
}

/// After an error or the end, a scanner is not used again.
pub(super) trait Scanner: Send {
    fn next(&mut self) -> Result<Step, Fault>;

    /// A quick check of whether the file is truncated. It must be called before the first packet is
    /// read.
    fn tail(&mut self) -> Result<Tail, Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tail {
    Whole,
    Truncated,
    /// Only a scan to the end can tell.
    Doubtful,
}

/// The best scanner for the stream. `ahead` has the packets that were already read from `demuxer`.
pub(super) fn open(
    opening: &Arc<Opening>,
    demuxer: SoundDemuxer,
    ahead: Vec<Packet>,
) -> Result<Box<dyn Scanner>, Fault> {
    let (format, codec) = (opening.info.format.as_str(), opening.setup.codec());
    let mut bytes = Bytes::open(&opening.media)?;
    let data = pcm::data_chunk(&mut bytes, format, opening.info.first_byte, opening.first_packet)?;
    let mut limits = mp4::Limits::default();
    match (format, Framing::of(codec), &data) {
        ("mp3" | "aac" | "ac3" | "eac3", Some(framing), _)
            if opening.first_header(framing).is_some() =>
        {
            return Ok(Box::new(elementary::Frames::new(opening, bytes, framing)));
        }
        ("flac", ..) => return Ok(Box::new(flac::Flac::new(opening, bytes))),
        ("ogg", ..) if [CodecId::OPUS, CodecId::VORBIS, CodecId::FLAC].contains(&codec) => {
            return Ok(Box::new(ogg::Ogg::new(opening, bytes)));
        }
        (_, _, Some(data)) if opening.setup.pcm_bytes().is_some() && bytes.size().is_some() => {
            return Ok(Box::new(pcm::Pcm::new(opening, bytes, *data)));
        }
        _ if format.starts_with("mov,") => limits = mp4::Limits::read(&mut bytes, opening)?,
        _ => {}
    }
    let last_sample = demuxer.table_len().checked_sub(1).filter(|_| format.starts_with("mov,"));
    let stated_end = match last_sample.and_then(|number| demuxer.table_entry(number)) {
        Some((sample, ..)) => Some(sample.end),
        None => data.and_then(|data| data.end),
    };
    let is_truncated = stated_end.zip(bytes.size()).is_some_and(|(end, size)| end > size)
        || opening.info.first_byte == 0 && framing::is_truncated(&opening.media, format)?;
    Ok(if limits.has_plain_table && mp4::Table::suits(opening, &demuxer) {
        Box::new(mp4::Table::new(opening, demuxer, limits, bytes.size(), is_truncated))
    } else {
        Box::new(demuxed::Demuxed::new(opening, demuxer, ahead, bytes, limits, is_truncated)?)
    })
}
