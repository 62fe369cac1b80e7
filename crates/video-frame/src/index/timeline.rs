//! When each frame is shown, in seconds from the first.

use super::{FrameIndex, PacketEntry};
use crate::ffmpeg::StreamInfo;

/// FFmpeg's own guess, for a stream that tells nothing.
const DEFAULT_RATE: f64 = 25.0;
/// A broadcast stream's clock has jumped if it advances by more between two frames.
const MOST_BROADCAST_GAP: f64 = 10.0;
/// Covers arithmetic in `f64`, and a time that was printed with six decimals.
const ROUNDING: f64 = 1e-6;
/// Matroska and FLV round timestamps to this.
const COARSEST_ROUNDED_TICK: f64 = 1e-3;

#[derive(Debug)]
pub(crate) struct Timeline {
    /// The start of each frame, and then the end of the last; strictly rising from 0.
    times: Vec<f64>,
    /// The file's own time of the first frame.
    pub(crate) start: f64,
    /// The mean number of frames in a second.
    pub(crate) rate: f64,
    /// How far rounding may have moved a timestamp.
    tick: f64,
}

impl Timeline {
    /// `index` has at least one frame.
    pub(crate) fn new(index: &FrameIndex, info: &StreamInfo) -> Self {
        let (stamps, header_rate) = (stamps(index, info), info.frame_rate.unwrap_or(DEFAULT_RATE));
        let most_gap = if info.is_broadcast { MOST_BROADCAST_GAP } else { f64::INFINITY };
        let mut times: Vec<f64> = Vec::with_capacity(stamps.len() + 1);
        // A frame's time is known in the file's clock and in ours; and so is another's in ours.
        let (mut clock, mut anchor) = (None::<(i64, f64)>, (0, 0.0));
        for (frame, &stamp) in stamps.iter().enumerate() {
            let previous = times.last().copied().unwrap_or(0.0);
            let stamped = stamp
                .zip(clock)
                .map(|(stamp, (base, at))| at + info.seconds(stamp as f64 - base as f64))
                .filter(|&time| time > previous && time - previous < most_gap);
            let expected = anchor.1 + (frame - anchor.0) as f64 / header_rate;
            match stamped {
                Some(time) => anchor = (frame, time),
                None => clock = stamp.map(|stamp| (stamp, expected)).or(clock),
            }
            times.push(stamped.unwrap_or(expected));
        }

        let last = times.len() - 1;
        let measured = (last > 0).then(|| last as f64 / times[last]);
        // The header's rate is exact where timestamps are rounded, but only if the two agree.
        let rate = measured.filter(|rate| (header_rate / rate - 1.0).abs() >= 0.01);
        let rate = rate.unwrap_or(header_rate);
        let tick = info.seconds(1.0).min(COARSEST_ROUNDED_TICK);
        let ticks = index.frames()[last].map_or(0, |packet| index.packets()[packet].duration);
        let stated =
            Some(info.seconds(ticks.into())).filter(|&seconds| seconds > 0.0 && !info.is_bare);
        let end = times[last] + stated.unwrap_or(1.0 / rate);
        let even_end = times.len() as f64 / rate;
        times.push(if (end - even_end).abs() <= 2.0 * tick { even_end } else { end });
        let start = stamps[0].map_or(0.0, |stamp| info.seconds(stamp as f64));
        Self { times, start, rate, tick }
    }

    pub(crate) fn duration(&self) -> f64 {
        self.times[self.times.len() - 1]
    }

    /// The start of a frame; or the end, for the number of frames.
    pub(crate) fn start_time(&self, frame: usize) -> f64 {
        self.times[frame]
    }

    /// The start and the duration of a frame.
    pub(crate) fn span(&self, frame: usize) -> (f64, f64) {
        (self.times[frame], self.times[frame + 1] - self.times[frame])
    }

    /// The earliest and the latest time that stand for the start of `frame`: its timestamp, and
    /// `frame / rate` if the timestamp is only that rounded.
    fn start_of(&self, frame: usize) -> [f64; 2] {
        let (stamped, even) = (self.times[frame], frame as f64 / self.rate);
        let even = if (stamped - even).abs() <= self.tick { even } else { stamped };
        [stamped.min(even) - ROUNDING, stamped.max(even) + ROUNDING]
    }

    /// How many frames, counting the end as one more, satisfy `test`, which holds for the first.
    fn count_while(&self, test: impl Fn([f64; 2]) -> bool) -> usize {
        let (mut low, mut high) = (0, self.times.len());
        while low < high {
            let middle = low.midpoint(high);
            if test(self.start_of(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The frame that is shown at `seconds`.
    pub(crate) fn frame_at(&self, seconds: f64) -> Option<usize> {
        let started = self.count_while(|[earliest, _]| earliest <= seconds);
        started.checked_sub(1).filter(|&frame| frame + 1 < self.times.len())
    }

    /// How many frames start before `seconds`.
    pub(crate) fn frames_before(&self, seconds: f64) -> usize {
        self.count_while(|[_, latest]| latest < seconds).min(self.times.len() - 1)
    }
}

/// The best timestamp that the file has for each frame.
fn stamps(index: &FrameIndex, info: &StreamInfo) -> Vec<Option<i64>> {
    let shown: Vec<usize> = index.frames().iter().flatten().copied().collect();
    let mut decoded = shown.clone();
    decoded.sort_unstable();
    let list = |packets: &[usize], stamp: fn(&PacketEntry) -> Option<i64>| -> Vec<Option<i64>> {
        packets.iter().map(|&at| stamp(&index.packets()[at]).filter(|_| !info.is_bare)).collect()
    };
    let known = |stamps: &[Option<i64>]| stamps.iter().flatten().count();
    let own = list(&shown, |packet| packet.timestamp);
    let in_file_order = list(&decoded, |packet| packet.timestamp);
    let of_decoding = list(&decoded, |packet| packet.decode_timestamp);
    // Timestamps that follow the order of decoding still tell when each next frame is due.
    let stamps = if known(&of_decoding) > known(&own) {
        of_decoding
    } else if in_file_order.is_sorted() {
        in_file_order
    } else {
        own
    };
    let mut stamps = stamps.into_iter();
    index.frames().iter().map(|packet| packet.and_then(|_| stamps.next().flatten())).collect()
}
