//! A range of time, as selections, clips and sound take it.

use std::ops::{Bound, RangeBounds};

use crate::VideoDecoder;
use crate::error::{Error, Result};

/// A range of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Seconds {
    pub(crate) start: f64,
    pub(crate) end: f64,
    pub(crate) includes_end: bool,
}

impl Seconds {
    pub(crate) fn new(range: impl RangeBounds<f64>) -> Self {
        let value = |bound: Bound<&f64>| match bound {
            Bound::Included(&seconds) | Bound::Excluded(&seconds) => Some(seconds),
            Bound::Unbounded => None,
        };
        Self {
            start: value(range.start_bound()).unwrap_or(0.0),
            end: value(range.end_bound()).unwrap_or(f64::INFINITY),
            includes_end: matches!(range.end_bound(), Bound::Included(_)),
        }
    }

    /// Checks that the start is not after the end. The error is the message.
    pub(crate) fn check(self) -> Result<(), String> {
        let Self { start, end, .. } = self;
        (start <= end).then_some(()).ok_or_else(|| format!("{start} s to {end} s is not a range"))
    }

    /// Whether the range extends to `time`. The comparison allows for rounding in either value,
    /// including rounding to `f32`.
    pub(crate) fn reaches(self, time: f64) -> bool {
        let rounding = 1e-9 + time.abs() * f64::from(f32::EPSILON);
        match self.includes_end {
            true => time < self.end + rounding,
            false if time == self.start => time < self.end - 1e-9,
            false => time < self.end - rounding,
        }
    }

    /// Whether the range extends beyond the video's last frame.
    pub(crate) fn outlasts(self, video: &VideoDecoder) -> bool {
        self.reaches(video.timeline().duration())
    }

    /// The frame at the start of the range, or `None` if the range is empty.
    pub(crate) fn first_frame(self, video: &VideoDecoder) -> Result<Option<usize>> {
        self.check().map_err(|reason| Error::request(video.source(), reason))?;
        self.reaches(self.start).then(|| video.index_at(self.start)).transpose()
    }
}
