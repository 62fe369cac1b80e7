//! The signs that a stream has lost packets.
//!
//! A gap in the timestamps alone may be a variable rate. It counts as lost frames only beside one
//! of these signs.

use super::cadence::{Cadence, Gap};
use super::scan::Scan;
use super::{REORDERING, framing, trial};
use crate::error::Fault;
use crate::ffmpeg::{Demuxer, StreamInfo};
use crate::source::Media;

/// Each trial decodes a group of pictures. More doubtful places than this are the stream's habit.
const MOST_TRIALS: usize = 4;

/// Each list has packet numbers, rising.
#[derive(Debug, Default)]
pub(super) struct Signs {
    /// Packets near which something is wrong.
    pub(super) near: Vec<usize>,
    /// Packets before which data is surely missing.
    pub(super) breaks: Vec<usize>,
    /// The packet from which the container is known to be damaged, so that any gap is a loss.
    pub(super) damaged_from: Option<usize>,
    /// How many packets can lie between a sign and the frames around its gap.
    reach: usize,
}

impl Signs {
    pub(super) fn gather(
        scan: &Scan,
        cadence: Option<&Cadence>,
        is_cut: bool,
        media: &Media,
        info: &StreamInfo,
        reopen: impl Fn() -> Result<Demuxer, Fault>,
    ) -> Result<Self, Fault> {
        let count = scan.packets.len();
        let exact = cadence.filter(|cadence| cadence.is_complete);
        let reach = exact.map_or(REORDERING, |cadence| 2 * cadence.depth + 4);
        let mut signs = Self { breaks: scan.after_skips.clone(), reach, ..Self::default() };
        // A parser passes the flag to the packet before the one that had it. Where two files were
        // joined, a key follows, and nothing is lost.
        let is_join = |at: usize| scan.packets.get(at + 2).is_none_or(|packet| packet.is_key);
        let flagged = scan.flagged.iter().filter(|&&at| info.is_broadcast && !is_join(at));
        signs.breaks.extend(flagged.map(|at| at + 1));

        let odd_steps = cadence.map(|cadence| [&cadence.gaps[..], &cadence.uneven].concat());
        // In these the timestamps need not show a loss, or the demuxer stops at it.
        let may_have_lost = ["avi", "mxf", "mov"].contains(&info.format_name())
            || odd_steps.as_ref().is_some_and(|steps| !steps.is_empty());
        if may_have_lost && !info.is_audited() {
            let position = framing::first_break(media, info, &scan.packets, u64::MAX)?;
            let after =
                |position| scan.packets.iter().position(|at| at.position as u64 >= position);
            signs.damaged_from = position.map(|position| after(position).unwrap_or(count));
            signs.breaks.extend(signs.damaged_from);
        }
        if info.is_broadcast {
            signs.breaks.extend(unflagged_losses(scan, &odd_steps.unwrap_or_default(), &reopen)?);
        } else if info.is_bare {
            signs.breaks.extend(short_groups_that_end_in_damage(scan, &reopen)?);
        }
        let counted: usize = scan.uncounted.iter().map(|gap| gap.missing as usize).sum();
        if exact.is_none() && scan.swallowed.len() > counted {
            signs.breaks.extend(&scan.swallowed);
        }
        signs.breaks.retain(|&at| at < count);
        signs.breaks.sort_unstable();

        let is_spoilt = |&at: &usize| {
            let contents = &scan.contents[at];
            scan.packets[at].is_damaged || !contents.is_well_formed || contents.has_lost_picture
        };
        signs.near = (0..count).filter(is_spoilt).collect();
        signs.near.extend([&scan.flagged[..], &scan.swallowed, &signs.breaks].concat());
        signs.near.extend(scan.uncounted.iter().map(|gap| gap.after));
        signs.near.extend(outsized_skips(scan, cadence));
        // The marks that a cut leaves on the last packets explain no earlier gap.
        signs.near.retain(|&at| !is_cut || at + 2 < count);
        signs.near.sort_unstable();
        Ok(signs)
    }

    /// The signs that could have caused this step in the timestamps.
    pub(super) fn around(&self, step: &Gap) -> &[usize] {
        self.among(&self.near, step)
    }

    /// Those of the rising `packets` that are near enough to have caused it.
    pub(super) fn among<'a>(&self, packets: &'a [usize], step: &Gap) -> &'a [usize] {
        within(self.reach, packets, step)
    }

    pub(super) fn explain(&self, step: &Gap) -> bool {
        let is_later = |&start: &usize| step.before.max(step.after) + self.reach >= start;
        !self.around(step).is_empty() || self.damaged_from.as_ref().is_some_and(is_later)
    }
}

/// Those of the rising `packets` that are decoded near a step between two frames.
pub(super) fn within_reach<'a>(packets: &'a [usize], step: &Gap) -> &'a [usize] {
    within(REORDERING, packets, step)
}

fn within<'a>(reach: usize, packets: &'a [usize], step: &Gap) -> &'a [usize] {
    let start = step.before.min(step.after).saturating_sub(reach);
    let end = step.before.max(step.after) + reach;
    let [start, end] = [start, end].map(|limit| packets.partition_point(|&at| at < limit));
    &packets[start..end]
}

/// A transport stream's counter has four bits, so it misses a loss of 16 packets, and a program
/// stream has none. But such a loss also skips picture counts, or leaves half of a picture.
fn unflagged_losses(
    scan: &Scan,
    odd_steps: &[Gap],
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<Vec<usize>, Fault> {
    let count_step = |before: usize, after: usize| {
        let [from, to] = [before, after].map(|at| scan.headers[at].picture_order);
        // The count starts again at a key.
        Some(i64::from(to?) - i64::from(from?))
            .filter(|&step| step > 0 || !scan.packets[after].is_key)
    };
    let shown = super::frame_index::shown(&scan.packets);
    let steps = shown.windows(2).filter_map(|pair| count_step(pair[0], pair[1]));
    let usual = super::cadence::usual_step(steps.map(|step| step as f64).collect());
    let skips_counts = |step: &&Gap| {
        let counted = count_step(step.before, step.after).zip(usual);
        let are_neighbours = shown.windows(2).any(|pair| pair == [step.before, step.after]);
        counted.is_some_and(|(counted, usual)| counted as f64 != usual) && are_neighbours
    };
    // Some encoders skip counts whenever they skip a frame.
    let most = MOST_TRIALS.max(shown.len() / 256).min(64);
    let skipping = Vec::from_iter(odd_steps.iter().filter(skips_counts).take(most + 1));
    if (1..=most).contains(&skipping.len()) {
        return Ok(skipping.iter().map(|step| scan.first_after_loss(step)).collect());
    }
    let mut losses = Vec::new();
    for step in odd_steps.iter().filter(|_| odd_steps.len() <= MOST_TRIALS) {
        let after = scan.first_after_loss(step);
        // A demuxer guesses the timestamps that are left out, so a gap can show after the loss.
        let earliest = step.before.min(step.after).min(after).saturating_sub(4);
        if within_reach(&scan.flagged, step).is_empty()
            && after > 0
            && trial::finds_damage(scan, earliest, after - 1, reopen()?)?
        {
            losses.push(after);
        }
    }
    Ok(losses)
}

/// A stream with no container shows no gap where the last pictures of a group are lost. But if its
/// groups are of one length, that one is shorter, and its last picture has the damage.
fn short_groups_that_end_in_damage(
    scan: &Scan,
    reopen: impl Fn() -> Result<Demuxer, Fault>,
) -> Result<Vec<usize>, Fault> {
    let keys = Vec::from_iter((0..scan.packets.len()).filter(|&at| scan.packets[at].is_key));
    let lengths = keys.windows(2).map(|pair| pair[1] - pair[0]);
    let longest = lengths.max().unwrap_or(0);
    let short = Vec::from_iter(keys.windows(2).filter(|pair| pair[1] - pair[0] < longest));
    let mut losses = Vec::new();
    for pair in short.iter().filter(|_| short.len() <= MOST_TRIALS) {
        let is_counted = |gap: &Gap| (pair[0]..=pair[1]).contains(&gap.after);
        if !scan.uncounted.iter().any(is_counted)
            && trial::finds_damage(scan, pair[0], pair[1] - 1, reopen()?)?
        {
            losses.push(pair[1]);
        }
    }
    Ok(losses)
}

/// For containers whose framing is not known here: packets near a gap, before which the demuxer
/// passed over far more bytes than it does anywhere else.
fn outsized_skips(scan: &Scan, cadence: Option<&Cadence>) -> Vec<usize> {
    let Some(Cadence { gaps, .. }) = cadence.filter(|of| of.gaps.len() <= 4 * MOST_TRIALS) else {
        return Vec::new();
    };
    let is_near_a_gap =
        |&&(at, _): &&(usize, u64)| gaps.iter().any(|gap| !within_reach(&[at], gap).is_empty());
    let (near, elsewhere): (Vec<_>, Vec<_>) = scan.overheads.iter().partition(is_near_a_gap);
    let usual = elsewhere.iter().map(|&&(_, bytes)| bytes).max().unwrap_or(0);
    near.into_iter().filter(|&&(_, bytes)| bytes > usual + usual / 2).map(|&(at, _)| at).collect()
}
