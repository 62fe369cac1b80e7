//! The presentation time of each frame, in seconds from the first frame.

use super::{FrameIndex, PacketEntry};
use crate::ffmpeg::{CodecId, StreamInfo};

/// FFmpeg's default frame rate, for a stream with no timing information.
const DEFAULT_RATE: f64 = 25.0;
/// In a broadcast stream, a step of more than this many seconds between two frames is a
/// discontinuity of the clock.
pub(crate) const MAX_BROADCAST_GAP: f64 = 10.0;
/// The allowance in seconds for `f64` arithmetic, and for a time that was printed with six
/// decimals.
const ROUNDING: f64 = 1e-6;
/// The relative error of a time that was stored or computed in `f32`.
const F32_ROUNDING: f64 = f32::EPSILON as f64;
/// Matroska and FLV round timestamps to milliseconds.
const COARSEST_ROUNDED_TICK: f64 = 1e-3;

#[derive(Debug)]
pub(crate) struct Timeline {
    /// The start of each frame, followed by the end of the last. The times increase strictly from
    /// 0.
    times: Vec<f64>,
    /// The timestamp of the first frame in the file, in seconds.
    pub(crate) start: f64,
    /// The mean rate at which frames start.
    rate: f64,
    /// How far rounding may have moved a timestamp.
    tick: f64,
    /// A clock rate at which the file's timestamps are whole numbers.
    pub(crate) ticks_per_second: u32,
}

impl Timeline {
    /// `index` must have at least one frame.
    pub(crate) fn new(index: &FrameIndex, info: &StreamInfo) -> Self {
        let (stamps, header_rate) = (stamps(index, info), info.frame_rate.unwrap_or(DEFAULT_RATE));
        let most_gap = if info.is_broadcast { MAX_BROADCAST_GAP } else { f64::INFINITY };
        let mut times: Vec<f64> = Vec::with_capacity(stamps.len() + 1);
        // `clock` pairs a timestamp of the file with its time on the timeline. `anchor` is the last
        // frame that was timed by its timestamp, and that time.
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
        // The header's rate is more exact than one measured from rounded timestamps, but is used
        // only if the two agree.
        let rate = measured.filter(|rate| (header_rate / rate - 1.0).abs() >= 0.01);
        let rate = rate.unwrap_or(header_rate);
        let tick = info.seconds(1.0).min(COARSEST_ROUNDED_TICK);
        let stated = Some(info.seconds(last_duration(index, info)))
            .filter(|&seconds| seconds > 0.0 && !info.is_elementary);
        let end = times[last] + stated.unwrap_or(1.0 / rate);
        let even_end = times.len() as f64 / rate;
        times.push(if (end - even_end).abs() <= 2.0 * tick { even_end } else { end });
        // `stamps` may be decoding timestamps, which are earlier. A broadcast container also gives
        // some pictures a presentation timestamp, and the sound uses that clock.
        let shown_at = |frame: usize| {
            let stamp = index.packets()[index.frames()[frame]?].timestamp?;
            Some(info.seconds(stamp as f64) - times[frame])
        };
        let start =
            (0..=last).find_map(shown_at).filter(|_| info.is_broadcast && !info.is_elementary);
        let unwrapped = stamps[0].and_then(wrapped_below_zero).filter(|_| info.format == "ogg");
        let first = unwrapped.map(i64::from).or(stamps[0]);
        let start = start.or(first.map(|stamp| info.seconds(stamp as f64))).unwrap_or(0.0);
        Self { times, start, rate, tick, ticks_per_second: (info.time_base[1] as u32).max(1) }
    }

    /// A timeline with a constant rate, for at least one frame.
    pub(crate) fn even(frames: usize, rate: Option<f64>) -> Self {
        let rate = rate.unwrap_or(DEFAULT_RATE);
        let times = (0..=frames).map(|frame| frame as f64 / rate).collect();
        Self { times, start: 0.0, rate, tick: 0.0, ticks_per_second: 1 }
    }

    /// The mean number of frames per second. The last frame's duration counts only if it is
    /// unusually long. A small difference there comes from how the muxer ends a file, and is not a
    /// change of rate.
    pub(crate) fn mean_rate(&self) -> f64 {
        let frames = self.times.len() - 1;
        let is_held = self.span(frames - 1).1 * self.rate > 1.5;
        if is_held { frames as f64 / self.duration() } else { self.rate }
    }

    pub(crate) fn duration(&self) -> f64 {
        self.times[self.times.len() - 1]
    }

    /// The start time of a frame. If `frame` is the number of frames, this is the end of the video.
    pub(crate) fn start_time(&self, frame: usize) -> f64 {
        self.times[frame]
    }

    /// The start and the duration of a frame.
    pub(crate) fn span(&self, frame: usize) -> (f64, f64) {
        (self.times[frame], self.times[frame + 1] - self.times[frame])
    }

    /// The earliest and the latest time that count as the start of `frame`. The range covers its
    /// timestamp, and also `frame / rate` if the timestamp is just that value rounded.
    fn start_of(&self, frame: usize) -> [f64; 2] {
        let (stamped, even) = (self.times[frame], frame as f64 / self.rate);
        let even = if (stamped - even).abs() <= self.tick { even } else { stamped };
        let rounding = ROUNDING + (stamped * F32_ROUNDING).min(0.25 / self.rate);
        [stamped.min(even) - rounding, stamped.max(even) + rounding]
    }

    /// The number of leading frames whose start satisfies `test`, found by binary search. The end
    /// of the video counts as one more frame.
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

/// Recovers a negative Ogg timestamp. Ogg cannot store one, so when a cut without re-encoding
/// starts below zero, the value wraps around at a power of two, which is 2^32 or more.
pub(crate) fn wrapped_below_zero(ticks: i64) -> Option<i32> {
    let low_bits = ticks as i32;
    (ticks > i32::MAX.into() && low_bits < 0).then_some(low_bits)
}

/// The duration of the last frame in ticks; zero if the file does not state it.
fn last_duration(index: &FrameIndex, info: &StreamInfo) -> f64 {
    let packets = index.packets();
    let Some(&Some(last)) = index.frames().last() else { return 0.0 };
    let own = f64::from(packets[last].duration);
    // The second field of a pair can be a separate packet, which has no picture of its own.
    let is_second_field = |next: &&PacketEntry| {
        next.order.is_none() && !next.is_damaged && packets[last].checksum.is_some()
    };
    if let Some(field) = packets.get(last + 1).filter(is_second_field)
        && info.codec == CodecId::H264
    {
        return own + f64::from(field.duration);
    }
    // A sample table gives no durations for reordered pictures, but it states the total duration.
    let (count, length) = info.listed;
    let is_all_shown = count == packets.len() && count == index.frames().len();
    let first = index.frames()[0].and_then(|first| packets[first].timestamp);
    match first.zip(packets[last].timestamp) {
        Some((first, last)) if info.format.starts_with("mov,") && is_all_shown && own == 0.0 => {
            let (span, steps) = (last as f64 - first as f64, (count - 1).max(1) as f64);
            // Muxers differ by a frame or two in how they count the reordering delay.
            Some(length as f64 - span).filter(|&rest| rest > 3.5 * span / steps).unwrap_or(0.0)
        }
        _ => own,
    }
}

/// The best timestamp that the file has for each frame.
fn stamps(index: &FrameIndex, info: &StreamInfo) -> Vec<Option<i64>> {
    let shown: Vec<usize> = index.frames().iter().flatten().copied().collect();
    // A picture that is hidden at the end still has a position in decoding order.
    let (packets, mut decoded) = (index.packets(), shown.clone());
    let last_order = shown.last().and_then(|&last| packets[last].order);
    let last_decoded = shown.iter().copied().max().unwrap_or(0);
    decoded.extend((0..last_decoded).filter(|&at| packets[at].order > last_order));
    decoded.sort_unstable();
    let list = |packets: &[usize], stamp: fn(&PacketEntry) -> Option<i64>| -> Vec<Option<i64>> {
        packets
            .iter()
            .map(|&at| stamp(&index.packets()[at]).filter(|_| !info.is_elementary))
            .collect()
    };
    let known = |stamps: &[Option<i64>]| stamps.iter().flatten().count();
    let own = list(&shown, |packet| packet.timestamp);
    let in_file_order = list(&decoded, |packet| packet.timestamp);
    let of_decoding = list(&decoded, |packet| packet.decode_timestamp);
    // Timestamps in decoding order can still serve as the times at which consecutive frames are
    // due.
    let stamps = if known(&of_decoding[..own.len()]) > known(&own) {
        of_decoding
    } else if in_file_order.is_sorted() {
        in_file_order
    } else {
        own
    };
    let mut stamps = stamps.into_iter();
    index.frames().iter().map(|packet| packet.and_then(|_| stamps.next().flatten())).collect()
}
