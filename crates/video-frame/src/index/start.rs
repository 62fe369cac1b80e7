//! Distinguishing a stream whose start is damaged from one that was cut out in the middle of a GOP.
//!
//! Both begin with pictures that cannot be displayed. A stream that was cut out has lost nothing of
//! its own, so its frames are counted from its first key frame. In a damaged stream, that would
//! give every frame the wrong index.

use super::scan::Scan;
use super::{REORDERING, framing};
use crate::error::Fault;
use crate::ffmpeg::{Demuxer, StreamInfo};
use crate::source::Media;

/// Whether damage may have destroyed frames before the first remaining one.
pub(super) fn is_lost(
    scan: &Scan,
    media: &Media,
    info: &StreamInfo,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<bool, Fault> {
    let Some(first_frame) = scan.packets.iter().position(|packet| packet.order.is_some()) else {
        return Ok(false);
    };
    if first_frame > 0 && starts_with_a_damaged_key(scan, media, info, first_frame)? {
        return Ok(true);
    }
    let first = &scan.packets[first_frame];
    let listed_key = || reopen()?.first_listed_key();
    let is_before_first = |(_, time)| Some(time) < first.timestamp.or(first.decode_timestamp);
    Ok(match info.format.as_str() {
        "avi" | "nut" if (first_frame > 0 || info.format == "nut") => {
            listed_key()?.is_some_and(is_before_first)
        }
        "asf" => listed_key()?.is_some_and(|(position, _)| position < first.position),
        _ => {
            let positions = scan.packets[first_frame.min(1)..].iter().map(|of| of.position);
            let end = positions.take(REORDERING).find_map(|position| position.try_into().ok());
            framing::first_break(media, info, &scan.packets, end.unwrap_or(0))?.is_some()
        }
    })
}

/// Whether the first packet, which gives no frame, is a damaged key frame. `first_frame` is the
/// first packet that does give a frame.
fn starts_with_a_damaged_key(
    scan: &Scan,
    media: &Media,
    info: &StreamInfo,
    first_frame: usize,
) -> Result<bool, Fault> {
    let contents = &scan.contents[0];
    // Some muxers put the parameter sets in a packet of their own.
    if first_frame == 1 && contents.picture_units == 0 && !scan.packets[0].is_damaged {
        return Ok(false);
    }
    // Parameter sets mark a key frame, except for H.264 and HEVC in a container, which may also
    // repeat them between key frames.
    let has_headers_of_a_key =
        contents.parameters.is_some() && (info.is_elementary || !info.has_picture_counts());
    let is_malformed = contents.has_lost_picture || !contents.is_well_formed;
    Ok(has_headers_of_a_key
        || scan.packets[0].is_damaged
        || is_malformed && !framing::may_start_within_a_picture(media, info)?)
}
