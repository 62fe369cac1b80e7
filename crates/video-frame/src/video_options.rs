//! How a video is opened.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, fs};

use core_types::num_threads;

use crate::error::{Error, Result};
use crate::ffmpeg::Demuxer;
use crate::images::Sequence;
use crate::index::{self, IndexData, saved};
use crate::source::Media;
use crate::{Nvdec, Source, VideoDecoder, headroom};

/// Options for opening a video.
///
/// Any process can recreate a decoder without scanning the file, from its
/// [source](VideoDecoder::source), its stream index and its [frame
/// index](VideoDecoder::index_bytes):
///
/// ```no_run
/// use video_frame::{VideoDecoder, VideoOptions};
///
/// let video = VideoDecoder::open("long.ts")?;
/// let options = VideoOptions::new().stream(video.metadata().stream_index);
/// let again = options.index_bytes(video.index_bytes()?).open(video.source().clone())?;
/// # Ok::<(), video_frame::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct VideoOptions {
    stream: Option<usize>,
    index: Option<SavedIndex>,
    frame_rate: Option<f64>,
    pub(crate) nvdec: Nvdec,
    pub(crate) allows_truncated: bool,
}

#[derive(Clone)]
enum SavedIndex {
    Bytes(Arc<[u8]>),
    File(PathBuf),
}

impl VideoOptions {
    /// The defaults: read the best video stream, build a new index, and use NVDEC where it is
    /// faster.
    pub fn new() -> Self {
        Self::default()
    }

    /// Selects the stream with this index among all of the file's streams.
    pub fn stream(self, index: usize) -> Self {
        Self { stream: Some(index), ..self }
    }

    /// Uses an index from [`VideoDecoder::index_bytes`], instead of scanning the stream.
    pub fn index_bytes(self, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { index: Some(SavedIndex::Bytes(bytes.into())), ..self }
    }

    /// Uses an index that [`VideoDecoder::save_index`] wrote, instead of scanning the stream.
    pub fn index_file(self, path: impl Into<PathBuf>) -> Self {
        Self { index: Some(SavedIndex::File(path.into())), ..self }
    }

    /// Sets the frame rate of a folder or a list of images. The default is 25.
    pub fn frame_rate(self, fps: f64) -> Self {
        Self { frame_rate: Some(fps), ..self }
    }

    /// Sets when NVDEC decodes the frames for a CUDA device. Pass an [`Nvdec`], or a `bool` that
    /// allows or forbids it.
    pub fn nvdec(self, when: impl Into<Nvdec>) -> Self {
        Self { nvdec: when.into(), ..self }
    }

    /// Sets whether a truncated file is treated as ending at its last frame. If not, a request that
    /// depends on the end fails with [`Error::Truncated`].
    pub fn allow_truncated(self, is_allowed: bool) -> Self {
        Self { allows_truncated: is_allowed, ..self }
    }

    /// Opens a video.
    ///
    /// # Errors
    /// If the file cannot be read or has no such video stream, or the saved index is stale.
    pub fn open(&self, source: impl Into<Source>) -> Result<VideoDecoder> {
        self.open_on_threads(&source.into(), num_threads())
    }

    pub(crate) fn open_on_threads(&self, source: &Source, threads: usize) -> Result<VideoDecoder> {
        let failed = |fault: crate::error::Fault| fault.in_video(source);
        headroom::check().map_err(failed)?;
        if let Some(rate) = self.frame_rate.filter(|rate| !(rate.is_normal() && *rate > 0.0)) {
            return Err(Error::request(
                source,
                format!("a rate of {rate} frames a second is not a finite number above zero"),
            ));
        } else if let Some(images) = Sequence::open(source)? {
            return match self.stream {
                Some(stream @ 1..) => {
                    Err(Error::request(source, format!("it has no video stream {stream}")))
                }
                _ => VideoDecoder::of_images(images, self.frame_rate).map_err(failed),
            };
        } else if self.frame_rate.is_some() {
            return Err(Error::request(
                source,
                "only images can be given a rate; a video has its own times",
            ));
        }
        let media = Media::open(source).map_err(failed)?;
        let mut demuxer = Demuxer::open(&media, self.stream).map_err(failed)?;
        let saved = self.index.as_ref().map(|saved| saved.load(&media, demuxer.info().index));
        let index_data = match saved.transpose()?.flatten() {
            Some(index_data) => index_data,
            None => index::build(&media, &mut demuxer, threads).map_err(failed)?,
        };
        VideoDecoder::new(media, demuxer, index_data, self).map_err(failed)
    }
}

impl SavedIndex {
    fn load(&self, media: &Media, stream: usize) -> Result<Option<IndexData>> {
        let identity = saved::Identity::of(media, stream).map_err(|fault| fault.in_video(media))?;
        let index_data = match self {
            Self::Bytes(bytes) => saved::decode(bytes, &identity),
            Self::File(path) => {
                let failed = |cause| Error::Io { name: path.display().to_string(), cause };
                saved::decode(&fs::read(path).map_err(failed)?, &identity)
            }
        };
        index_data.map_err(|reason| Error::StaleIndex { name: media.to_string(), reason })
    }
}

impl fmt::Debug for SavedIndex {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(formatter, "{} bytes", bytes.len()),
            Self::File(path) => path.fmt(formatter),
        }
    }
}
