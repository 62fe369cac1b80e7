//! Indexing from an MP4's sample table. Only the first packet's data is read.

use super::frame_index::shown;
use super::{FirstPicture, IndexData, PacketEntry, framing};
use crate::bitstream::Contents;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::{Decoder, Demuxer, HeaderParser, Headers, SeekTarget, StreamInfo};
use crate::limits::check_frames;
use crate::progress::{Stage, Watcher};
use crate::source::Media;

/// Decoding one picture takes about as long as reading the headers in this many bytes.
const BYTES_SCANNED_PER_DECODE: u64 = 32 << 20;
/// Listing this many packets takes about a millisecond.
const PACKETS_PER_REPORT: usize = 1024;

/// Builds the index from the table. Returns `None` at any sign that its timestamps do not match the
/// frames that really play.
pub(super) fn index_data(media: &Media, demuxer: &mut Demuxer) -> Result<Option<IndexData>, Fault> {
    let info = demuxer.info().clone();
    let Some(mut packets) = unless_damaged(list(demuxer))? else { return Ok(None) };
    let frames = shown(&packets);
    let Some(first) = packets.first().copied() else { return Ok(None) };
    let is_valid = packets.iter().all(|packet| packet.timestamp.is_some() && packet.size > 0)
        && frames.is_sorted_by(|&a, &b| packets[a].order < packets[b].order)
        // A stream that starts in the middle of a GOP has pictures that may not decode.
        && first.is_key
        && frames.iter().all(|&packet| packets[packet].order >= first.order);
    // Muxing an elementary stream gives timestamps that increase in decoding order, whatever the
    // true display order is.
    let is_order_in_doubt = info.has_picture_counts() && frames.is_sorted();
    let file_size = info.file_size.unwrap_or(u64::MAX);
    if !is_valid || is_order_in_doubt && file_size <= BYTES_SCANNED_PER_DECODE {
        return Ok(None);
    }
    // Each fragment has its own part of the table, which can be lost to damage or truncation.
    let is_fragmented = info.listed.0 < packets.len();
    if is_fragmented && framing::first_break(media, &info, &packets, u64::MAX)?.is_some() {
        return Ok(None);
    }
    let picture = unless_damaged(first_picture(demuxer, &first, is_order_in_doubt))?;
    let Some(first) = picture.flatten() else { return Ok(None) };

    // The table of a truncated file still lists every packet. The video ends before the first frame
    // that is missing.
    let is_beyond = |packet: &PacketEntry| {
        (packet.position as u64).saturating_add(packet.size.into()) > file_size
    };
    let present = packets.iter().rposition(|packet| !is_beyond(packet)).map_or(0, |last| last + 1);
    for &packet in frames.iter().skip_while(|&&packet| packet < present) {
        packets[packet].is_hidden = true;
    }
    let is_truncated = packets.iter().any(is_beyond)
        || is_fragmented && framing::is_truncated(media, &info.format)?;
    Ok(Some(IndexData { packets, first, is_truncated, parameters: Default::default() }))
}

fn list(demuxer: &mut Demuxer) -> Result<Vec<PacketEntry>, Fault> {
    let (mut packets, watcher) = (Vec::new(), Watcher::current());
    while let Some(packet) = demuxer.list_packet(packets.len())? {
        if packets.len().is_multiple_of(PACKETS_PER_REPORT) {
            watcher.report(Stage::Indexing, packet.position as u64, demuxer.info().file_size)?;
        }
        packets.push(packet);
        check_frames(packets.len(), "video")?;
    }
    Ok(packets)
}

/// Whether the container's picture size can be trusted without decoding the first picture.
pub(super) fn has_declared_size(info: &StreamInfo, headers: &Headers, contents: &Contents) -> bool {
    !info.is_intra_only
        && !contents.has_orientation
        && !info.size.contains(&0)
        && [info.size, [0; 2]].contains(&headers.size)
}

fn first_picture(
    demuxer: &mut Demuxer,
    first: &PacketEntry,
    is_order_in_doubt: bool,
) -> Result<Option<FirstPicture>, Fault> {
    demuxer.seek(SeekTarget::Timestamp(first.timestamp.unwrap_or(0)))?;
    let is_first = |packet: &crate::ffmpeg::Packet| {
        (packet.position() as i64, packet.pts()) == (first.position, first.timestamp)
    };
    let Some(mut packet) = demuxer.read()?.filter(is_first) else { return Ok(None) };
    demuxer.restate_configuration(&mut packet)?;
    let headers = HeaderParser::new(demuxer).map(|mut parser| parser.parse(&packet));
    let headers = headers.unwrap_or_default();
    let contents =
        demuxer.syntax().map(|syntax| syntax.contents(packet.data().unwrap_or_default()));
    if headers.is_field {
        return Ok(None);
    }
    if !is_order_in_doubt
        && has_declared_size(demuxer.info(), &headers, &contents.unwrap_or_default())
    {
        return Ok(Some(FirstPicture { size: demuxer.info().size, orientation: None }));
    }
    let mut decoder = Decoder::for_indexing(demuxer, 1)?;
    decoder.send(packet, 0)?;
    decoder.finish()?;
    let frame = decoder.receive()?.filter(|frame| !frame.has_palette());
    Ok(frame.filter(|_| !(is_order_in_doubt && decoder.may_reorder())).as_ref().map(Into::into))
}
