//! Regrouping a stream of frames into the batches that a model takes.
//!
//! The stream's own batches are as large as suits the decoders, which is rarely the model's size.

use core_tensor::{DType, Queue, Tensor};
use video_frame::FrameStream;

use super::picture_input::Plan;

/// Gives each call's input, and the number of its rows that are not padding. Every input is a view
/// of the same memory, so it is valid only until the next.
pub(super) struct Batches<'a> {
    stream: FrameStream,
    plan: &'a Plan,
    /// The frames of one call, in the model's dtype.
    frames: Tensor,
    /// Decoded frames that no call has had yet.
    pending: Option<Tensor>,
}

impl<'a> Batches<'a> {
    pub(super) fn new(
        stream: FrameStream,
        plan: &'a Plan,
        dtype: DType,
        queue: &Queue,
    ) -> core_tensor::Result<Self> {
        let frames = Tensor::empty(&plan.frames_shape(), dtype, queue)?;
        Ok(Self { stream, plan, frames, pending: None })
    }

    /// Up to `most` of the next frames, or `None` at the end of the stream.
    fn take_frames(&mut self, most: usize) -> anyhow::Result<Option<Tensor>> {
        let decoded = match self.pending.take() {
            Some(pending) => pending,
            None => {
                let Some(batch) = self.stream.next().transpose()? else { return Ok(None) };
                batch.data.reshape(&[&[batch.indices.len()], &self.frames.shape()[1..]].concat())?
            }
        };
        if decoded.shape()[0] <= most {
            return Ok(Some(decoded));
        }
        self.pending = Some(decoded.slice(0, most.., 1)?);
        Ok(Some(decoded.slice(0, ..most, 1)?))
    }

    fn fill(&mut self) -> anyhow::Result<Option<(Tensor, usize)>> {
        let (size, mut filled, mut last) = (self.frames.shape()[0], 0, None);
        while filled < size
            && let Some(part) = self.take_frames(size - filled)?
        {
            let count = part.shape()[0];
            part.cast_into(&self.frames.slice(0, filled..filled + count, 1)?)?;
            (filled, last) = (filled + count, Some(part.select(0, count - 1)?));
        }
        let Some(last) = last else { return Ok(None) };
        // The padding repeats the last frame, which completes the last clip. Zeros could also
        // change the range that a dynamically quantised model measures over its whole batch.
        let padding = self.frames.slice(0, filled.., 1)?;
        last.expand(padding.shape())?.cast_into(&padding)?;
        Ok(Some((self.plan.input_of(&self.frames)?, filled.div_ceil(self.plan.frames_per_row()))))
    }
}

impl Iterator for Batches<'_> {
    type Item = anyhow::Result<(Tensor, usize)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.fill().transpose()
    }
}
