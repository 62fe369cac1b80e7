//! Where each packet's samples go: after the last packet's, unless the timestamps really disagree.
//!
//! A timestamp may be rounded, or may jitter about the true time. What tells a gap, an overlap or
//! drift from those is that the packets which follow stay off in the same direction.

use super::scan::Record;

/// How many later packets are looked at.
pub(super) const LOOKAHEAD: usize = 32;
/// Timestamps have often been rounded to this many seconds, if only by an earlier container.
const USUAL_TICK: f64 = 0.001;
/// A clock that drifts smoothly is followed once it is off by this many seconds.
const MOST_DRIFT: f64 = 0.015;
/// Larger steps than this many seconds are never taken for jitter.
const MOST_JITTER: f64 = 0.05;
/// How much of the jitter seen so far is remembered from one timestamp to the next.
const JITTER_MEMORY: f64 = 0.97;

/// All times are in samples.
pub(super) struct Clock {
    rate: f64,
    tick: f64,
    /// The file's own time of time 0.
    zero: f64,
    /// Where the next packet goes if it follows the last.
    pub(super) next: f64,
    /// How far the last timestamp was from its packet's place.
    last_offset: f64,
    /// The mean of that offset over recent timestamps, and their number.
    mean_offset: f64,
    stamps: usize,
    /// The greatest common divisor of the packets' lengths.
    common_length: u64,
    /// The largest recent steps of that offset, upwards and downwards.
    steps: [f64; 2],
}

impl Clock {
    /// `start` is the file's own time of the first sample, and `zero` that of time 0.
    pub(super) fn new(rate: f64, tick: f64, start: f64, zero: f64) -> Self {
        // Sound and video that start together may have had their timestamps rounded apart.
        let next = if (start - zero).abs() < tick.min(USUAL_TICK * rate) {
            0.0
        } else {
            (start - zero).round()
        };
        Self {
            rate,
            tick,
            zero: start - next,
            next,
            last_offset: 0.0,
            mean_offset: 0.0,
            stamps: 0,
            common_length: 0,
            steps: [0.0; 2],
        }
    }

    /// How far two timestamps can seem to be apart through rounding alone.
    fn rounding(&self) -> f64 {
        2.0 * self.tick.max(USUAL_TICK * self.rate)
    }

    fn offset(&self, record: &Record, place: f64) -> Option<f64> {
        let stamp = record.stamp.filter(|_| record.kept() > 0.0)?;
        Some(stamp + record.skip - self.zero - place)
    }

    /// The offsets of the packets after `record`, up to the next break in the stream.
    fn later_offsets<'a>(
        &self,
        record: &Record,
        later: impl Iterator<Item = &'a Record>,
    ) -> impl Iterator<Item = f64> {
        let mut place = self.next + record.kept();
        later.take_while(|later| !later.restarts && later.loss.is_none()).filter_map(move |later| {
            let offset = self.offset(later, place);
            place += later.kept();
            offset
        })
    }

    fn jitter(&self) -> f64 {
        self.steps[0].min(self.steps[1]).min(MOST_JITTER * self.rate)
    }

    /// How much sound is lost before `record`. `None` unless the next timestamp confirms its own,
    /// since the damage may have reached that too.
    pub(super) fn amount_lost<'a>(
        &self,
        record: &Record,
        later: impl Iterator<Item = &'a Record>,
    ) -> Option<f64> {
        let offset = self.offset(record, self.next)?;
        let agrees = |other: &f64| (other - offset).abs() <= self.rounding() + 2.0 * self.jitter();
        let mut later = self.later_offsets(record, later).peekable();
        if !later.peek().is_none_or(agrees) {
            return None;
        }
        // Means are more precise than a rounded timestamp, and whole packets were lost.
        let (sum, count) = later
            .take_while(agrees)
            .fold((offset, 1.0), |(sum, count), next| (sum + next, count + 1.0));
        let (amount, unit) = (sum / count - self.mean_offset, self.common_length.max(1) as f64);
        let whole = (amount / unit).round() * unit;
        Some(if agrees(&whole) { whole } else { offset.round() })
    }

    /// Undoes the rounding of a shift, where it can be a number of packets like this one.
    fn in_whole_packets(&self, shift: f64, record: &Record) -> f64 {
        let whole = (shift / record.length).round() * record.length;
        if (shift - whole).abs() <= 1.5 * self.tick && self.tick > 1.01 {
            whole
        } else {
            shift.round()
        }
    }

    /// Whether the timestamp of `record` is further off than rounding and jitter explain.
    pub(super) fn jumps_at(&self, record: &Record) -> Option<bool> {
        let step = self.offset(record, self.next)? - self.last_offset;
        Some(step.abs() > self.rounding() + 2.0 * self.jitter())
    }

    /// The gap before `record`, or the overlap as a negative number. `later` are the next packets.
    pub(super) fn shift<'a>(
        &mut self,
        record: &Record,
        later: impl Iterator<Item = &'a Record>,
    ) -> f64 {
        let Some(offset) = self.offset(record, self.next) else { return 0.0 };
        let shift = if offset.abs() > self.rounding() {
            self.lasting_shift(record, offset, later)
        } else {
            0.0
        };
        let step = offset - shift - self.last_offset;
        self.steps =
            [self.steps[0].max(step), self.steps[1].max(-step)].map(|step| step * JITTER_MEMORY);
        self.last_offset = offset - shift;
        self.stamps = LOOKAHEAD.min(self.stamps + 1);
        self.mean_offset += (self.last_offset - self.mean_offset) / self.stamps as f64;
        let mut other = record.length as u64;
        while other > 0 {
            (self.common_length, other) = (other, self.common_length % other);
        }
        shift
    }

    fn lasting_shift<'a>(
        &self,
        record: &Record,
        offset: f64,
        later: impl Iterator<Item = &'a Record>,
    ) -> f64 {
        let mut last = offset;
        let (mut lasting, [mut up, mut down]) = (offset.abs(), self.steps);
        for next in self.later_offsets(record, later) {
            lasting = lasting.min(next * offset.signum());
            // A timestamp that is off by exactly one packet leaves the others as precise as ever.
            if ((next - last).abs() - record.length).abs() >= 0.5 {
                (up, down) = (up.max(next - last), down.max(last - next));
            }
            last = next;
        }
        // Jitter steps both ways, whereas a series of gaps steps only one way.
        let jitter = up.min(down).min(MOST_JITTER * self.rate);
        let is_clean_step =
            jitter <= self.rounding() && (offset - self.last_offset).abs() > self.rounding();
        let threshold =
            if is_clean_step { self.rounding() } else { MOST_DRIFT * self.rate + 2.0 * jitter };
        if lasting <= threshold {
            return 0.0;
        }
        let is_steady = offset.abs() - lasting <= self.rounding();
        self.in_whole_packets(if is_steady { offset } else { lasting.copysign(offset) }, record)
    }
}
