//! A long range of sound, in batches.

use std::ops::Range;

use core_tensor::Queue;

use super::{AudioDecoder, Samples};
use crate::error::Result;

/// The default size of a batch, in values over all channels.
const DEFAULT_BATCH_VALUES: usize = 1 << 18;

/// An iterator over consecutive batches of a range, from [`AudioDecoder::stream`]. It ends after an
/// error.
///
/// ```no_run
/// use video_frame::{AudioDecoder, Queue};
///
/// for batch in AudioDecoder::open("talk.mp3")?.stream(.., &Queue::cpu())?.batch_size(48_000) {
///     println!("{:?}", batch?.data.shape());
/// }
/// # Ok::<(), video_frame::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SampleStream {
    decoder: AudioDecoder,
    queue: Queue,
    left: Range<i64>,
    batch_size: usize,
}

impl SampleStream {
    pub(super) fn new(decoder: &AudioDecoder, samples: Range<i64>, queue: &Queue) -> Self {
        let values = DEFAULT_BATCH_VALUES.min(crate::Limit::TensorBytes.get() / size_of::<f32>());
        let batch_size = (values / decoder.metadata().channels).max(1);
        Self { decoder: decoder.clone(), queue: queue.clone(), left: samples, batch_size }
    }

    /// Sets the number of samples per channel in a batch. It is at least one, and the last batch
    /// may be smaller.
    pub fn batch_size(self, samples: usize) -> Self {
        Self { batch_size: samples.max(1), ..self }
    }

    /// The time of the next batch.
    pub(crate) fn next_seconds(&self) -> f64 {
        self.left.start as f64 / f64::from(self.decoder.metadata().sample_rate)
    }

    /// The number of channels, and the number of samples per channel that remain.
    pub fn shape(&self) -> [usize; 2] {
        [self.decoder.metadata().channels, self.left.end.abs_diff(self.left.start) as usize]
    }
}

impl Iterator for SampleStream {
    type Item = Result<Samples>;

    fn next(&mut self) -> Option<Self::Item> {
        let count = Some(self.shape()[1].min(self.batch_size)).filter(|&count| count > 0)?;
        let end = self.left.start + count as i64;
        let batch = self.decoder.read(self.left.start..end, &self.queue);
        self.left.start = if batch.is_ok() { end } else { self.left.end };
        Some(batch)
    }
}
