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
        Self { rate, tick, zero: start - next, next, last_offset: 0.0, steps: [0.0; 2] }
    }

    /// How far two timestamps can seem to be apart through rounding alone.
    fn rounding(&self) -> f64 {
        2.0 * self.tick.max(USUAL_TICK * self.rate)
    }

    fn offset(&self, record: &Record, place: f64) -> Option<f64> {
        let stamp = record.stamp.filter(|_| record.kept() > 0.0)?;
        Some(stamp + record.skip - self.zero - place)
    }

    /// How far its timestamp puts `record` after the last packet.
    pub(super) fn stated_shift(&self, record: &Record) -> Option<f64> {
        self.offset(record, self.next).map(|offset| self.in_whole_packets(offset, record))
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
        shift
    }

    fn lasting_shift<'a>(
        &self,
        record: &Record,
        offset: f64,
        later: impl Iterator<Item = &'a Record>,
    ) -> f64 {
        let (mut place, mut last) = (self.next + record.kept(), offset);
        let (mut lasting, [mut up, mut down]) = (offset.abs(), self.steps);
        for later in later.take_while(|later| !later.restarts && later.loss.is_none()) {
            if let Some(next) = self.offset(later, place) {
                lasting = lasting.min(next * offset.signum());
                (up, down, last) = (up.max(next - last), down.max(last - next), next);
            }
            place += later.kept();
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
