//! Finding the display order of the pictures, from their headers or their timestamps.

use super::counts::{self, Counts};
use super::scan::Scan;
use crate::ffmpeg::{CodecId, PictureType, StreamInfo};

/// An MPEG-4 packet this small may be a placeholder that shows nothing.
pub(super) const MAX_PLACEHOLDER_BYTES: u32 = 20;
/// No picture is displayed this many seconds before a picture that is decoded earlier.
const MAX_REORDERING_SECONDS: f64 = 5.0;

/// Gives a display order to each picture from the first key frame on. Returns false if only
/// decoding can determine the order.
pub(super) fn assign(scan: &mut Scan, info: &StreamInfo) -> bool {
    let start = scan.packets.iter().position(|packet| packet.is_key).unwrap_or(0);
    let pictures: Vec<usize> =
        (start..scan.packets.len()).filter(|&at| scan.has_picture(at)).collect();
    let may_be_packed = |&at: &usize| {
        scan.contents[at].picture_units > 1 || scan.packets[at].size <= MAX_PLACEHOLDER_BYTES
    };
    let by_headers = match info.codec {
        CodecId::H264 | CodecId::HEVC if pictures.iter().any(|&at| scan.headers[at].is_field) => {
            return false;
        }
        CodecId::MPEG4 if pictures.iter().any(may_be_packed) => return false,
        CodecId::H264 | CodecId::HEVC => by_counts(scan, &pictures, info),
        CodecId::MPEG1VIDEO | CodecId::MPEG2VIDEO => {
            by_counts(scan, &pictures, info).or_else(|| by_types(scan, &pictures))
        }
        CodecId::MPEG4 => by_types(scan, &pictures),
        CodecId::VP8 | CodecId::VP9 | CodecId::AV1 => Some((0..pictures.len() as i64).collect()),
        _ if info.is_intra_only => Some((0..pictures.len() as i64).collect()),
        _ => return false,
    };
    // Headers order a picture relative to its neighbours, so they are unreliable where pictures are
    // missing.
    let orders = match by_headers {
        Some(orders) if scan.seems_whole() => Some(orders),
        by_headers => by_timestamps(scan, &pictures, info).or(by_headers),
    };
    let orders = match orders {
        Some(orders) if is_spliced(scan, &pictures, &orders) => {
            by_timestamps_of_an_edit(scan, &pictures, info)
        }
        orders => orders,
    };
    let Some(orders) = orders else { return false };
    pictures.iter().zip(orders).for_each(|(&at, order)| scan.packets[at].order = Some(order));
    true
}

/// Orders the pictures by their counts, and records the gaps that can only be losses. H.264 and
/// HEVC may skip counts on purpose, so their gaps count as losses only if there are no timestamps.
fn by_counts(scan: &mut Scan, pictures: &[usize], info: &StreamInfo) -> Option<Vec<i64>> {
    let Counts { orders, gaps, ends_in_a_gap } = counts::read(scan, pictures)?;
    if !info.is_elementary && info.has_picture_counts() {
        return gaps.is_empty().then_some(orders);
    }
    scan.count_gaps = gaps;
    scan.ends_early |= ends_in_a_gap && info.is_elementary;
    Some(orders)
}

/// Orders the pictures by their types. In MPEG-1, 2 and 4 a B-picture is displayed at once, and an
/// I- or P-picture when the next I- or P-picture arrives.
fn by_types(scan: &Scan, pictures: &[usize]) -> Option<Vec<i64>> {
    let (mut orders, mut next_anchor) = (vec![0; pictures.len()], pictures.len() as i64);
    for (number, &at) in pictures.iter().enumerate().rev() {
        // When FFmpeg's parser fails, it reports the previous picture's type.
        let is_readable = scan.contents[at].is_well_formed;
        orders[number] = match scan.headers[at].kind.filter(|_| is_readable)? {
            PictureType::Bidirectional => 2 * number as i64,
            _ => 2 * std::mem::replace(&mut next_anchor, number as i64) - 1,
        };
    }
    Some(orders)
}

/// Orders the pictures by their timestamps. Returns `None` if timestamps are missing, repeat or
/// jump back, or if they follow decoding order in a stream that reorders its pictures.
pub(super) fn by_timestamps(
    scan: &Scan,
    pictures: &[usize],
    info: &StreamInfo,
) -> Option<Vec<i64>> {
    let stamps: Vec<i64> =
        pictures.iter().map(|&at| scan.packets[at].timestamp).collect::<Option<_>>()?;
    let mut latest = i64::MIN;
    let is_steady = stamps.iter().all(|&stamp| {
        latest = latest.max(stamp);
        info.seconds(latest as f64 - stamp as f64) < MAX_REORDERING_SECONDS
    });
    let mut sorted = stamps.clone();
    sorted.sort_unstable();
    let is_bidirectional = |&at: &usize| scan.headers[at].kind == Some(PictureType::Bidirectional);
    let counts = pictures.iter().map(|&at| &scan.headers[at]);
    let counts_rise = counts
        .filter(|headers| headers.picture_order.is_some())
        .is_sorted_by(|a, b| b.is_key || a.picture_order < b.picture_order);
    let has_counts = info.has_picture_counts();
    let reorders = if has_counts { !counts_rise } else { pictures.iter().any(is_bidirectional) };
    let is_usable = !info.is_elementary && is_steady && sorted.is_sorted_by(|a, b| a < b);
    (is_usable && !(reorders && sorted == stamps)).then_some(stamps)
}

/// Orders a spliced stream by its timestamps, which an editor that drops whole GOPs preserves.
/// Decoding is no help here, because a decoder outputs the pictures around such a splice out of
/// order.
fn by_timestamps_of_an_edit(
    scan: &Scan,
    pictures: &[usize],
    info: &StreamInfo,
) -> Option<Vec<i64>> {
    let is_one_stream =
        pictures.windows(2).all(|pair| scan.headers[pair[0]].size == scan.headers[pair[1]].size);
    by_timestamps(scan, pictures, info)
        .filter(|_| is_one_stream && info.has_picture_counts() && !info.is_broadcast)
}

/// Whether a later part of the stream was spliced on at an open GOP. Its leading pictures refer to
/// pictures that are absent, and it depends on the decoder whether they are output.
fn is_spliced(scan: &Scan, pictures: &[usize], orders: &[i64]) -> bool {
    (1..pictures.len().saturating_sub(1)).any(|number| {
        let [before, key] = [number - 1, number].map(|number| &scan.headers[pictures[number]]);
        let restarts = key.size != before.size || key.picture_order < before.picture_order;
        scan.packets[pictures[number]].is_key && restarts && orders[number + 1] < orders[number]
    })
}
