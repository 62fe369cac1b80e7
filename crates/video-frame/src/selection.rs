//! Describing which frames to read, independently of any particular video.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive};

use crate::error::{Error, Result};
use crate::limits::check_frames;
use crate::seconds::Seconds;
use crate::{ClipSampler, VideoDecoder, nearby};

/// A choice of frames. Times are in seconds from the start of the first frame.
///
/// An index, a list of indices, a range of indices, `..` and a [`ClipSampler`] all convert to a
/// `Selection`.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    kind: Kind,
    /// How many seconds each frame may move.
    tolerance: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Indices(Vec<usize>),
    Range(Range<usize>),
    Slice([Option<isize>; 2], isize),
    Uniform(usize),
    KeyFrames,
    Times(Vec<f64>),
    During(Seconds),
    Resampled(f64, Seconds, Range<usize>),
    Clips(ClipSampler),
}

impl Selection {
    fn of(kind: Kind) -> Self {
        Self { kind, tolerance: None }
    }

    /// Every frame.
    pub fn all() -> Self {
        Self::slice(None, None, 1)
    }

    /// The frames with these indices, in this order. Indices may repeat.
    pub fn indices(indices: impl IntoIterator<Item = usize>) -> Self {
        Self::of(Kind::Indices(indices.into_iter().collect()))
    }

    /// Python's `[start:stop:step]`: negative ends count from the last frame, ends are clipped to
    /// the video, and a negative step goes backwards.
    pub fn slice(start: Option<isize>, stop: Option<isize>, step: isize) -> Self {
        Self::of(Kind::Slice([start, stop], step))
    }

    /// `count` frames from the first to the last: NumPy's `round(linspace(0, frames - 1, count))`.
    pub fn uniform(count: usize) -> Self {
        Self::of(Kind::Uniform(count))
    }

    /// The key frames. They decode without any other frame, so they are the cheapest to read.
    pub fn key_frames() -> Self {
        Self::of(Kind::KeyFrames)
    }

    /// The frame that is displayed at each of these times.
    pub fn times(seconds: impl IntoIterator<Item = f64>) -> Self {
        Self::of(Kind::Times(seconds.into_iter().collect()))
    }

    /// Every frame that is displayed at some time in the range. The end of the range is clipped to
    /// the video.
    pub fn during(seconds: impl RangeBounds<f64>) -> Self {
        Self::of(Kind::During(Seconds::new(seconds)))
    }

    /// Samples the video at `rate` frames per second, from the start of the range. Frames repeat
    /// where the video's own rate is lower.
    pub fn resampled(rate: f64, seconds: impl RangeBounds<f64>) -> Self {
        Self::resampled_between(rate, seconds, ..)
    }

    /// Like [`resampled`](Self::resampled), but keeps the number of frames within `frames`. If
    /// `rate` would give too few or too many, it is raised or lowered to give the nearest allowed
    /// number.
    pub fn resampled_between(
        rate: f64,
        seconds: impl RangeBounds<f64>,
        frames: impl RangeBounds<usize>,
    ) -> Self {
        Self::of(Kind::Resampled(rate, Seconds::new(seconds), half_open(frames)))
    }

    /// Lets each frame, or each clip as a whole, move by up to `seconds`, to where the selection is
    /// cheapest to decode. That is often many times faster.
    ///
    /// Distinct frames stay distinct and keep their order, and the same file always gives the same
    /// choice. [`Frames`](crate::Frames) has the indices and times that were actually read.
    ///
    /// ```
    /// let cover = video_frame::Selection::uniform(16).within(0.5);
    /// ```
    #[must_use]
    pub fn within(self, seconds: f64) -> Self {
        Self { tolerance: Some(seconds), ..self }
    }

    pub(crate) fn resolve(&self, video: &VideoDecoder) -> Result<Selected> {
        let (frames, timeline) = (video.metadata().num_frames, video.timeline());
        let refuse = |reason: String| Err(Error::request(video.source(), reason));
        if self.depends_on_the_end(video) {
            video.check_end()?;
        }
        let indices: Vec<usize> = match self.kind {
            Kind::Indices(ref indices) => indices.clone(),
            // One index beyond the end is enough to cause the error, so a huge range is never
            // collected.
            Kind::Range(ref range) => range.clone().take(frames + 1).collect(),
            Kind::Slice(_, 0) => return refuse("the step of a range cannot be zero".into()),
            Kind::Slice(ends, step) => slice(ends, step, frames),
            Kind::Uniform(count) => {
                let step = (frames - 1) as f64 / (count.max(2) - 1) as f64;
                let index = |at: usize| (at as f64 * step).round_ties_even() as usize;
                (0..bounded(count as f64, video)?).map(|at| index(at).min(frames - 1)).collect()
            }
            Kind::KeyFrames => video.index().key_frames().collect(),
            Kind::Times(ref times) => {
                times.iter().map(|&seconds| video.index_at(seconds)).collect::<Result<_>>()?
            }
            Kind::During(seconds) => match seconds.first_frame(video)? {
                None => Vec::new(),
                Some(first) if seconds.includes_end => {
                    (first..=timeline.frame_at(seconds.end).unwrap_or(frames - 1)).collect()
                }
                Some(first) => {
                    (first..timeline.frames_before(seconds.end).max(first + 1)).collect()
                }
            },
            Kind::Resampled(rate, seconds, ref counts) => resample(video, rate, seconds, counts)?,
            Kind::Clips(ref sampler) => return sampler.resolve(video, self.tolerance),
        };
        indices.iter().try_for_each(|&index| video.check_index(index))?;
        let indices = match self.tolerance {
            None => indices,
            Some(seconds) => {
                let clips = Vec::from_iter(indices.chunks(1));
                nearby::move_clips(video, seconds, &clips, |_, frame, frames| {
                    frames.push(frame);
                    true
                })?
            }
        };
        Ok(Selected { shape: vec![indices.len()], indices })
    }

    /// The effective rate and the start time of a resampled selection that resolved to `count`
    /// frames.
    pub(crate) fn resampling(&self, video: &VideoDecoder, count: usize) -> Option<(f64, f64)> {
        let Kind::Resampled(rate, seconds, _) = self.kind else { return None };
        let span = seconds.end.min(video.timeline().duration()) - seconds.start;
        // The effective rate differs from `rate` if a minimum or maximum number of frames applied.
        let at_the_rate =
            resample(video, rate, seconds, &(0..count + 2)).is_ok_and(|all| all.len() == count);
        Some((if at_the_rate { rate } else { count as f64 / span }, seconds.start))
    }

    /// Whether the selection would give other frames if the video were longer. Explicit indices and
    /// times do not count, because those beyond the end are rejected individually.
    fn depends_on_the_end(&self, video: &VideoDecoder) -> bool {
        let frames = video.metadata().num_frames as isize;
        match self.kind {
            Kind::Slice([start, stop], step) => {
                let is_clipped = match step > 0 {
                    true => stop.is_none_or(|stop| stop > frames),
                    false => start.is_none_or(|start| start >= frames),
                };
                is_clipped || [start, stop].into_iter().flatten().any(isize::is_negative)
            }
            Kind::Uniform(_) | Kind::KeyFrames => true,
            Kind::During(seconds) | Kind::Resampled(_, seconds, _) => seconds.outlasts(video),
            Kind::Indices(_) | Kind::Range(_) | Kind::Times(_) | Kind::Clips(_) => false,
        }
    }
}

/// A selection that has been resolved to the frame indices of one video.
#[derive(Debug)]
pub(crate) struct Selected {
    pub(crate) indices: Vec<usize>,
    /// The leading axes of the result: `[frames]`, or `[clips, frames]`.
    pub(crate) shape: Vec<usize>,
}

/// Converts a count of frames to an integer, and rejects it if it exceeds the limit.
pub(crate) fn bounded(count: f64, video: &VideoDecoder) -> Result<usize> {
    check_frames(count as usize, "selection").map_err(|fault| fault.in_video(video.source()))?;
    Ok(count as usize)
}

/// Converts any range to a half-open one. An unbounded end becomes `usize::MAX`.
pub(crate) fn half_open(range: impl RangeBounds<usize>) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => usize::MAX,
    };
    start..end
}

fn resample(
    video: &VideoDecoder,
    rate: f64,
    seconds: Seconds,
    counts: &Range<usize>,
) -> Result<Vec<usize>> {
    let refuse = |reason: String| Err(Error::request(video.source(), reason));
    if !(rate.is_finite() && rate > 0.0) {
        return refuse(format!(
            "a rate of {rate} frames a second is not a finite number above zero"
        ));
    } else if counts.is_empty() {
        let (least, most) = (counts.start, counts.end.saturating_sub(1));
        return refuse(format!("the least number of frames, {least}, is above the most, {most}"));
    }
    let (first, timeline) = (seconds.first_frame(video)?, video.timeline());
    let span = (seconds.end.min(timeline.duration()) - seconds.start).max(0.0);
    let tried = bounded((span * rate + 2.0).min(counts.end as f64), video)?;
    let times = (0..tried).map(|at| seconds.start + at as f64 / rate);
    let times = times.take_while(|&time| seconds.reaches(time));
    let at_the_rate = Vec::from_iter(times.map_while(|time| timeline.frame_at(time)));
    if counts.contains(&at_the_rate.len()) {
        return Ok(at_the_rate);
    } else if first.is_none() {
        return refuse(format!("an empty range of time cannot give {} frames", counts.start));
    }
    let count = bounded(at_the_rate.len().clamp(counts.start, counts.end - 1) as f64, video)?;
    let frame = |at: usize| timeline.frame_at(seconds.start + span * at as f64 / count as f64);
    Ok((0..count).map(|at| frame(at).unwrap_or(video.metadata().num_frames - 1)).collect())
}

fn slice([start, stop]: [Option<isize>; 2], step: isize, frames: usize) -> Vec<usize> {
    let frames = frames as isize;
    let (low, high) = if step > 0 { (0, frames) } else { (-1, frames - 1) };
    let clip = |end: isize| (if end < 0 { end + frames } else { end }).clamp(low, high);
    let [start, stop] = [start, stop].map(|end| end.map(clip));
    let (index, stride) = (|index: isize| index as usize, step.unsigned_abs());
    match step > 0 {
        true => (start.unwrap_or(low)..stop.unwrap_or(high)).step_by(stride).map(index).collect(),
        false => {
            let rising = stop.unwrap_or(low) + 1..=start.unwrap_or(high);
            rising.rev().step_by(stride).map(index).collect()
        }
    }
}

impl From<usize> for Selection {
    fn from(index: usize) -> Self {
        Self::indices([index])
    }
}

impl From<&[usize]> for Selection {
    fn from(indices: &[usize]) -> Self {
        indices.to_vec().into()
    }
}

impl<const COUNT: usize> From<[usize; COUNT]> for Selection {
    fn from(indices: [usize; COUNT]) -> Self {
        Self::indices(indices)
    }
}

impl<const COUNT: usize> From<&[usize; COUNT]> for Selection {
    fn from(indices: &[usize; COUNT]) -> Self {
        indices.to_vec().into()
    }
}

impl From<&Vec<usize>> for Selection {
    fn from(indices: &Vec<usize>) -> Self {
        indices.clone().into()
    }
}

impl From<Vec<usize>> for Selection {
    fn from(indices: Vec<usize>) -> Self {
        Self::of(Kind::Indices(indices))
    }
}

/// Unlike a [slice](Selection::slice), a range that goes beyond the video is an error.
impl From<Range<usize>> for Selection {
    fn from(indices: Range<usize>) -> Self {
        Self::of(Kind::Range(indices))
    }
}

impl From<RangeInclusive<usize>> for Selection {
    fn from(indices: RangeInclusive<usize>) -> Self {
        (*indices.start()..indices.end().saturating_add(1)).into()
    }
}

/// From a frame to the last.
impl From<RangeFrom<usize>> for Selection {
    fn from(indices: RangeFrom<usize>) -> Self {
        Self::slice(Some(indices.start.try_into().unwrap_or(isize::MAX)), None, 1)
    }
}

impl From<RangeFull> for Selection {
    fn from(_: RangeFull) -> Self {
        Self::all()
    }
}

impl From<ClipSampler> for Selection {
    fn from(sampler: ClipSampler) -> Self {
        Self::of(Kind::Clips(sampler))
    }
}

impl From<&Self> for Selection {
    fn from(selection: &Self) -> Self {
        selection.clone()
    }
}
