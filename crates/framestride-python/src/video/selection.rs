//! `Selection` and `ClipSampler`.

use pyo3::prelude::*;
use video_frame::{ClipSampler, PastEnd};

use crate::arguments::{Count, choose};

const POLICIES: [(&str, PastEnd); 3] =
    [("repeat_last", PastEnd::RepeatLast), ("wrap", PastEnd::Wrap), ("error", PastEnd::Fail)];

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Selection(pub(super) video_frame::Selection);

impl Selection {
    fn of_clips(sampler: ClipSampler, frames: Count, policy: &str) -> PyResult<Self> {
        Ok(Self(sampler.frames(frames.0).past_end(choose("policy", policy, &POLICIES)?).into()))
    }
}

fn clip_sampler(Count(clips): Count, seed: Option<u64>) -> ClipSampler {
    seed.map_or(ClipSampler::regular(clips), |seed| ClipSampler::random(clips, seed))
}

#[pymethods]
impl Selection {
    #[staticmethod]
    fn indices(indices: Vec<Count>) -> Self {
        Self(video_frame::Selection::indices(indices.iter().map(|index| index.0)))
    }

    #[staticmethod]
    fn slice(start: Option<isize>, stop: Option<isize>, step: isize) -> Self {
        Self(video_frame::Selection::slice(start, stop, step))
    }

    #[staticmethod]
    fn uniform(count: Count) -> Self {
        Self(video_frame::Selection::uniform(count.0))
    }

    #[staticmethod]
    fn key_frames() -> Self {
        Self(video_frame::Selection::key_frames())
    }

    #[staticmethod]
    fn times(seconds: Vec<f64>) -> Self {
        Self(video_frame::Selection::times(seconds))
    }

    #[staticmethod]
    fn during(start: f64, stop: f64, rate: Option<f64>, least: Count, most: Option<Count>) -> Self {
        let frames = least.0..=most.map_or(usize::MAX, |most| most.0);
        Self(match rate {
            Some(rate) => video_frame::Selection::resampled_between(rate, start..stop, frames),
            None => video_frame::Selection::during(start..stop),
        })
    }

    fn within(&self, seconds: f64) -> Self {
        Self(self.0.clone().within(seconds))
    }

    /// Clips with random starts, or with evenly spaced starts if there is no seed.
    #[staticmethod]
    fn clips_by_index(
        clips: Count,
        seed: Option<u64>,
        frames: Count,
        stride: Count,
        starts: (Count, Option<Count>),
        policy: &str,
    ) -> PyResult<Self> {
        let starts = starts.0.0..starts.1.map_or(usize::MAX, |end| end.0);
        Self::of_clips(
            clip_sampler(clips, seed).stride(stride.0).starting_in(starts),
            frames,
            policy,
        )
    }

    /// With a `period`, a clip starts every `period` seconds. Otherwise there are `clips` of them.
    #[staticmethod]
    fn clips_by_time(
        clips: Count,
        seed: Option<u64>,
        period: Option<f64>,
        frames: Count,
        stride: Option<f64>,
        starts: (f64, f64),
        policy: &str,
    ) -> PyResult<Self> {
        let sampler = period.map_or(clip_sampler(clips, seed), ClipSampler::every);
        let sampler = stride.into_iter().fold(sampler, ClipSampler::stride_seconds);
        Self::of_clips(sampler.starting_during(starts.0..starts.1), frames, policy)
    }
}
