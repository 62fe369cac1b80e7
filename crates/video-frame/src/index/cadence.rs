//! Analysing the steps between a stream's timestamps, in order to count lost frames.

use super::{PacketEntry, REORDERING};
use crate::ffmpeg::StreamInfo;

/// A longer step is treated as a discontinuity of the clock, and not as a loss.
pub(super) const MAX_LOST_SECONDS: f64 = 600.0;
/// The fraction of a frame period by which rounding and jitter may change a step that still counts
/// as regular.
const TOLERANCE: f64 = 0.25;

/// A gap with room for `missing` frames, between the pictures of the packets `before` and `after`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gap {
    pub(super) before: usize,
    pub(super) after: usize,
    pub(super) missing: u32,
}

/// The reordering depth: the most pictures that are decoded before some picture and displayed after
/// it. `frames` has the packet numbers in display order.
fn reordering_depth(frames: &[usize]) -> usize {
    let shown_later = |at: usize| {
        frames[at + 1..].iter().take(REORDERING).filter(|&&packet| packet < frames[at]).count()
    };
    (0..frames.len()).map(shown_later).max().unwrap_or(0)
}

/// The irregular steps between consecutive frames.
#[derive(Debug, Default)]
pub(super) struct Cadence {
    /// Steps of several whole periods.
    pub(super) gaps: Vec<Gap>,
    /// Steps that are too short, or not a whole number of periods. Their `missing` is zero.
    pub(super) uneven: Vec<Gap>,
    /// Steps at which the clock jumps.
    pub(super) jumps: Vec<Gap>,
    /// Whether every frame has a timestamp, so that each gap lies between adjacent frames.
    pub(super) is_complete: bool,
    /// The stream's [`reordering_depth`].
    pub(super) depth: usize,
}

impl Cadence {
    /// `frames` has the packet numbers in display order. Returns `None` if the stream has no real
    /// timestamps.
    pub(super) fn of(packets: &[PacketEntry], frames: &[usize], info: &StreamInfo) -> Option<Self> {
        let stamp_of = |frame: usize| Some((frame, packets[frames[frame]].timestamp?));
        let stamps = Vec::from_iter((0..frames.len()).filter_map(stamp_of));
        let step_of = |pair: &[(usize, i64)]| {
            ((pair[1].0 - pair[0].0) as f64, pair[1].1 as f64 - pair[0].1 as f64)
        };
        let each = stamps.windows(2).map(step_of).map(|(frames, ticks)| ticks / frames);
        let period = usual_step(each.collect()).filter(|_| !info.is_elementary)?;
        let (is_complete, depth) = (stamps.len() == frames.len(), reordering_depth(frames));
        if !is_complete && !info.is_broadcast {
            // Such a container stores no presentation timestamps, and the ones here are the
            // demuxer's guesses.
            return None;
        }
        let mut cadence = Self { is_complete, depth, ..Self::default() };
        for pair in stamps.windows(2) {
            let (count, ticks) = step_of(pair);
            let extra = ticks / period - count;
            let step = Gap { before: frames[pair[0].0], after: frames[pair[1].0], missing: 0 };
            if ticks < 0.0 || info.seconds(ticks) >= MAX_LOST_SECONDS {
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

/// Estimates the frame period, in ticks, from the steps between frames.
pub(super) fn usual_step(mut steps: Vec<f64>) -> Option<f64> {
    steps.sort_unstable_by(f64::total_cmp);
    let median = steps.get(steps.len().checked_sub(1)? / 2).copied().filter(|&step| step > 0.0)?;
    // Steps are rounded to ticks, so their mean measures a long gap more accurately than their
    // median.
    steps.retain(|step| (step / median - 1.0).abs() < TOLERANCE);
    Some(steps.iter().sum::<f64>() / steps.len() as f64)
}

/// Whether a step is a whole number of periods, and at least one.
pub(super) fn is_even(ticks: f64, period: f64) -> bool {
    let periods = ticks / period;
    (periods - periods.round().max(1.0)).abs() <= TOLERANCE
}
