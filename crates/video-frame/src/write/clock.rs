//! The timestamps of the frames that are written, in the ticks of their stream.

use crate::ffmpeg::output::Rational;

/// The ticks per second of MPEG's clock, which all usual frame rates divide.
pub(super) const DEFAULT_TICKS: u32 = 90_000;
pub(super) const TICKS_OF_MATROSKA: u32 = 1000;
/// The largest numerator or denominator when a rate is converted to a fraction. It recovers rates
/// such as 30000/1001.
const LARGEST_TERM: i32 = 65_535;
/// The allowed frame rates. Matroska counts milliseconds, so two frames must be at least that far
/// apart.
const RATES: std::ops::RangeInclusive<f64> = 1e-3..=1e3;
/// An MP4 holds the time from one frame to the next in 31 bits.
const LONGEST_STEP: i64 = i32::MAX as i64;

#[derive(Clone, Debug)]
pub(super) struct Clock {
    pub(super) rate: Rational,
    /// `None` while the frames have no explicit times; one tick is then one frame.
    ticks_per_second: Option<u32>,
    /// The start of the last frame.
    latest: Option<i64>,
    /// The start of the last frame that had an explicit time, and the number of frames from that
    /// one on.
    anchor: (i64, u64),
    end: Option<i64>,
}

impl Clock {
    pub(super) fn new(fps: f64) -> Result<Self, String> {
        if !RATES.contains(&fps) {
            return Err(format!(
                "a rate is from {} to {} frames a second, not {fps}",
                RATES.start(),
                RATES.end()
            ));
        }
        // SAFETY: this is only arithmetic.
        let rate = unsafe { ffmpeg_next::ffi::av_d2q(fps, LARGEST_TERM) }.into();
        Ok(Self { rate, ticks_per_second: None, latest: None, anchor: (0, 0), end: None })
    }

    pub(super) fn time_base(&self) -> Rational {
        self.ticks_per_second.map_or(self.rate.invert(), |ticks| Rational::new(1, ticks as i32))
    }

    fn ticks(&self, seconds: f64) -> i64 {
        (seconds / f64::from(self.time_base())).round() as i64
    }

    /// The starts of `count` more frames, each one frame period after the previous one.
    pub(super) fn step(&mut self, count: usize) -> Vec<i64> {
        let start = |_| {
            let start = self.anchor.0 + self.ticks(self.anchor.1 as f64 / f64::from(self.rate));
            (self.latest, self.end) = (Some(start), None);
            self.anchor.1 += 1;
            start
        };
        (0..count).map(start).collect()
    }

    /// The starts of frames with these explicit times. The first call sets `ticks_per_second`.
    pub(super) fn place(
        &mut self,
        seconds: &[f64],
        ticks_per_second: u32,
    ) -> Result<Vec<i64>, String> {
        if self.latest.is_some() && self.ticks_per_second.is_none() {
            return Err("if any frames have times, the first must have them too".into());
        }
        self.ticks_per_second.get_or_insert(ticks_per_second);
        let start = |&time: &f64| {
            let start = self.after_the_last(time)?;
            (self.latest, self.anchor, self.end) = (Some(start), (start, 1), None);
            Ok(start)
        };
        seconds.iter().map(start).collect()
    }

    pub(super) fn end_at(&mut self, seconds: f64) -> Result<(), String> {
        if self.ticks_per_second.is_none() || self.latest.is_none() {
            return Err("an end can be set only after frames that have times".into());
        }
        self.end = Some(self.after_the_last(seconds)?);
        Ok(())
    }

    fn after_the_last(&self, seconds: f64) -> Result<i64, String> {
        let (ticks, tick) = (self.ticks(seconds), f64::from(self.time_base()));
        let last = self.latest.unwrap_or(0);
        if seconds.is_nan() || ticks < 0 {
            Err(format!("a time is 0 or more, not {seconds}"))
        } else if self.latest >= Some(ticks) {
            Err(format!(
                "times must rise by at least {tick:.6} s, and {seconds} s follows {:.6} s",
                last as f64 * tick
            ))
        } else if ticks - last > LONGEST_STEP {
            Err(format!(
                "{seconds} s is more than {:.0} s after the frame before",
                LONGEST_STEP as f64 * tick
            ))
        } else {
            Ok(ticks)
        }
    }

    /// When the last frame ends: at the time that was set, or else after one frame period.
    pub(super) fn end(&self) -> i64 {
        self.end.unwrap_or_else(|| self.clone().step(1)[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_without_times_go_on_at_the_rate_and_do_not_drift() {
        let mut clock = Clock::new(24000.0 / 1001.0).unwrap();
        assert_eq!(
            (clock.rate, clock.clone().step(3)),
            (Rational::new(24000, 1001), vec![0, 1, 2])
        );
        assert_eq!(clock.place(&[0.5, 1.0], DEFAULT_TICKS).unwrap(), [45_000, 90_000]);
        assert_eq!(clock.step(24_000).last(), Some(&(90_000 * 1002)));
        assert_eq!(clock.end(), 90_000 * 1002 + 3754);
    }

    #[test]
    fn times_that_do_not_rise_from_zero_are_refused() {
        for times in [[0.0, 0.0], [1.0, 0.5], [-1.0, 0.0], [0.0, f64::NAN], [0.0, f64::INFINITY]] {
            assert!(Clock::new(25.0).unwrap().place(&times, DEFAULT_TICKS).is_err(), "{times:?}");
        }
    }
}
