//! An open video: its metadata, its frame index and the times of its frames.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use core_types::Device;
use core_types::internal::write_atomically;
use media_picture::internal::Orientation;

use crate::bitstream::references::Picture;
use crate::decode::{self, NvdecPolicy, Pool, Request, Sink};
use crate::error::{Error, Fault, Result, unless_damaged};
use crate::ffmpeg::Demuxer;
use crate::images::Sequence;
use crate::index::{FirstPicture, FrameIndex, IndexData, Timeline, saved};
use crate::limits::{check_frames, check_picture};
use crate::presentation::Presentation;
use crate::source::Media;
use crate::{PictureMetadata, Selection, Source, StreamMetadata, VideoMetadata, VideoOptions};

/// An open video, from which frames can be read in any order.
///
/// Frame `i` is the `i`th picture that a player shows, with edit lists and rotation applied. A
/// decoder can be shared among threads, and used again after `fork`. Clones share all state.
#[derive(Clone)]
pub struct VideoDecoder(Arc<Video>);

struct Video {
    metadata: VideoMetadata,
    index: FrameIndex,
    timeline: Timeline,
    pictures: Pictures,
    picture: OnceLock<PictureMetadata>,
    allows_truncated: bool,
}

#[expect(clippy::large_enum_variant, reason = "there is one for a whole video")]
pub(crate) enum Pictures {
    Coded(CodedStream),
    Images(Sequence),
}

pub(crate) struct CodedStream {
    header: StreamMetadata,
    first: FirstPicture,
    orientation: Orientation,
    pub(crate) presentation: Presentation,
    pool: Pool,
    nvdec: NvdecPolicy,
}

/// The threads that a request may use, and hints about the requests that will follow it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestHints<'a> {
    pub(crate) threads: usize,
    /// The frames that will be asked for next, if they are known.
    pub(crate) later_frames: &'a [usize],
    /// How many similar requests are waiting for a thread, as in a batch.
    pub(crate) later_requests: usize,
}

impl Default for RequestHints<'_> {
    fn default() -> Self {
        Self { threads: core_types::num_threads(), later_frames: &[], later_requests: 0 }
    }
}

impl VideoDecoder {
    /// Opens the best video stream of a file, and indexes its frames. Use [`VideoOptions`] for more
    /// control.
    ///
    /// # Errors
    /// If the file cannot be read, or holds no video that FFmpeg decodes.
    pub fn open(source: impl Into<Source>) -> Result<Self> {
        VideoOptions::new().open(source)
    }

    pub(crate) fn new(
        media: Media,
        demuxer: Demuxer,
        IndexData { packets, first, is_truncated, parameters }: IndexData,
        options: &VideoOptions,
    ) -> Result<Self, Fault> {
        let (info, index) = (demuxer.info(), FrameIndex::new(packets, parameters));
        if index.frames().is_empty() {
            return Err(Fault::content("its video stream has no frames"));
        }
        check_frames(index.frames().len(), "video")?;
        check_picture(first.size)?;
        let timeline = Timeline::new(&index, info);
        let orientation = info.orientation.or(first.orientation).unwrap_or_default();
        let presentation = demuxer.presentation(first.size);
        let [width, height] = orientation.displayed_size(presentation.visible_size(first.size)?);
        let (rotation, is_mirrored) = orientation.turn_and_mirror();
        let metadata = VideoMetadata {
            num_frames: index.frames().len(),
            width,
            height,
            frame_rate: timeline.mean_rate(),
            duration_seconds: timeline.duration(),
            start_seconds: timeline.start,
            rotation,
            is_mirrored,
            codec: info.codec.name().into(),
            stream_index: info.index,
            is_truncated,
        };
        let nvdec = NvdecPolicy::new(options.nvdec, info.codec, &index);
        let (header, pool) = (demuxer.stream_metadata(), Pool::new(media, demuxer));
        let pictures =
            Pictures::Coded(CodedStream { header, first, orientation, presentation, pool, nvdec });
        let (picture, allows_truncated) = (OnceLock::new(), options.allows_truncated);
        Ok(Self(Arc::new(Video { metadata, index, timeline, pictures, picture, allows_truncated })))
    }

    pub(crate) fn of_images(images: Sequence, rate: Option<f64>) -> Result<Self, Fault> {
        let (num_frames, [width, height]) = (images.images.len(), images.size);
        check_frames(num_frames, "video")?;
        let (index, timeline) = (FrameIndex::of_keys(num_frames), Timeline::even(num_frames, rate));
        let metadata = VideoMetadata {
            num_frames,
            width,
            height,
            frame_rate: timeline.mean_rate(),
            duration_seconds: timeline.duration(),
            start_seconds: 0.0,
            rotation: 0,
            is_mirrored: false,
            codec: "images".into(),
            stream_index: 0,
            is_truncated: false,
        };
        let picture = PictureMetadata::of_image(images.bit_depth).into();
        let pictures = Pictures::Images(images);
        Ok(Self(Arc::new(Video {
            metadata,
            index,
            timeline,
            pictures,
            picture,
            allows_truncated: false,
        })))
    }

    /// The source that the video was opened from.
    pub fn source(&self) -> &Source {
        match &self.0.pictures {
            Pictures::Coded(stream) => stream.pool.media(),
            Pictures::Images(images) => &images.source,
        }
    }

    /// The number of frames, their size, and more.
    pub fn metadata(&self) -> &VideoMetadata {
        &self.0.metadata
    }

    /// The metadata in the headers of the stream and of its first key frame. Nothing is decoded, so
    /// this is far cheaper than [`ContainerMetadata::read`](crate::ContainerMetadata::read).
    ///
    /// # Errors
    /// If the file can no longer be read, or the frames are images.
    pub fn stream_metadata(&self) -> Result<StreamMetadata> {
        let (CodedStream { header, pool, presentation, .. }, index) = (self.coded()?, self.index());
        let key = index.packets().iter().position(|packet| packet.is_key);
        // If FFmpeg probed the streams when it opened the file, the header already has these
        // fields.
        let Some(key) = key.filter(|_| header.pixel_format.is_none()) else {
            return Ok(header.clone());
        };
        let picture = decode::description(pool, index, key).and_then(|description| {
            description.map(|of| presentation.metadata(&of.into_frame())).transpose()
        });
        let picture = unless_damaged(picture).map_err(|fault| fault.in_video(self.source()))?;
        Ok(picture.flatten().into_iter().fold(header.clone(), StreamMetadata::with_picture))
    }

    /// The pixel format, the colour tags and the dynamic range of the first undamaged picture. The
    /// first call decodes that picture.
    ///
    /// # Errors
    /// If neither the first frame nor any of the first key frames decodes.
    pub fn picture_metadata(&self) -> Result<&PictureMetadata> {
        const MAX_KEYS: usize = 8;
        let mut outcome = Ok(());
        for frame in [0].into_iter().chain(self.0.index.key_frames().take(MAX_KEYS)) {
            if self.0.picture.get().is_some() {
                break;
            }
            let presentation = &self.coded()?.presentation;
            outcome = self.decode(&[frame], None, RequestHints::default(), &|picture, _| {
                let metadata = presentation.metadata(picture);
                metadata.map(|metadata| _ = self.0.picture.set(metadata))
            });
            if !matches!(outcome, Err(Error::Frame { .. })) {
                break;
            }
        }
        outcome.map(|()| self.0.picture.get().expect("a request that succeeds gives its picture"))
    }

    /// The index of the frame that is displayed at `seconds` after the start of the first frame.
    ///
    /// # Errors
    /// If the time is negative, or at or beyond the end of the video.
    pub fn index_at(&self, seconds: f64) -> Result<usize> {
        let frame = self.0.timeline.frame_at(seconds);
        if frame.is_none() && seconds > 0.0 {
            self.check_end()?;
        }
        frame.ok_or_else(|| Error::TimeOutOfRange {
            name: self.source().to_string(),
            seconds,
            duration: self.0.timeline.duration(),
        })
    }

    /// The range of time, in seconds, during which a frame is displayed.
    ///
    /// # Errors
    /// If the index is out of range.
    pub fn time_of(&self, index: usize) -> Result<Range<f64>> {
        self.check_index(index)?;
        Ok(self.0.timeline.start_time(index)..self.0.timeline.start_time(index + 1))
    }

    /// The indices of the frames that `selection` chooses, clip after clip. Nothing is decoded.
    ///
    /// # Errors
    /// If the selection is invalid or out of range.
    pub fn indices(&self, selection: impl Into<Selection>) -> Result<Vec<usize>> {
        Ok(selection.into().resolve(self)?.indices)
    }

    /// Why frames for a CUDA device were decoded on the CPU and uploaded. It is `None` until that
    /// has happened.
    pub fn cpu_fallback(&self) -> Option<&str> {
        self.coded().ok()?.nvdec.cpu_fallback()
    }

    /// The serialised frame index, for [`VideoOptions::index_bytes`]. It is empty for a sequence of
    /// images, which needs no index.
    ///
    /// # Errors
    /// If the parts of the file that the index uses as a fingerprint cannot be read.
    pub fn index_bytes(&self) -> Result<Vec<u8>> {
        let Pictures::Coded(CodedStream { pool, first, .. }) = &self.0.pictures else {
            return Ok(Vec::new());
        };
        let identity = saved::Identity::of(pool.media(), self.0.metadata.stream_index)
            .map_err(|fault| fault.in_video(self.source()))?;
        let Video { index, metadata, .. } = &*self.0;
        let (is_truncated, parameters) = (metadata.is_truncated, index.parameters().scanned());
        let index_data =
            IndexData { packets: index.packets(), first: *first, is_truncated, parameters };
        Ok(saved::encode(&identity, &index_data))
    }

    /// Writes the frame index, for [`VideoOptions::index_file`].
    ///
    /// # Errors
    /// If the file cannot be written, or if it already exists and is not an index.
    pub fn save_index(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.index_bytes()?);
        let written = match saved::may_replace(path) {
            true => write_atomically(path, |file| file.write_all(&bytes)),
            false => {
                Err(io::Error::new(io::ErrorKind::AlreadyExists, "it exists, and is no index"))
            }
        };
        written.map_err(|cause| Error::Io { name: path.display().to_string(), cause })
    }

    /// Checks that the end of the video is known. Call this before counting from the last frame.
    ///
    /// # Errors
    /// If the file is truncated, unless that is [allowed](VideoOptions::allow_truncated).
    pub fn check_end(&self) -> Result<()> {
        if !self.0.metadata.is_truncated || self.0.allows_truncated {
            return Ok(());
        }
        let seconds = self.0.timeline.duration();
        Err(Error::Truncated { name: self.source().to_string(), seconds })
    }

    pub(crate) fn index(&self) -> &FrameIndex {
        &self.0.index
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.0.timeline
    }

    /// The rotation and mirroring of the stored pictures. In a sequence of images each image has
    /// its own orientation, so this is the identity.
    pub(crate) fn orientation(&self) -> Orientation {
        self.coded().map_or(Orientation::default(), |stream| stream.orientation)
    }

    pub(crate) fn pictures(&self) -> &Pictures {
        &self.0.pictures
    }

    pub(crate) fn is_of_images(&self) -> bool {
        matches!(self.0.pictures, Pictures::Images(_))
    }

    fn coded(&self) -> Result<&CodedStream> {
        match &self.0.pictures {
            Pictures::Coded(stream) => Ok(stream),
            Pictures::Images(images) => {
                Err(Error::request(&images.source, "images have no planes of a video decoder"))
            }
        }
    }

    pub(crate) fn check_index(&self, index: usize) -> Result<()> {
        let num_frames = self.0.metadata.num_frames;
        if index < num_frames {
            return Ok(());
        }
        self.check_end()?;
        Err(Error::FrameOutOfRange { name: self.source().to_string(), index, num_frames })
    }

    /// The reference structure of `packets`, which start at a key frame. `None` if their headers do
    /// not determine it.
    pub(crate) fn references(&self, packets: Range<usize>) -> Result<Option<Vec<Picture>>> {
        decode::references(&self.coded()?.pool, &self.0.index, packets)
            .map_err(|fault| fault.in_video(self.source()))
    }

    /// Decodes `frames`, which must be in range, and passes each picture to `sink`. If `device` is
    /// given, the pictures may be in its memory.
    pub(crate) fn decode(
        &self,
        frames: &[usize],
        device: Option<&Device>,
        RequestHints { threads, later_frames, later_requests }: RequestHints<'_>,
        sink: &Sink<'_>,
    ) -> Result<()> {
        let _span = tracing::debug_span!("frames", source = %self.source()).entered();
        let (Video { metadata, index, .. }, CodedStream { pool, nvdec, .. }) =
            (&*self.0, self.coded()?);
        // A forked child must not call its parent's driver. It decodes on the CPU, and the
        // conversion then reports the error.
        let cuda = device.filter(|device| {
            device.info().backend() == "cuda" && device.is_usable_in_this_process()
        });
        let pixels = metadata.width * metadata.height;
        Request { index, pool, pixels, threads, cuda, nvdec, later_frames, later_requests, sink }
            .decode(frames)
    }
}

impl fmt::Debug for VideoDecoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("VideoDecoder");
        fields.field("source", self.source()).field("metadata", self.metadata());
        fields.finish_non_exhaustive()
    }
}
