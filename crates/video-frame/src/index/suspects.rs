//! Finding packets that damage has made to look like something else.
//!
//! A packet with a damaged timestamp would be displayed at the wrong position, and a packet with a
//! damaged header can appear to hold no picture. Either would shift the indices of other frames.

use super::cadence::{is_even, usual_step};
use super::scan::Scan;
use super::{PacketEntry, REORDERING};
use crate::ffmpeg::{CodecId, StreamInfo};

pub(super) fn examine(scan: &mut Scan, info: &StreamInfo) {
    let is_picture = |&at: &usize| scan.has_picture(at);
    let is_suspect = |&at: &usize| {
        !scan.contents[at].is_well_formed
            || info.has_picture_counts() && scan.headers[at].picture_order.is_none()
            || scan.after_skips.binary_search(&(at + 1)).is_ok()
    };
    let first_key = scan.packets.iter().position(|packet| packet.is_key).unwrap_or(0);
    let (suspects, trusted): (Vec<_>, Vec<_>) =
        (first_key..scan.packets.len()).filter(is_picture).partition(is_suspect);
    let stamps: Option<Vec<i64>> = trusted.iter().map(|&at| scan.packets[at].timestamp).collect();
    let Some(mut stamps) = stamps.filter(|_| !info.is_elementary) else { return };
    stamps.sort_unstable();
    let steps = stamps.windows(2).map(|pair| pair[1] as f64 - pair[0] as f64);
    let Some(period) = usual_step(steps.clone().collect()) else { return };
    let is_steady = steps.clone().all(|step| is_even(step, period));

    // If the clock restarts, timestamps repeat and cannot be used for this check.
    for at in suspects.into_iter().filter(|_| stamps.is_sorted_by(|a, b| a < b)).take(1 << 16) {
        let Some(stamp) = scan.packets[at].timestamp else { continue };
        let place = stamps.partition_point(|&other| other < stamp);
        let neighbours = &stamps[place.saturating_sub(1)..stamps.len().min(place + 1)];
        let fits = |&other: &i64| {
            other != stamp && (!is_steady || is_even((other as f64 - stamp as f64).abs(), period))
        };
        // The first and the last picture have a neighbour on one side only.
        let is_near = |&other: &i64| {
            !is_steady || (other as f64 - stamp as f64).abs() <= REORDERING as f64 * period
        };
        let is_in_place = neighbours.iter().any(is_near)
            && place.abs_diff(trusted.partition_point(|&other| other < at)) <= REORDERING;
        if !(is_in_place && neighbours.iter().all(fits)) {
            scan.discard_picture(at);
        }
    }
    if matches!(info.codec, CodecId::VP8 | CodecId::VP9) {
        find_pictures_that_look_hidden(scan, &stamps, period);
    }
    if !info.may_reorder() {
        forget_timestamps_out_of_order(&mut scan.packets);
    }
}

/// Marks as damaged the VP8 and VP9 packets that look hidden but have a time slot of their own. A
/// truly hidden reference picture shares a neighbour's timestamp.
fn find_pictures_that_look_hidden(scan: &mut Scan, shown: &[i64], period: f64) {
    for (packet, contents) in scan.packets.iter_mut().zip(&mut scan.contents) {
        let Some(stamp) = packet.timestamp.filter(|_| contents.picture_units == 0) else {
            continue;
        };
        let place = shown.partition_point(|&other| other < stamp);
        let neighbours = &shown[place.saturating_sub(1)..shown.len().min(place + 1)];
        let is_apart = |&other: &i64| is_even((other as f64 - stamp as f64).abs(), period);
        if packet.size > 0 && !packet.is_damaged && neighbours.iter().all(is_apart) {
            (contents.picture_units, packet.is_damaged) = (1, true);
        }
    }
}

/// Discards timestamps that are out of order, for codecs that never reorder. One wrong timestamp
/// would shift the times of all later frames.
fn forget_timestamps_out_of_order(packets: &mut [PacketEntry]) {
    for at in 2..packets.len() {
        if let [Some(before), Some(own), Some(after)] =
            [at - 2, at - 1, at].map(|at| packets[at].timestamp)
            && before < after
            && !(before..=after).contains(&own)
        {
            (packets[at - 1].timestamp, packets[at - 1].decode_timestamp) = (None, None);
            packets[at - 1].is_damaged = true;
        }
    }
}
