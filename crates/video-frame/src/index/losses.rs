//! Keeping frames under their true numbers where packets are missing from a file.
//!
//! A gap in the timestamps alone may be a variable rate. It counts as lost frames only beside a
//! sign of damage, or at the end of a file that was cut short.

use super::frame_index::shown;
use super::scan::Scan;
use super::{PacketEntry, hash, truncation};
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::{Decoder, Demuxer, Landmark, StreamInfo};
use crate::progress::{Stage, report};
use crate::source::Media;

/// A picture is shown within this many packets of where it is decoded.
const REORDERING: usize = 16;
/// A longer gap is taken for a jump of the clock.
const MOST_LOST_SECONDS: f64 = 600.0;
/// Bounds the memory that a file can make its index take.
pub(super) const MOST_LOST_FRAMES: u64 = 1 << 20;

pub(super) fn account_for(
    scan: &mut Scan,
    media: &Media,
    info: &StreamInfo,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<(), Fault> {
    let frames = shown(&scan.packets);
    let Some(&last) = frames.iter().max() else { return Ok(()) };
    let count = scan.packets.len();
    if !info.is_broadcast {
        scan.flagged.iter().for_each(|&at| scan.packets[at].is_damaged = true);
    } else if truncation::is_cut(media, &info.format)? {
        // Nothing gives the length of its last packet, and a decoder may not miss the end.
        scan.packets[count - 1].is_damaged = true;
    }
    // Only a file that ends among reordered pictures can lack some before its last frame.
    let gaps = gaps(&scan.packets, &frames, info);
    let is_near_the_end = |gap: &Gap| gap.before.max(gap.after) + REORDERING > count;
    let may_lack_frames =
        !frames.is_sorted() && gaps.as_ref().is_none_or(|gaps| gaps.iter().any(is_near_the_end));
    if may_lack_frames && (info.is_broadcast || info.is_bare) {
        scan.packets[last].is_damaged |= ends_in_damage(&scan.packets, reopen)?;
    }
    let is_cut = may_lack_frames
        && (scan.ends_early
            || scan.packets[last..].iter().any(|packet| packet.is_damaged)
            || truncation::is_cut(media, &info.format)?);

    let mut signs = [&scan.flagged[..], &scan.after_skips].concat();
    signs.extend(scan.uncounted.iter().map(|gap| gap.after));
    signs.extend(is_cut.then_some(count));
    signs.sort_unstable();
    let Some(gaps) = gaps else {
        for gap in scan.uncounted.iter().take(MOST_LOST_FRAMES as usize / REORDERING) {
            scan.packets[gap.after].lost_before = gap.missing;
            spoil_group(&mut scan.packets, gap);
        }
        if is_cut {
            hide_unsure_end(&mut scan.packets);
        }
        return Ok(());
    };

    let (mut explained, mut total) = (Vec::new(), 0);
    for Gap { before, after, missing } in gaps {
        let near = before.min(after).saturating_sub(REORDERING)..before.max(after) + REORDERING;
        let [start, end] =
            [near.start, near.end].map(|at| signs.partition_point(|&sign| sign < at));
        if start < end && total + u64::from(missing) <= MOST_LOST_FRAMES {
            scan.packets[after].lost_before = missing;
            total += u64::from(missing);
            explained.extend_from_slice(&signs[start..end]);
        }
    }
    explained.sort_unstable();
    let is_explained = |sign: &usize| explained.binary_search(sign).is_ok();
    for &at in scan.after_skips.iter().filter(|&&at| at < count && is_explained(&at)) {
        scan.packets[at].follows_loss = true;
    }
    // Where the demuxer saw nothing, a parser has joined a picture to its neighbour.
    let is_unnoticed = scan.flagged.is_empty() && scan.after_skips.is_empty();
    for gap in scan.uncounted.iter().filter(|gap| is_unnoticed && is_explained(&gap.after)) {
        spoil_group(&mut scan.packets, gap);
    }
    // A parser passes the flag to the packet before the one that had it. The break comes within
    // or after that one; where two files were joined, a key follows, and nothing is lost.
    for &flagged in scan.flagged.iter().filter(|&&at| info.is_broadcast && at + 2 < count) {
        if is_explained(&flagged) {
            let step = |at: usize| {
                let [from, to] = [at - 1, at].map(|at| scan.packets[at].decode_timestamp);
                to?.checked_sub(from?)
            };
            let after_break = (flagged + 1..count.min(flagged + 4)).max_by_key(|&at| step(at));
            scan.packets[after_break.unwrap_or(flagged)].follows_loss = true;
        } else if !scan.packets[flagged + 2].is_key {
            scan.packets[flagged + 1].is_damaged = true;
        }
    }
    append_unread(scan, info, MOST_LOST_FRAMES - total);
    Ok(())
}

/// Nothing tells where in its group a missing picture was, so all that is predicted there is lost.
fn spoil_group(packets: &mut [PacketEntry], gap: &Gap) {
    let earliest = gap.before.min(gap.after);
    let is_start = |key: &PacketEntry| key.is_key && key.order <= packets[gap.before].order;
    let key = packets[..=earliest].iter().rposition(is_start).unwrap_or(0);
    // Those that lead the key depend on the group before, and nothing in this one on them.
    let key_order = packets[key].order;
    let mut later = packets[key + 1..].iter_mut().filter(|packet| packet.order > key_order);
    later.next().into_iter().for_each(|packet| packet.follows_loss = true);
}

/// Frames beyond damage that the demuxer cannot pass are errors, and do not just vanish.
fn append_unread(scan: &mut Scan, info: &StreamInfo, most: u64) {
    let seconds = scan.seconds_unread.min(MOST_LOST_SECONDS);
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

/// With no timestamps to count by, a video that was cut ends where numbers become unsure: at its
/// last whole picture, before which the missing ones might have been shown.
fn hide_unsure_end(packets: &mut [PacketEntry]) {
    let is_whole = |packet: &PacketEntry| packet.order.is_some() && !packet.is_damaged;
    let Some(last) = packets.iter().rposition(is_whole).filter(|&last| last > 0) else { return };
    let order = packets[last].order;
    for (at, packet) in packets.iter_mut().enumerate() {
        packet.is_hidden |= at >= last || packet.order > order;
    }
}

/// Room for `missing` frames between the pictures of two packets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) missing: u32,
}

/// `None` if the frames lack timestamps of their own.
fn gaps(packets: &[PacketEntry], frames: &[usize], info: &StreamInfo) -> Option<Vec<Gap>> {
    let step =
        |pair: &[usize]| packets[pair[1]].timestamp?.checked_sub(packets[pair[0]].timestamp?);
    let steps: Vec<i64> = frames.windows(2).map(step).collect::<Option<_>>()?;
    let mut sorted = steps.clone();
    sorted.sort_unstable();
    let median = sorted.get(sorted.len() / 2).copied().filter(|&step| step > 0 && !info.is_bare)?;
    // Steps are rounded to ticks, so their mean measures a long gap better.
    let usual: Vec<f64> = (sorted.iter().map(|&step| step as f64))
        .filter(|step| (step / median as f64 - 1.0).abs() < 0.25)
        .collect();
    let period = usual.iter().sum::<f64>() / usual.len() as f64;
    let gap = |(pair, step): (&[usize], i64)| {
        let missing = ((step as f64 / period).round() as u32).saturating_sub(1);
        (missing > 0 && info.seconds(step as f64) < MOST_LOST_SECONDS).then_some(Gap {
            before: pair[0],
            after: pair[1],
            missing,
        })
    };
    Some(frames.windows(2).zip(steps).filter_map(gap).collect())
}

/// Whether the last packet fails to decode, which is the only sign that a stream with no header
/// was cut short.
fn ends_in_damage(
    packets: &[PacketEntry],
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<bool, Fault> {
    let last = packets.len() - 1;
    let is_start = |packet: &PacketEntry| packet.is_key && packet.order <= packets[last].order;
    let key = packets.iter().rposition(is_start).unwrap_or(0);
    let mut demuxer = reopen()?;
    // From an earlier packet, because a parser's first may be cut.
    let earlier = packets[..key.saturating_sub(1)].iter().rfind(|packet| packet.position > 0);
    if let Some(earlier) = earlier {
        unless_damaged(demuxer.seek(Landmark::Byte(earlier.position)))?;
    }
    let mut decoder = Decoder::for_runs(&demuxer, 1, None)?;
    let (mut sent, mut is_sound) = (None, false);
    loop {
        report(Stage::Indexing, packets[last].position.max(0) as u64, demuxer.info().file_size)?;
        let packet = unless_damaged(demuxer.read())?.flatten();
        let is_end = packet.is_none();
        match packet {
            Some(packet) if sent.is_some() || Some(hash(&packet)) == packets[key].hash => {
                let number = *sent.insert(sent.map_or(0, |number| number + 1));
                is_sound = false;
                unless_damaged(decoder.send(packet, number))?
            }
            Some(_) => continue,
            None => unless_damaged(decoder.finish())?,
        };
        for frame in decoder.ready().flatten() {
            is_sound |= frame.packet() == sent && !frame.is_damaged();
        }
        if is_end {
            return Ok(sent.is_some() && !is_sound);
        }
    }
}
