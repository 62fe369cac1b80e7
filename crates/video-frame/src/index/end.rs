//! Handling the end of a stream that is truncated, or that cannot be read to its end.

use super::cadence::MAX_LOST_SECONDS;
use super::scan::Scan;
use super::{PacketEntry, framing, trial};
use crate::error::Fault;
use crate::ffmpeg::{Demuxer, StreamInfo};
use crate::source::Media;

/// Whether the stream is truncated. An incomplete last packet is marked as damaged.
pub(super) fn is_truncated(
    scan: &mut Scan,
    media: &Media,
    info: &StreamInfo,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<bool, Fault> {
    let Some(last_picture) = scan.packets.iter().rposition(|packet| packet.order.is_some()) else {
        return Ok(false);
    };
    let (last, is_framing_truncated) =
        (scan.packets.len() - 1, framing::is_truncated(media, &info.format)?);
    // These demuxers do not flag an incomplete last packet, and a decoder may not notice that its
    // end is missing.
    let PacketEntry { position, size, .. } = scan.packets[last];
    let reaches_the_end = Some((position as u64).saturating_add(size.into())) >= info.file_size;
    let is_last_truncated = is_framing_truncated
        && (info.is_broadcast || info.format == "nut" && reaches_the_end)
        || framing::may_end_within_a_picture(media, info)?
            && trial::finds_damage(scan, last_picture, last_picture, reopen()?)?;
    scan.packets[last].is_damaged |= is_last_truncated;
    Ok(is_framing_truncated
        || is_last_truncated
        || scan.ends_early
        || scan.flagged.last() == Some(&last))
}

/// Adds lost frames for the time after damage that the demuxer cannot get past, so that requesting
/// them is an error and they do not silently vanish.
pub(super) fn append_unread_frames(scan: &mut Scan, info: &StreamInfo, most: u64) {
    let seconds = scan.seconds_unread.min(MAX_LOST_SECONDS);
    let count = (seconds * info.frame_rate.unwrap_or(0.0)).round().min(most as f64) as u32;
    let latest = scan.packets.iter().filter_map(|packet| packet.order).max();
    scan.packets.extend(count.checked_sub(1).map(|lost_before| PacketEntry {
        position: -1,
        order: latest.map(|order| order.saturating_add(1)),
        lost_before,
        is_damaged: true,
        ..PacketEntry::default()
    }));
}

/// Ends a truncated video at its last complete picture. If the stream `reorders` pictures, it ends
/// just before that picture, because missing pictures might have been displayed earlier.
pub(super) fn hide_unsure_frames(packets: &mut [PacketEntry], reorders: bool) {
    let is_whole = |packet: &PacketEntry| packet.order.is_some() && !packet.is_damaged;
    let Some(last) = packets.iter().rposition(is_whole) else { return };
    let (order, is_last_sure) = (packets[last].order, !reorders || last == 0);
    for (at, packet) in packets.iter_mut().enumerate() {
        packet.is_hidden |= at > last || packet.order > order || at == last && !is_last_sure;
    }
}
