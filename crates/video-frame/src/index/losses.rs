//! Keeping the true frame indices when packets are missing from a file.
//!
//! At a constant frame rate, the timestamps show how many frames are lost. Where the number cannot
//! be determined, the frames that follow have no known index, and requesting them is an error.

use super::cadence::{Cadence, Gap};
use super::frame_index::shown;
use super::scan::Scan;
use super::signs::{Signs, within_reach};
use super::{PacketEntry, REORDERING, end, framing, start};
use crate::error::Fault;
use crate::ffmpeg::{Demuxer, StreamInfo};
use crate::source::Media;

/// Limits the memory that the index of a hostile file can take.
pub(super) const MAX_LOST_FRAMES: u64 = 1 << 20;

/// Marks the losses in the packets' entries, and returns whether the file is truncated.
pub(super) fn account_for(
    scan: &mut Scan,
    media: &Media,
    info: &StreamInfo,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<bool, Fault> {
    if !info.is_broadcast {
        scan.flagged.iter().for_each(|&at| scan.packets[at].is_damaged = true);
    }
    // A stream of only a few pictures may not have shown yet that it reorders them.
    let reorders =
        !shown(&scan.packets).is_sorted() || scan.packets.len() <= REORDERING && info.may_reorder();
    let mut is_truncated = end::is_truncated(scan, media, info, &reopen)?;
    if is_truncated {
        end::hide_unsure_frames(&mut scan.packets, reorders);
    }

    let cadence = Cadence::of(&scan.packets, &shown(&scan.packets), info);
    let signs = Signs::gather(scan, cadence.as_ref(), is_truncated, media, info, &reopen)?;
    if !is_truncated && signs.damaged_from == Some(scan.packets.len()) {
        is_truncated = true;
        end::hide_unsure_frames(&mut scan.packets, reorders);
    }
    // After damage, these demuxers continue their timestamps as if nothing were lost.
    let is_blind = ["avi", "mxf", "ogg"].contains(&&*info.format) && signs.damaged_from.is_some();
    let mut unknown_loss = match &cadence {
        _ if is_blind => signs.breaks.first().copied(),
        Some(cadence) if cadence.is_complete => {
            let are_losses = gaps_may_be_losses(scan, cadence, &signs, media, info)?;
            by_timestamps(scan, cadence, &signs, info, are_losses)
        }
        _ => by_counts(scan, cadence.as_ref(), &signs),
    };
    end::append_unread_frames(scan, info, MAX_LOST_FRAMES / 2);
    if start::is_lost(scan, media, info, reopen)? {
        unknown_loss = Some(0);
    }
    unknown_loss.inspect(|&packet| unnumber_from(&mut scan.packets, packet, reorders));
    Ok(is_truncated)
}

/// Whether the gaps in the timestamps can be taken for lost frames. An editor leaves real gaps,
/// and damage may happen to be beside one. So in a container that accounts for every byte, the gaps
/// must add up to exactly the pictures that it shows to be lost.
fn gaps_may_be_losses(
    scan: &Scan,
    cadence: &Cadence,
    signs: &Signs,
    media: &Media,
    info: &StreamInfo,
) -> Result<bool, Fault> {
    if !cadence.gaps.iter().all(|gap| signs.explain(gap)) {
        return Ok(false);
    } else if cadence.gaps.is_empty() || !info.is_audited() {
        return Ok(true);
    }
    let missing: u64 = cadence.gaps.iter().map(|gap| u64::from(gap.missing)).sum();
    let is_shown = |at: &usize| scan.packets[*at].order.is_some();
    let last = (0..scan.packets.len()).rfind(is_shown).unwrap_or(0);
    let has_lost_its_picture = |at: &usize| {
        !is_shown(at) && (scan.packets[*at].is_damaged || !scan.contents[*at].is_well_formed)
    };
    let emptied = (0..last).filter(has_lost_its_picture).count() as u64;
    let mut breaks = signs.breaks.clone();
    breaks.dedup();
    let skipped = framing::skipped_packets(media, info, &scan.packets, &breaks)?;
    Ok(skipped.is_some_and(|skipped| skipped + emptied == missing))
}

/// Counts the lost frames from the timestamps. Returns the first packet before which an unknown
/// number of frames may be missing.
fn by_timestamps(
    scan: &mut Scan,
    cadence: &Cadence,
    signs: &Signs,
    info: &StreamInfo,
    gaps_may_be_losses: bool,
) -> Option<usize> {
    let at_breaks = |step: &Gap| within_reach(&signs.breaks, step).first().copied();
    let is_constant =
        gaps_may_be_losses && cadence.uneven.iter().all(|step| at_breaks(step).is_some());
    if !is_constant {
        mark_losses_at_breaks(scan, signs, info, &[]);
        // Gaps in the picture counts are losses even at a variable frame rate.
        let counted = scan.count_gaps.iter().map(|gap| gap.before.min(gap.after));
        // Beside damage, a packet without a picture may have had one, which belongs in the gap.
        let empty = Vec::from_iter((0..scan.packets.len()).filter(|&at| !scan.has_picture(at)));
        let beside_damage = (cadence.gaps.iter())
            .filter(|gap| info.is_audited() && signs.explain(gap))
            .flat_map(|gap| signs.among(&empty, gap));
        let known = signs.breaks.iter().chain(&scan.discarded).chain(beside_damage);
        return known.copied().chain(counted).min();
    }

    let (mut explained, mut total) = (Vec::new(), 0);
    let mut unknown_loss = cadence.uneven.iter().chain(&cadence.jumps).filter_map(at_breaks).min();
    for gap in &cadence.gaps {
        total += u64::from(gap.missing);
        // A damaged first picture may have a damaged timestamp, so no gap can be measured from it.
        let follows_a_bad_start = gap.before == 0 && signs.near.first() == Some(&0);
        if total > MAX_LOST_FRAMES / 2 || follows_a_bad_start {
            unknown_loss = unknown_loss.into_iter().chain([gap.before.min(gap.after)]).min();
            break;
        }
        scan.packets[gap.after].lost_before = gap.missing;
        explained.extend_from_slice(signs.around(gap));
        // If the loss cannot be located, a parser has merged a picture with its neighbour, or the
        // demuxer has dropped one.
        let is_located = [&scan.flagged, &scan.after_skips, &scan.discarded]
            .into_iter()
            .any(|packets| !signs.among(packets, gap).is_empty());
        if !is_located {
            invalidate_group(&mut scan.packets, gap);
        }
    }
    explained.sort_unstable();
    mark_losses_at_breaks(scan, signs, info, &explained);
    unknown_loss
}

/// Marks the packets at which the demuxer noticed a loss. `explained` has the packets near which
/// frames are known to be missing.
fn mark_losses_at_breaks(scan: &mut Scan, signs: &Signs, info: &StreamInfo, explained: &[usize]) {
    let (count, is_explained) =
        (scan.packets.len(), |at: &usize| explained.binary_search(at).is_ok());
    for &at in scan.after_skips.iter().filter(|&&at| at < count && is_explained(&at)) {
        scan.packets[at].follows_loss = true;
    }
    // FFmpeg's parser moves the corruption flag to the previous packet. The loss is within or after
    // the packet that originally had the flag.
    for &flagged in scan.flagged.iter().filter(|&&at| info.is_broadcast && at + 2 < count) {
        if is_explained(&flagged) {
            let step = |at: usize| {
                let [from, to] = [at - 1, at].map(|at| scan.packets[at].decode_timestamp);
                to?.checked_sub(from?)
            };
            let after_break = (flagged + 1..count.min(flagged + 4)).max_by_key(|&at| step(at));
            scan.packets[after_break.unwrap_or(flagged)].follows_loss = true;
        } else if signs.breaks.binary_search(&(flagged + 1)).is_ok() {
            scan.packets[flagged + 1].is_damaged = true;
        }
    }
}

/// As [`by_timestamps`], for a stream in which only some frames have timestamps, or none has.
fn by_counts(scan: &mut Scan, cadence: Option<&Cadence>, signs: &Signs) -> Option<usize> {
    const MISLED_PACKETS: usize = 8;
    let counted = &scan.count_gaps[..scan.count_gaps.len().min(MAX_LOST_FRAMES as usize / 32)];
    for gap in counted {
        scan.packets[gap.after].lost_before = gap.missing;
        invalidate_group(&mut scan.packets, gap);
    }
    // A lost picture's timestamp is attached to the next picture, and the demuxer extrapolates from
    // there. So timestamps near damage are discarded.
    for &sign in &signs.near {
        let misled = scan.packets.iter_mut().take(sign + MISLED_PACKETS);
        for packet in misled.skip(sign.saturating_sub(4).max(1)) {
            (packet.timestamp, packet.decode_timestamp) = (None, None);
        }
    }
    let Some(cadence) = cadence else { return signs.breaks.first().copied() };
    // Because of those extrapolated timestamps, a gap can appear well after the loss.
    let is_left_over = |step: &&Gap| {
        if !signs.explain(step) {
            return false;
        }
        let is_near = |gap: &&Gap| !within_reach(&[gap.after], step).is_empty();
        let missing: u32 = counted.iter().filter(is_near).map(|gap| gap.missing).sum();
        let timed: u32 = cadence.gaps.iter().filter(is_near).map(|gap| gap.missing).sum();
        missing != timed.max(1)
    };
    let earliest = |step: &Gap| step.before.min(step.after).saturating_sub(REORDERING);
    let first = |steps: &[Gap]| steps.iter().find(is_left_over).map(earliest);
    first(&cadence.gaps).into_iter().chain(first(&cadence.uneven)).min()
}

/// Marks all predicted pictures in the GOP of `gap` as undecodable, because the missing picture's
/// position in decoding order is unknown.
fn invalidate_group(packets: &mut [PacketEntry], gap: &Gap) {
    let earliest = gap.before.min(gap.after);
    let is_start = |key: &PacketEntry| key.is_key && key.order <= packets[gap.before].order;
    let key = packets[..=earliest].iter().rposition(is_start).unwrap_or(0);
    // Leading pictures are skipped: they depend on the previous GOP, and nothing in this GOP
    // depends on them.
    let key_order = packets[key].order;
    let mut later = packets[key + 1..].iter_mut().filter(|packet| packet.order > key_order);
    later.next().into_iter().for_each(|packet| packet.follows_loss = true);
}

/// Marks as unnumbered every frame that might be displayed after the pictures that are missing
/// before packet `start`.
fn unnumber_from(packets: &mut [PacketEntry], start: usize, reorders: bool) {
    let from = start.saturating_sub(reorders.into());
    let Some(earliest) = packets[from..].iter().filter_map(|packet| packet.order).min() else {
        return;
    };
    // A picture that is decoded after a key frame may be displayed before it, unless that key frame
    // is the first.
    let is_safe = |at: usize| at == 0 && start > 0;
    for (at, packet) in packets.iter_mut().enumerate() {
        packet.is_unnumbered |= packet.order >= Some(earliest) && !is_safe(at);
    }
}
