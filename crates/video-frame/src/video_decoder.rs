//! The public face of a video file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use core_tensor::internal::check_destination;
use core_tensor::{Queue, Tensor};
use core_types::num_threads;

use crate::convert::Converter;
use crate::error::{Error, Fault, Result};
use crate::ffmpeg::Demuxer;
use crate::frame_index::FrameIndex;
use crate::lane::Lanes;
use crate::orientation::Orientation;
use crate::run::{Decoding, Request};
use crate::{FrameFormat, FrameLayout, VideoMetadata, decode_plan, indexing, schedule};

/// An open video file, from which frames can be read in any order.
///
/// Frame `i` is the `i`th picture that a player shows, after edit lists and turned upright. A
/// decoder can be shared among threads, and used again after `fork`.
pub struct VideoDecoder {
    path: PathBuf,
    metadata: VideoMetadata,
    orientation: Orientation,
    index: FrameIndex,
    lanes: Lanes,
}

impl VideoDecoder {
    /// Opens the best video stream of a file, and indexes its frames.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no video that FFmpeg decodes.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::index(path).map_err(|fault| fault.in_file(path))
    }

    fn index(path: &Path) -> Result<Self, Fault> {
        let file = Arc::new(open_regular_file(path)?);
        let mut demuxer = Demuxer::open(&file)?;
        let indexing::Indexed { index, size } = indexing::build(&file, &mut demuxer)?;
        Ok(Self {
            path: path.into(),
            metadata: VideoMetadata::new(demuxer.info(), &index, size),
            orientation: demuxer.info().orientation,
            index,
            lanes: Lanes::new(file, demuxer),
        })
    }

    /// The number of frames, their size, and more.
    pub fn metadata(&self) -> &VideoMetadata {
        &self.metadata
    }

    /// `count` indices spread evenly from the first frame to the last, as NumPy's
    /// `round(linspace(0, num_frames - 1, count))` gives them.
    pub fn uniform_indices(&self, count: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        let last = self.metadata.num_frames - 1;
        let step = last as f64 / (count.max(2) - 1) as f64;
        (0..count).map(move |at| ((at as f64 * step).round_ties_even() as usize).min(last))
    }

    /// The shape of a tensor that holds `count` frames in `format`.
    pub fn frames_shape(&self, count: usize, format: &FrameFormat) -> [usize; 4] {
        let [width, height] = format.size.unwrap_or([self.metadata.width, self.metadata.height]);
        match format.layout {
            FrameLayout::Nchw => [count, 3, height, width],
            FrameLayout::Nhwc => [count, height, width, 3],
        }
    }

    /// The frames at `indices`, in that order and with any repeats, as a new contiguous tensor on
    /// the device of `queue`.
    ///
    /// # Errors
    /// If an index is out of range, the format is not valid, a frame cannot be decoded, or the
    /// device has no room.
    pub fn frames_at(
        &self,
        indices: &[usize],
        format: &FrameFormat,
        queue: &Queue,
    ) -> Result<Tensor> {
        self.check_request(indices, format)?;
        let frames = Tensor::empty(&self.frames_shape(indices.len(), format), format.dtype, queue)?;
        self.decode(indices, format, &frames)?;
        Ok(frames)
    }

    /// As [`frames_at`](Self::frames_at), but into `destination`, which may have any strides.
    ///
    /// # Errors
    /// If an index is out of range, the format is not valid, or the destination has the wrong
    /// shape, dtype or device, nothing is written. If a frame cannot be decoded, the destination's
    /// values are unspecified.
    pub fn frames_at_into(
        &self,
        indices: &[usize],
        format: &FrameFormat,
        queue: &Queue,
        destination: &Tensor,
    ) -> Result<()> {
        self.check_request(indices, format)?;
        let shape = self.frames_shape(indices.len(), format);
        check_destination("frames", destination, &shape, format.dtype, queue.device())?;
        self.decode(indices, format, &destination.to(queue)?)
    }

    fn check_request(&self, indices: &[usize], format: &FrameFormat) -> Result<()> {
        let num_frames = self.metadata.num_frames;
        match indices.iter().find(|&&index| index >= num_frames) {
            Some(&index) => {
                Err(Error::FrameOutOfRange { path: self.path.clone(), index, num_frames })
            }
            None => Ok(format.check()?),
        }
    }

    fn decode(&self, indices: &[usize], format: &FrameFormat, frames: &Tensor) -> Result<()> {
        let _span = tracing::debug_span!("frames", path = %self.path.display()).entered();
        let (pixels, threads) = (self.metadata.width * self.metadata.height, num_threads());
        let runs = tracing::debug_span!("plan")
            .in_scope(|| decode_plan::plan(&self.index, indices, pixels, threads));
        tracing::debug!(
            runs = runs.len(),
            packets = runs.iter().map(|run| run.packets.len()).sum::<usize>()
        );

        let planar = match format.layout {
            FrameLayout::Nchw => frames.clone(),
            FrameLayout::Nhwc => frames.permute(&[0, 3, 1, 2])?,
        };
        let converter = &Converter::new(self.orientation.as_stored(planar)?, format)?;
        let request =
            Request { path: &self.path, index: &self.index, lanes: &self.lanes, pixels, converter };
        schedule::run_all(
            runs.into_iter().map(|run| Decoding::new(&request, run)).collect(),
            threads,
        )
    }
}

/// Looks before opening, because opening a pipe would wait for its writer.
fn open_regular_file(path: &Path) -> Result<File, Fault> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        Err(io::Error::from(io::ErrorKind::IsADirectory).into())
    } else if !metadata.is_file() {
        Err(Fault::content("it is not a regular file"))
    } else if metadata.len() == 0 {
        Err(Fault::content("the file is empty"))
    } else {
        Ok(File::open(path)?)
    }
}

impl fmt::Debug for VideoDecoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("VideoDecoder");
        fields.field("path", &self.path).field("metadata", &self.metadata).finish_non_exhaustive()
    }
}
