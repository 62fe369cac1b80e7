//! The rhythm of a stream's timestamps, by which lost frames are counted.

use super::{PacketEntry, REORDERING};
use crate::ffmpeg::StreamInfo;

/// A longer step is taken for a jump of the clock.
pub(super) const MOST_LOST_SECONDS: f64 = 600.0;
/// How much of a period a step may be off, by rounding and jitter, and still count as even.
const TOLERANCE: f64 = 0.25;

/// Room for `missing` frames between the pictures of two packets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) missing: u32,
}

/// How many pictures can be decoded before another and yet shown after it, in a stream that shows
/// these packets in this order.
fn reordering_depth(frames: &[usize]) -> usize {
    let shown_later = |at: usize| {
        frames[at + 1..].iter().take(REORDERING).filter(|&&packet| packet < frames[at]).count()
    };
    (0..frames.len()).map(shown_later).max().unwrap_or(0)
}

/// The steps between frames that are not the usual one.
#[derive(Debug, Default)]
pub(super) struct Cadence {
    /// Steps of several whole periods.
    pub(super) gaps: Vec<Gap>,
    /// Steps that are too short, or no whole number of periods. They have nothing `missing`.
    pub(super) uneven: Vec<Gap>,
    /// Steps at which the clock jumps.
    pub(super) jumps: Vec<Gap>,
    /// Whether each frame has a timestamp, so that a gap is between neighbours.
    pub(super) is_complete: bool,
    /// How many pictures can be decoded before another and yet shown after it.
    pub(super) depth: usize,
}

impl Cadence {
    /// `frames` are the packets in the order of showing. `None` if they have no real timestamps.
    pub(super) fn of(packets: &[PacketEntry], frames: &[usize], info: &StreamInfo) -> Option<Self> {
        let stamp_of = |frame: usize| Some((frame, packets[frames[frame]].timestamp?));
        let stamps = Vec::from_iter((0..frames.len()).filter_map(stamp_of));
        let step_of = |pair: &[(usize, i64)]| {
            ((pair[1].0 - pair[0].0) as f64, pair[1].1 as f64 - pair[0].1 as f64)
        };
        let each = stamps.windows(2).map(step_of).map(|(frames, ticks)| ticks / frames);
        let period = usual_step(each.collect()).filter(|_| !info.is_bare)?;
        let (is_complete, depth) = (stamps.len() == frames.len(), reordering_depth(frames));
        if !is_complete && !info.is_broadcast {
            // Such a container has none for showing, and these are the demuxer's guesses.
            return None;
        }
        let mut cadence = Self { is_complete, depth, ..Self::default() };
        for pair in stamps.windows(2) {
            let (count, ticks) = step_of(pair);
            let extra = ticks / period - count;
            let step = Gap { before: frames[pair[0].0], after: frames[pair[1].0], missing: 0 };
            if ticks < 0.0 || info.seconds(ticks) >= MOST_LOST_SECONDS {
                cadence.jumps.push(step);
            } else if (extra - extra.round()).abs() > TOLERANCE || extra < -TOLERANCE {
                cadence.uneven.push(step);
            } else if extra > TOLERANCE {
                cadence.gaps.push(Gap { missing: extra.round() as u32, ..step });
            }
        }
        Some(cadence)
    }
}

/// The period of a stream with these steps between its frames, in ticks.
pub(super) fn usual_step(mut steps: Vec<f64>) -> Option<f64> {
    steps.sort_unstable_by(f64::total_cmp);
    let median = steps.get(steps.len().checked_sub(1)? / 2).copied().filter(|&step| step > 0.0)?;
    // Steps are rounded to ticks, so their mean measures a long gap better.
    steps.retain(|step| (step / median - 1.0).abs() < TOLERANCE);
    Some(steps.iter().sum::<f64>() / steps.len() as f64)
}

/// Whether a step is a whole number of periods, and at least one.
pub(super) fn is_even(ticks: f64, period: f64) -> bool {
    let periods = ticks / period;
    (periods - periods.round().max(1.0)).abs() <= TOLERANCE
}
