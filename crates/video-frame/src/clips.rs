//! Sampling short clips of frames, as input for video models.

use std::ops::{Range, RangeBounds};

use media_picture::internal::Draw;

use crate::error::{Error, Result};
use crate::seconds::Seconds;
use crate::selection::{Selected, bounded, half_open};
use crate::{Selection, VideoDecoder, nearby};

/// How to pad a clip that runs past the end of the video.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PastEnd {
    /// Repeats the clip's last frame.
    #[default]
    RepeatLast,
    /// Repeats the clip's frames, starting again from its first.
    Wrap,
    /// Does not pad the clip, and returns an error.
    Fail,
}

/// Selects clips of equally spaced frames. Their tensor has two leading axes: clips, and frames.
///
/// By default a clip has consecutive frames, and starts only where it fits in the video.
///
/// ```
/// use video_frame::{ClipSampler, PastEnd};
///
/// let by_index = ClipSampler::random(4, 42).frames(16).stride(2).past_end(PastEnd::Wrap);
/// let by_time = ClipSampler::every(2.0).frames(8).stride_seconds(0.125);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ClipSampler {
    starts: Starts,
    frames: usize,
    stride: Stride,
    starts_in: Option<Span>,
    past_end: PastEnd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Starts {
    Regular { clips: usize },
    Random { clips: usize, seed: u64 },
    Every { seconds: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stride {
    Frames(usize),
    Seconds(f64),
}

#[derive(Clone, Debug, PartialEq)]
enum Span {
    Frames(Range<usize>),
    Seconds(Seconds),
}

/// A clip's first frame, and a time at which that frame is displayed.
type Start = (usize, f64);

impl ClipSampler {
    /// Samples `clips` clips, whose first frames are spread evenly over the possible starts.
    pub fn regular(clips: usize) -> Self {
        Self::new(Starts::Regular { clips })
    }

    /// Samples `clips` clips at random starts. A start is a random frame, or a random time if the
    /// stride or the range of starts is in seconds. The same seed gives the same clips.
    pub fn random(clips: usize, seed: u64) -> Self {
        Self::new(Starts::Random { clips, seed })
    }

    /// Starts a clip every `seconds` seconds.
    pub fn every(seconds: f64) -> Self {
        Self::new(Starts::Every { seconds })
    }

    fn new(starts: Starts) -> Self {
        let (stride, past_end) = (Stride::Frames(1), PastEnd::RepeatLast);
        Self { starts, frames: 1, stride, starts_in: None, past_end }
    }

    /// Sets the number of frames in a clip. The default is one.
    pub fn frames(self, frames: usize) -> Self {
        Self { frames, ..self }
    }

    /// Takes every `frames`th frame.
    pub fn stride(self, frames: usize) -> Self {
        Self { stride: Stride::Frames(frames), ..self }
    }

    /// Spaces the frames of a clip `seconds` apart, taking the frame that is displayed at each
    /// time.
    pub fn stride_seconds(self, seconds: f64) -> Self {
        Self { stride: Stride::Seconds(seconds), ..self }
    }

    /// Starts clips within this range of frames, even if they then run past the end of the video.
    /// An unbounded end of the range keeps its default.
    pub fn starting_in(self, frames: impl RangeBounds<usize>) -> Self {
        Self { starts_in: Some(Span::Frames(half_open(frames))), ..self }
    }

    /// Starts clips within this range of time, even if they then run past the end of the video. An
    /// unbounded end of the range keeps its default.
    pub fn starting_during(self, seconds: impl RangeBounds<f64>) -> Self {
        Self { starts_in: Some(Span::Seconds(Seconds::new(seconds))), ..self }
    }

    /// Sets what happens to a clip that does not fit.
    pub fn past_end(self, past_end: PastEnd) -> Self {
        Self { past_end, ..self }
    }

    /// Lets each clip move as a whole, as [`Selection::within`] does.
    pub fn within(self, seconds: f64) -> Selection {
        Selection::from(self).within(seconds)
    }

    pub(crate) fn resolve(&self, video: &VideoDecoder, tolerance: Option<f64>) -> Result<Selected> {
        let is_positive = |seconds: f64| seconds.is_finite() && seconds > 0.0;
        let has_stride = match self.stride {
            Stride::Frames(frames) => frames > 0,
            Stride::Seconds(seconds) => is_positive(seconds),
        };
        let has_period = !matches!(self.starts, Starts::Every { seconds } if !is_positive(seconds));
        if self.frames == 0 || !has_stride || !has_period {
            let reason = "the frames of a clip, its stride and its period must be above zero";
            return Err(Error::request(video.source(), reason));
        }
        let has_explicit_end = match &self.starts_in {
            None => false,
            Some(Span::Frames(frames)) => frames.end <= video.metadata().num_frames,
            Some(Span::Seconds(seconds)) => !seconds.outlasts(video),
        };
        if !has_explicit_end {
            video.check_end()?;
        }
        let starts = self.starts(video)?;
        let count = bounded(starts.len() as f64 * self.frames as f64, video)?;
        let mut indices = Vec::with_capacity(count);
        let real_frames = starts.iter().map(|&start| self.append_clip(start, video, &mut indices));
        let real_frames = real_frames.collect::<Result<Vec<_>>>()?;
        if let Some(seconds) = tolerance {
            let (clips, timeline) = (Vec::from_iter(indices.chunks(self.frames)), video.timeline());
            indices = nearby::move_clips(video, seconds, &clips, |clip, frame, frames| {
                let (first, time) = starts[clip];
                let time = time + (timeline.start_time(frame) - timeline.start_time(first));
                // A clip with more padding would be cheaper to decode, but would have fewer real
                // frames than the one requested.
                self.append_clip((frame, time), video, frames)
                    .is_ok_and(|real| real >= real_frames[clip])
            })?;
        }
        Ok(Selected { indices, shape: vec![starts.len(), self.frames] })
    }

    /// The range of frames and the range of time in which clips may start. Neither is empty.
    fn window(&self, video: &VideoDecoder) -> Result<(Range<usize>, Seconds)> {
        let (frames, timeline) = (video.metadata().num_frames, video.timeline());
        let is_empty = || Error::request(video.source(), "the range in which clips start is empty");
        let (start, end) = match self.starts_in {
            None => ((0, 0.0), None),
            Some(Span::Frames(Range { start, end })) => {
                video.check_index(start)?;
                if end <= start {
                    return Err(is_empty());
                }
                let end = (end < usize::MAX).then(|| timeline.start_time(end.min(frames)));
                ((start, timeline.start_time(start)), end)
            }
            Some(Span::Seconds(seconds)) => {
                let first = seconds.first_frame(video)?.ok_or_else(is_empty)?;
                ((first, seconds.start), Some(seconds.end).filter(|end| end.is_finite()))
            }
        };
        let strides = self.frames - 1;
        let last_fit = match self.stride {
            Stride::Frames(stride) => {
                timeline.start_time(frames.saturating_sub(stride.saturating_mul(strides)))
            }
            Stride::Seconds(stride) => timeline.duration() - stride * strides as f64,
        };
        let end = end.unwrap_or(last_fit).min(timeline.duration()).max(start.1);
        let includes_end = end == start.1
            || matches!(self.starts_in, Some(Span::Seconds(seconds)) if seconds.includes_end);
        let indices = start.0..timeline.frames_before(end).max(start.0 + 1);
        Ok((indices, Seconds { start: start.1, end, includes_end }))
    }

    fn starts(&self, video: &VideoDecoder) -> Result<Vec<Start>> {
        let ((indices, seconds), timeline) = (self.window(video)?, video.timeline());
        let on_frame = |offset: usize| {
            let index = indices.start + offset;
            (index, timeline.start_time(index).max(seconds.start))
        };
        let at_time = |time: f64| Some((timeline.frame_at(time)?, time));
        let is_by_time = matches!(self.stride, Stride::Seconds(_))
            || matches!(self.starts_in, Some(Span::Seconds(_)));
        Ok(match self.starts {
            Starts::Regular { clips } => (0..bounded(clips as f64, video)?)
                .map(|clip| on_frame(clip * (indices.len() - 1) / (clips - 1).max(1)))
                .collect(),
            Starts::Random { clips, seed } => (0..bounded(clips as f64, video)?)
                .map(|clip| Draw::new(seed, "clip", clip))
                .map(|draw| match is_by_time {
                    true => {
                        at_time(seconds.start + draw.fraction() * (seconds.end - seconds.start))
                            .unwrap_or_else(|| on_frame(indices.len() - 1))
                    }
                    false => on_frame(draw.below(indices.len())),
                })
                .collect(),
            Starts::Every { seconds: period } => {
                (0..bounded((seconds.end - seconds.start) / period + 2.0, video)?)
                    .map(|clip| seconds.start + clip as f64 * period)
                    .take_while(|&time| time == seconds.start || seconds.reaches(time))
                    .map_while(at_time)
                    .collect()
            }
        })
    }

    /// Appends the clip's frames to `indices`, and returns how many of them are not padding.
    fn append_clip(
        &self,
        (first, time): Start,
        video: &VideoDecoder,
        indices: &mut Vec<usize>,
    ) -> Result<usize> {
        let frame = |at: usize| match self.stride {
            Stride::Frames(stride) => {
                let index = first.saturating_add(at.saturating_mul(stride));
                video.check_index(index).map(|()| index)
            }
            Stride::Seconds(stride) => video.index_at(time + at as f64 * stride),
        };
        let start = indices.len();
        indices.push(first);
        indices.extend((1..self.frames).map_while(|at| frame(at).ok()));
        let real = indices.len() - start;
        if real < self.frames {
            video.check_end()?;
        }
        for at in real..self.frames {
            indices.push(match self.past_end {
                PastEnd::RepeatLast => indices[start + real - 1],
                PastEnd::Wrap => indices[start + at % real],
                PastEnd::Fail => frame(at)?,
            });
        }
        Ok(real)
    }
}
