//! Reading the data of the packets that the index lists.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::bytes::Bytes;
use super::opening::Opening;
use super::scan::{Fingerprint, Location};
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::sound::SoundDemuxer;
use crate::ffmpeg::{Packet, SeekTarget};
use crate::progress::{Stage, report};

/// Reading through this many packets takes about as long as a seek.
const PACKETS_PER_SEEK: u64 = 64;
/// How far before a packet each attempt to seek aims, in seconds and in bytes.
const SEEK_MARGINS: [(f64, i64); 3] = [(0.0, 0), (1.0, 64 << 10), (20.0, 4 << 20)];

pub(super) struct PacketReader {
    opening: Arc<Opening>,
    bytes: Option<Bytes>,
    /// A demuxer, and the number of its next packet.
    demuxer: Option<(SoundDemuxer, u64)>,
}

impl PacketReader {
    pub(super) fn new(opening: &Arc<Opening>) -> Self {
        Self { opening: Arc::clone(opening), bytes: None, demuxer: None }
    }

    /// Reads the packet at `location`. Returns `None` for the end of the stream.
    pub(super) fn read(&mut self, location: &Location) -> Result<Option<Packet>, Fault> {
        Ok(Some(match location {
            Location::Bytes(range) => Packet::copy(self.bytes(range)?),
            Location::Pieces(pieces) => {
                let mut data = Vec::new();
                for piece in pieces.iter() {
                    data.extend_from_slice(self.bytes(piece)?);
                }
                Packet::copy(&data)
            }
            // A copy has none of the container's flags and side data, which would make the decoder
            // trim it.
            Location::Demuxed(wanted) => {
                Packet::copy(self.demux(wanted)?.data().unwrap_or_default())
            }
            Location::Drain => return Ok(None),
        }))
    }

    fn bytes(&mut self, range: &Range<u64>) -> Result<&[u8], Fault> {
        let bytes = match &mut self.bytes {
            Some(bytes) => bytes,
            none => none.insert(Bytes::open(&self.opening.media)?),
        };
        let data = bytes.get(range.start, (range.end - range.start) as usize)?;
        if data.is_empty() { Err(changed()) } else { Ok(data) }
    }

    fn demux(&mut self, wanted: &Fingerprint) -> Result<Packet, Fault> {
        let (mut demuxer, next) = match self
            .demuxer
            .take()
            .filter(|(demuxer, _)| demuxer.info().first_byte == wanted.first_byte)
        {
            Some(demuxer) => demuxer,
            None => (self.opening.demuxer(wanted.first_byte)?, 0),
        };
        let mut found = match wanted.number.checked_sub(next) {
            Some(distance @ ..PACKETS_PER_SEEK) => read_on(&mut demuxer, distance, wanted)?,
            _ => None,
        };
        for margins in SEEK_MARGINS {
            if found.is_none() {
                found = unless_damaged(seek(&mut demuxer, wanted, margins))?.flatten();
            }
        }
        if found.is_none() {
            demuxer = self.opening.demuxer(wanted.first_byte)?;
            found = read_on(&mut demuxer, wanted.number, wanted)?;
        }
        self.demuxer = Some((demuxer, wanted.number + 1));
        found.ok_or_else(changed)
    }
}

fn changed() -> Fault {
    io::Error::other("the file has changed since it was opened").into()
}

/// Skips `distance` packets, and returns the next packet if it is the wanted one.
fn read_on(
    demuxer: &mut SoundDemuxer,
    distance: u64,
    wanted: &Fingerprint,
) -> Result<Option<Packet>, Fault> {
    for _ in 0..distance {
        report(Stage::Waiting, 0, None)?;
        unless_damaged(demuxer.read())?;
    }
    Ok(unless_damaged(demuxer.read())?.flatten().filter(|packet| wanted.has_bytes_of(packet)))
}

/// Seeks to a margin before the wanted packet, and reads up to it. Returns `None` if the seek lands
/// beyond it.
fn seek(
    demuxer: &mut SoundDemuxer,
    wanted: &Fingerprint,
    (seconds, bytes): (f64, i64),
) -> Result<Option<Packet>, Fault> {
    let info = demuxer.info();
    let by_bytes = ["mpegts", "mpeg"].contains(&info.format.as_str());
    demuxer.seek(match wanted.timestamp {
        _ if by_bytes => SeekTarget::Byte((wanted.position - bytes).max(0)),
        Some(ticks) => SeekTarget::Timestamp(ticks.saturating_sub((seconds / info.tick) as i64)),
        None => return Ok(None),
    })?;
    while let Some(packet) = demuxer.read()? {
        report(Stage::Waiting, 0, None)?;
        let position = packet.position() as i64;
        if (packet.pts() == wanted.timestamp || position == wanted.position)
            && wanted.has_bytes_of(&packet)
        {
            return Ok(Some(packet));
        } else if position > wanted.position && (by_bytes || packet.pts() > wanted.timestamp) {
            break;
        }
    }
    Ok(None)
}
