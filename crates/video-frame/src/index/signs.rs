//! Collecting the signs that a stream has lost packets.
//!
//! A gap in the timestamps alone may just be a variable frame rate. It counts as lost frames only
//! if one of these signs is nearby.

use super::cadence::{Cadence, Gap};
use super::scan::Scan;
use super::{PacketEntry, REORDERING, framing, trial};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Demuxer, StreamInfo};
use crate::source::Media;

/// Each trial decodes a whole GOP. If more places than this look suspicious, the irregularity is
/// taken to be normal for the stream.
const MAX_TRIALS: usize = 4;
/// If a stream is ended in the middle of a reordered group, its gaps fall within this many pictures
/// of the end.
const LAST_PICTURES: usize = 3;
const MAX_SKIPPED_PICTURE_BYTES: u32 = 256;

/// Each list has packet numbers in ascending order.
#[derive(Debug, Default)]
pub(super) struct Signs {
    /// Packets near which something is wrong.
    pub(super) near: Vec<usize>,
    /// Packets before which data is surely missing.
    pub(super) breaks: Vec<usize>,
    /// The packet from which the container is known to be damaged, so that any gap is a loss.
    pub(super) damaged_from: Option<usize>,
    /// The largest distance, in packets, between a sign and the frames around the gap that it
    /// explains.
    reach: usize,
}

impl Signs {
    pub(super) fn gather(
        scan: &Scan,
        cadence: Option<&Cadence>,
        is_truncated: bool,
        media: &Media,
        info: &StreamInfo,
        reopen: impl Fn() -> Result<Demuxer, Fault>,
    ) -> Result<Self, Fault> {
        let count = scan.packets.len();
        let exact = cadence.filter(|cadence| cadence.is_complete);
        let reach = exact.map_or(REORDERING, |cadence| 2 * cadence.depth + 4);
        let mut signs = Self { breaks: scan.after_skips.clone(), reach, ..Self::default() };
        // FFmpeg's parser moves the corruption flag to the previous packet. Where two files were
        // concatenated, a key frame follows the flag, and nothing is lost.
        let is_join = |at: usize| scan.packets.get(at + 2).is_none_or(|packet| packet.is_key);
        let flagged = scan.flagged.iter().filter(|&&at| info.is_broadcast && !is_join(at));
        signs.breaks.extend(flagged.map(|at| at + 1));

        let odd_steps = cadence.map(|cadence| [&cadence.gaps[..], &cadence.uneven].concat());
        // In these containers the timestamps may not show a loss, or the demuxer stops at the loss.
        let may_have_lost = ["asf", "avi", "mov", "mxf", "ogg"].contains(&info.format_name())
            || info.format == "mpegts" && framing::may_end_within_a_picture(media, info)?
            || odd_steps.as_ref().is_some_and(|steps| !steps.is_empty());
        // The scan has already checked the framing of an audited container, unless bytes were
        // removed from the file without making the demuxer skip any.
        let is_checked = info.is_audited() && !(is_truncated && scan.after_skips.is_empty());
        if may_have_lost && !is_checked {
            let position = framing::first_break(media, info, &scan.packets, u64::MAX)?;
            let after =
                |position| scan.packets.iter().position(|at| at.position as u64 >= position);
            signs.damaged_from = position.map(|position| after(position).unwrap_or(count));
            signs.breaks.extend(signs.damaged_from);
        }
        if info.is_broadcast || info.format == "nut" {
            signs.breaks.extend(unflagged_losses(
                scan,
                info,
                &odd_steps.unwrap_or_default(),
                &reopen,
            )?);
        } else if info.is_elementary {
            signs.breaks.extend(short_groups_that_end_in_damage(scan, &reopen)?);
        }
        let counted: usize = scan.count_gaps.iter().map(|gap| gap.missing as usize).sum();
        if exact.is_none() && scan.merged.len() > counted {
            signs.breaks.extend(&scan.merged);
        }
        signs.breaks.retain(|&at| at < count);
        signs.breaks.sort_unstable();

        // Windows Media's decoders treat a zero-filled picture as a skipped one, but a truly
        // skipped picture is tiny.
        let is_blank = |packet: &PacketEntry| {
            info.format == "asf"
                && packet.order.is_none()
                && packet.size > MAX_SKIPPED_PICTURE_BYTES
        };
        let is_suspect = |&at: &usize| {
            let contents = &scan.contents[at];
            is_blank(&scan.packets[at])
                || scan.packets[at].is_damaged
                || !contents.is_well_formed
                || contents.has_lost_picture
        };
        signs.near = (0..count).filter(is_suspect).collect();
        signs.near.extend([&scan.flagged[..], &scan.merged, &signs.breaks].concat());
        signs.near.extend(scan.count_gaps.iter().map(|gap| gap.after));
        signs.near.extend(outsized_skips(scan, cadence));
        // Truncation marks the last packets as damaged, which explains no earlier gap.
        signs.near.retain(|&at| !is_truncated || at + 2 < count);
        signs.near.sort_unstable();
        Ok(signs)
    }

    /// The signs that could have caused this step in the timestamps.
    pub(super) fn around(&self, step: &Gap) -> &[usize] {
        self.among(&self.near, step)
    }

    /// Those of `packets` that are near enough to have caused `step`. `packets` must be ascending.
    pub(super) fn among<'a>(&self, packets: &'a [usize], step: &Gap) -> &'a [usize] {
        within(self.reach, packets, step)
    }

    pub(super) fn explain(&self, step: &Gap) -> bool {
        let is_later = |&start: &usize| step.before.max(step.after) + self.reach >= start;
        !self.around(step).is_empty() || self.damaged_from.as_ref().is_some_and(is_later)
    }
}

/// Those of `packets` that are decoded near a step between two frames. `packets` must be ascending.
pub(super) fn within_reach<'a>(packets: &'a [usize], step: &Gap) -> &'a [usize] {
    within(REORDERING, packets, step)
}

fn within<'a>(reach: usize, packets: &'a [usize], step: &Gap) -> &'a [usize] {
    let start = step.before.min(step.after).saturating_sub(reach);
    let end = step.before.max(step.after) + reach;
    let [start, end] = [start, end].map(|limit| packets.partition_point(|&at| at < limit));
    &packets[start..end]
}

/// Finds the losses that the demuxer does not flag. A transport stream's continuity counter has
/// four bits, so it misses a loss of 16 packets; program streams and NUT have no counter. But a
/// loss also skips picture counts, or leaves a picture incomplete.
fn unflagged_losses(
    scan: &Scan,
    info: &StreamInfo,
    odd_steps: &[Gap],
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<Vec<usize>, Fault> {
    let count_step = |before: usize, after: usize| {
        let [from, to] = [before, after].map(|at| scan.headers[at].picture_order);
        // The count restarts at a key frame.
        Some(i64::from(to?) - i64::from(from?))
            .filter(|&step| step > 0 || !scan.packets[after].is_key)
    };
    let shown = super::frame_index::shown(&scan.packets);
    let steps = shown.windows(2).filter_map(|pair| count_step(pair[0], pair[1]));
    let usual = super::cadence::usual_step(steps.map(|step| step as f64).collect());
    let mut places = vec![0; scan.packets.len()];
    shown.iter().enumerate().for_each(|(place, &packet)| places[packet] = place);
    // An editor that cuts a stream in the middle of a reordered group also skips counts. Only a
    // trial decode tells that from a loss, but HEVC's decoder may not notice an incomplete picture,
    // and NUT drops such a picture entirely.
    let can_be_tried = info.is_broadcast && info.codec != CodecId::HEVC;
    let may_be_edited = |step: &Gap| {
        let later = &shown[places[step.after] + 1..];
        let next_key = later.iter().take(LAST_PICTURES).any(|&at| scan.packets[at].is_key);
        let is_unflagged = within_reach(&scan.flagged, step).is_empty();
        let skipped = count_step(step.before, step.after).zip(usual);
        let is_short = skipped.is_some_and(|(counts, usual)| {
            (0.0..=(LAST_PICTURES + 1) as f64).contains(&(counts as f64 / usual))
        });
        later.len() < LAST_PICTURES || next_key && is_short && is_unflagged && can_be_tried
    };
    let skips_counts = |step: &&Gap| {
        let counted = count_step(step.before, step.after).zip(usual);
        let are_neighbours = places[step.after] == places[step.before] + 1;
        counted.is_some_and(|(counted, usual)| counted as f64 != usual) && are_neighbours
    };
    // Some encoders skip counts whenever they skip a frame.
    let most = MAX_TRIALS.max(shown.len() / 256).min(64);
    let (mut skipping, mut others): (Vec<&Gap>, Vec<&Gap>) =
        odd_steps.iter().partition(skips_counts);
    if skipping.len() > most {
        skipping.clear();
    }
    if others.len() > MAX_TRIALS {
        others.clear();
    }
    let (unsure, sure): (Vec<&Gap>, Vec<&Gap>) =
        skipping.into_iter().partition(|of| may_be_edited(of));
    let mut losses = Vec::from_iter(sure.iter().map(|step| scan.first_after_loss(step)));
    for step in unsure.into_iter().take(MAX_TRIALS).chain(others) {
        let after = scan.first_after_loss(step);
        // A demuxer extrapolates missing timestamps, so a gap can appear after the loss.
        let earliest = step.before.min(step.after).min(after).saturating_sub(4);
        if within_reach(&scan.flagged, step).is_empty()
            && after > 0
            && trial::finds_damage(scan, earliest, step.before.max(after - 1), reopen()?)?
        {
            losses.push(after);
        }
    }
    Ok(losses)
}

/// An elementary stream shows no gap when the last pictures of a GOP are lost. But if its GOPs all
/// have the same length, the affected GOP is shorter, and its last picture is damaged.
fn short_groups_that_end_in_damage(
    scan: &Scan,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<Vec<usize>, Fault> {
    let keys = Vec::from_iter((0..scan.packets.len()).filter(|&at| scan.packets[at].is_key));
    let lengths = keys.windows(2).map(|pair| pair[1] - pair[0]);
    let longest = lengths.max().unwrap_or(0);
    let short = Vec::from_iter(keys.windows(2).filter(|pair| pair[1] - pair[0] < longest));
    let mut losses = Vec::new();
    for pair in short.iter().filter(|_| short.len() <= MAX_TRIALS) {
        let is_counted = |gap: &Gap| (pair[0]..=pair[1]).contains(&gap.after);
        if !scan.count_gaps.iter().any(is_counted)
            && trial::finds_damage(scan, pair[0], pair[1] - 1, reopen()?)?
        {
            losses.push(pair[1]);
        }
    }
    Ok(losses)
}

/// For NUT, whose framing is not checked: the packets near a gap before which the demuxer skipped
/// far more bytes than anywhere else.
fn outsized_skips(scan: &Scan, cadence: Option<&Cadence>) -> Vec<usize> {
    let Some(Cadence { gaps, .. }) = cadence.filter(|of| of.gaps.len() <= 4 * MAX_TRIALS) else {
        return Vec::new();
    };
    let is_near_a_gap =
        |&&(at, _): &&(usize, u64)| gaps.iter().any(|gap| !within_reach(&[at], gap).is_empty());
    let (near, elsewhere): (Vec<_>, Vec<_>) = scan.overheads.iter().partition(is_near_a_gap);
    let usual = elsewhere.iter().map(|&&(_, bytes)| bytes).max().unwrap_or(0);
    near.into_iter().filter(|&&(_, bytes)| bytes > usual + usual / 2).map(|&(at, _)| at).collect()
}
