//! The indices and times that are saved beside a tensor of frames.

use core_tensor::{Queue, Tensor};
use video_frame::{Frames, VideoDecoder};

use crate::output::Named;

/// Which frames a tensor holds, and when they are shown. -1 and NaN stand for no frame.
#[derive(Debug, Default)]
pub(crate) struct Labels {
    indices: Vec<i64>,
    starts: Vec<f64>,
    durations: Vec<f64>,
}

impl Labels {
    pub(crate) fn of_indices(
        video: &VideoDecoder,
        indices: Vec<usize>,
    ) -> video_frame::Result<Self> {
        let mut labels = Self::default();
        for index in indices {
            let time = video.time_of(index)?;
            labels.push(Some(index), time.start, time.end - time.start);
        }
        Ok(labels)
    }

    pub(crate) fn push(&mut self, index: Option<usize>, start: f64, duration: f64) {
        self.indices.push(index.map_or(-1, |index| index as i64));
        self.starts.push(start);
        self.durations.push(duration);
    }

    pub(crate) fn extend<Data>(&mut self, frames: &Frames<Data>) {
        for (at, &index) in frames.indices.iter().enumerate() {
            self.push(Some(index), frames.pts_seconds[at], frames.duration_seconds[at]);
        }
    }

    pub(crate) fn tensors(&self, shape: &[usize]) -> core_tensor::Result<Named> {
        let cpu = Queue::cpu();
        Ok(vec![
            ("indices", Tensor::from_slice(&self.indices, shape, &cpu)?),
            ("pts_seconds", Tensor::from_slice(&self.starts, shape, &cpu)?),
            ("duration_seconds", Tensor::from_slice(&self.durations, shape, &cpu)?),
        ])
    }
}

/// The last `frame_rank` axes of the tensors are those of one frame.
pub(crate) fn with_labels<Data>(
    tensors: Named,
    frames: &Frames<Data>,
    frame_rank: usize,
) -> core_tensor::Result<Named> {
    let (mut labels, shape) = (Labels::default(), tensors[0].1.shape());
    labels.extend(frames);
    let labels = labels.tensors(&shape[..shape.len() - frame_rank])?;
    Ok([tensors, labels].concat())
}
