//! Building a stream's frame index by the cheapest method that can be trusted: the container's
//! sample table, the pictures' headers, or a full decode.

mod by_decoding;
mod by_table;
mod cadence;
mod counts;
mod ebml;
mod end;
mod frame_index;
pub(crate) mod framing;
mod losses;
mod ordering;
mod parameters;
pub(crate) mod saved;
mod scan;
mod signs;
mod skim;
mod start;
mod suspects;
mod timeline;
mod trial;

use media_picture::internal::Orientation;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

#[cfg(test)]
pub(crate) use self::frame_index::tests::index;
pub(crate) use self::frame_index::{FrameIndex, PacketEntry};
use self::scan::Scan;
pub(crate) use self::timeline::{MAX_BROADCAST_GAP, Timeline, wrapped_below_zero};
use crate::bitstream::ParameterLog;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::{Decoder, Demuxer, Frame, Packet, StreamInfo};
use crate::source::Media;

/// A decoder outputs a key frame within this many packets.
const MAX_DELAY: usize = 64;
/// A picture's positions in display order and in decoding order differ by at most this many
/// packets.
const REORDERING: usize = 16;

/// The result of indexing a stream, which is also what a saved index stores.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct IndexData<Packets = Vec<PacketEntry>, Log = ParameterLog> {
    pub(crate) packets: Packets,
    pub(crate) first: FirstPicture,
    pub(crate) is_truncated: bool,
    /// The stream's parameter sets. This is empty unless indexing read every packet's headers, in
    /// which case the first packet has a hash.
    pub(crate) parameters: Log,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FirstPicture {
    /// The stored width and height.
    pub(crate) size: [usize; 2],
    /// The orientation that the picture's own metadata states, as opposed to the container's.
    pub(crate) orientation: Option<Orientation>,
}

impl From<&Frame> for FirstPicture {
    fn from(frame: &Frame) -> Self {
        Self { size: frame.size(), orientation: frame.orientation() }
    }
}

/// A hash of the packet's bytes, which identifies the packet after a seek.
pub(crate) fn hash(packet: &Packet) -> u32 {
    xxh3_64(packet.data().unwrap_or_default()) as u32
}

/// Indexes the stream of `demuxer`, which must not have read a packet yet. The demuxer is left at
/// an unspecified position.
pub(crate) fn build(
    media: &Media,
    demuxer: &mut Demuxer,
    threads: usize,
) -> Result<IndexData, Fault> {
    let _span = tracing::debug_span!("index").entered();
    if demuxer.info().has_sample_table {
        if let Some(index_data) = by_table::index_data(media, demuxer)? {
            return Ok(index_data);
        }
        *demuxer = Demuxer::open(media, Some(demuxer.info().index))?;
    }
    let scan = match skim::scan(media, demuxer, threads, skim::STRETCH_BYTES)? {
        Some(scan) => scan,
        None => full_pass(media, demuxer)?,
    };
    index_data(scan, media, demuxer.info(), threads)
}

fn full_pass(media: &Media, demuxer: &mut Demuxer) -> Result<Scan, Fault> {
    let mut scan = Scan::read(media, demuxer)?;
    suspects::examine(&mut scan, demuxer.info());
    Ok(scan)
}

fn index_data(
    mut scan: Scan,
    media: &Media,
    info: &StreamInfo,
    threads: usize,
) -> Result<IndexData, Fault> {
    let reopen = || Demuxer::open(media, Some(info.index));
    let first = match ordering::assign(&mut scan, info) {
        true => check_start(&mut scan, info, reopen)?,
        false => None,
    };
    let first = match first {
        Some(first) => first,
        None => by_decoding::assign(&mut scan, info, reopen, threads)?,
    };
    let is_truncated = losses::account_for(&mut scan, media, info, reopen)?;
    Ok(IndexData { packets: scan.packets, first, is_truncated, parameters: scan.parameters })
}

/// Decodes the start of the stream, if necessary, to find the first picture's size and which
/// leading pictures the decoder really outputs. Returns `None` if the result contradicts the
/// headers.
fn check_start(
    scan: &mut Scan,
    info: &StreamInfo,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<Option<FirstPicture>, Fault> {
    let packets = &mut scan.packets;
    let Some(key) = packets.iter().position(|packet| packet.is_key && packet.order.is_some())
    else {
        return Ok(None);
    };
    let key_order = packets[key].order;
    let is_leading = |packet: &PacketEntry| packet.order.is_some() && packet.order < key_order;
    let is_clean = key == 0 && !packets.iter().any(is_leading);
    // Other demuxers take the size from the first picture's header, which may be damaged.
    let has_own_size = matches!(info.format_name(), "matroska" | "mov");
    if is_clean
        && has_own_size
        && by_table::has_declared_size(info, &scan.headers[0], &scan.contents[0])
    {
        return Ok(Some(FirstPicture { size: info.size, orientation: None }));
    }

    let mut demuxer = reopen()?;
    let mut decoder = Decoder::for_indexing(&demuxer, 1)?;
    let (mut first, mut given) = (None, Vec::new());
    let end = if is_clean { 1 } else { packets.len().min(key + MAX_DELAY) };
    for number in 0..=end {
        let packet = if number < end { unless_damaged(demuxer.read())?.flatten() } else { None };
        unless_damaged(match packet {
            Some(_) if number < key && info.synthesises_references() => Ok(()),
            Some(packet) => decoder.send(packet, number),
            None => decoder.finish(),
        })?;
        for frame in decoder.ready().flatten() {
            if frame.has_palette()
                || frame.is_damaged() && frame.packet() == Some(key)
                || frame.packet() < Some(key)
            {
                return Ok(None);
            }
            first.get_or_insert(FirstPicture::from(&frame));
            given.extend(frame.packet());
        }
        if given.contains(&key) {
            for (number, packet) in packets.iter_mut().enumerate() {
                if is_leading(packet) && !given.contains(&number) {
                    packet.order = None;
                }
            }
            return Ok(first);
        }
    }
    Ok(None)
}
