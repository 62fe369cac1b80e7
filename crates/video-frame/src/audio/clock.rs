//! Placing each packet's samples in time. A packet directly follows the previous one, unless the
//! timestamps clearly disagree.
//!
//! A timestamp may be rounded, or may jitter around the true time. A real gap, overlap or drift
//! differs from those in that the following packets stay offset in the same direction.

use super::scan::Record;

/// How many later packets are looked at.
pub(super) const LOOKAHEAD: usize = 32;
/// Timestamps are often rounded to this many seconds, possibly by an earlier container that the
/// stream was copied from.
const USUAL_TICK: f64 = 0.001;
/// A smooth drift is corrected once it reaches this many seconds.
const MAX_DRIFT: f64 = 0.015;
/// Steps of more than this many seconds are never treated as jitter.
const MAX_JITTER: f64 = 0.05;
/// The factor by which the estimate of the jitter decays at each timestamp.
const JITTER_MEMORY: f64 = 0.97;

/// Compares the packets' timestamps with their positions on the timeline. All times are in samples.
pub(super) struct Clock {
    rate: f64,
    tick: f64,
    /// The file's timestamp that corresponds to time 0.
    zero: f64,
    /// The position of the next packet, if it directly follows the previous one.
    pub(super) next: f64,
    /// The offset of the last timestamp from its packet's position.
    last_offset: f64,
    /// The running mean of that offset, and the number of timestamps that it averages.
    mean_offset: f64,
    stamps: usize,
    /// The greatest common divisor of the packets' lengths.
    common_length: u64,
    /// The largest recent steps of that offset, upwards and downwards.
    steps: [f64; 2],
}

impl Clock {
    /// `start` is the file's timestamp of the first sample, and `zero` is its timestamp of time 0.
    pub(super) fn new(rate: f64, tick: f64, start: f64, zero: f64) -> Self {
        // Sound and video that start together may have timestamps that were rounded differently.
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

    /// The largest difference between two timestamps that rounding alone can cause.
    fn rounding(&self) -> f64 {
        2.0 * self.tick.max(USUAL_TICK * self.rate)
    }

    fn offset(&self, record: &Record, position: f64) -> Option<f64> {
        let stamp = record.stamp.filter(|_| record.kept() > 0.0)?;
        Some(stamp + record.skip - self.zero - position)
    }

    /// The timestamp offsets of the packets after `record`, up to the next restart or loss.
    fn later_offsets<'a>(
        &self,
        record: &Record,
        later: impl Iterator<Item = &'a Record>,
    ) -> impl Iterator<Item = f64> {
        let mut position = self.next + record.kept();
        later.take_while(|later| !later.restarts && later.loss.is_none()).filter_map(move |later| {
            let offset = self.offset(later, position);
            position += later.kept();
            offset
        })
    }

    fn jitter(&self) -> f64 {
        self.steps[0].min(self.steps[1]).min(MAX_JITTER * self.rate)
    }

    /// How many samples are lost before `record`. Returns `None` if the next timestamp contradicts
    /// that of `record`, which may itself be damaged.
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
        // A mean is more precise than one rounded timestamp, and the loss must be a whole number of
        // packets.
        let (sum, count) = later
            .take_while(agrees)
            .fold((offset, 1.0), |(sum, count), next| (sum + next, count + 1.0));
        let (amount, unit) = (sum / count - self.mean_offset, self.common_length.max(1) as f64);
        let whole = (amount / unit).round() * unit;
        Some(if agrees(&whole) { whole } else { offset.round() })
    }

    /// Snaps a shift to a whole number of packets like `record`, if rounding can explain the
    /// difference.
    fn in_whole_packets(&self, shift: f64, record: &Record) -> f64 {
        let whole = (shift / record.length).round() * record.length;
        if (shift - whole).abs() <= 1.5 * self.tick && self.tick > 1.01 {
            whole
        } else {
            shift.round()
        }
    }

    /// Whether the timestamp of `record` is further off than rounding and jitter can explain.
    pub(super) fn jumps_at(&self, record: &Record) -> Option<bool> {
        let step = self.offset(record, self.next)? - self.last_offset;
        Some(step.abs() > self.rounding() + 2.0 * self.jitter())
    }

    /// The gap before `record`, or the overlap as a negative number. `later` has the packets that
    /// follow it.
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
            // A timestamp that is off by exactly one packet does not count as jitter.
            if ((next - last).abs() - record.length).abs() >= 0.5 {
                (up, down) = (up.max(next - last), down.max(last - next));
            }
            last = next;
        }
        // Jitter steps both ways, whereas a series of gaps steps only one way.
        let jitter = up.min(down).min(MAX_JITTER * self.rate);
        let is_clean_step =
            jitter <= self.rounding() && (offset - self.last_offset).abs() > self.rounding();
        let threshold =
            if is_clean_step { self.rounding() } else { MAX_DRIFT * self.rate + 2.0 * jitter };
        if lasting <= threshold {
            return 0.0;
        }
        let is_steady = offset.abs() - lasting <= self.rounding();
        self.in_whole_packets(if is_steady { offset } else { lasting.copysign(offset) }, record)
    }
}
