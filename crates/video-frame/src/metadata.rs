//! The metadata of a file, of its streams, and of their pictures.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::ffmpeg::Container;
use crate::source::Media;
use crate::{Hdr, Source};

/// Describes the video stream that a [`VideoDecoder`](crate::VideoDecoder) reads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VideoMetadata {
    /// The number of frames that a player shows, which may differ from the header's count. It is at
    /// least one.
    pub num_frames: usize,
    /// The width in pixels, after the container's crop and rotation.
    pub width: usize,
    /// The height in pixels, after the container's crop and rotation.
    pub height: usize,
    /// The mean number of frames per second; 25 if the file has no timing information.
    pub frame_rate: f64,
    /// The time from the start of the first frame to the end of the last.
    pub duration_seconds: f64,
    /// The timestamp of the first frame in the file, in seconds. All other times are relative to
    /// it.
    pub start_seconds: f64,
    /// The clockwise rotation that is applied to the stored pictures, in degrees: 0, 90, 180 or
    /// 270.
    pub rotation: u32,
    /// Whether the pictures are mirrored left to right after the rotation.
    pub is_mirrored: bool,
    /// FFmpeg's name for the codec, such as `h264`.
    pub codec: String,
    /// The stream's index among all of the file's streams.
    pub stream_index: usize,
    /// Whether the file is truncated. The other fields then describe the part that is present.
    pub is_truncated: bool,
}

/// Metadata that is known only after a picture is decoded. Names are FFmpeg's, and `None` means
/// that the picture has no such tag.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PictureMetadata {
    /// The pixel format, such as `yuv420p`.
    pub pixel_format: String,
    /// The number of bits per sample.
    pub bit_depth: u32,
    /// The colour matrix, such as `bt709`. A matrix that framestride does not know is given as its
    /// number in ITU-T H.273.
    pub matrix: Option<String>,
    /// The primaries, such as `bt2020`.
    pub primaries: Option<String>,
    /// The transfer function, such as `smpte2084`.
    pub transfer: Option<String>,
    /// Whether the samples use the full range of values, rather than the limited (studio) range.
    pub is_full_range: bool,
    /// The HDR transfer function, if the picture has one.
    pub hdr: Option<Hdr>,
    /// Whether a frame consists of two interleaved fields. They are not deinterlaced.
    pub is_interlaced: bool,
    /// A pixel's width divided by its height, before rotation. The container's value overrides the
    /// stream's. Output sizes that preserve the aspect ratio take it into account.
    pub pixel_aspect_ratio: Option<f64>,
    /// The same ratio as two integers, from which sizes are computed exactly.
    pub(crate) pixel_aspect: Option<[u32; 2]>,
}

impl PictureMetadata {
    /// The metadata of a decoded image, which is always full-range RGB.
    pub(crate) fn of_image(bit_depth: u32) -> Self {
        Self {
            pixel_format: format!("rgb{}", 3 * bit_depth),
            bit_depth,
            matrix: None,
            primaries: None,
            transfer: None,
            is_full_range: true,
            hdr: None,
            is_interlaced: false,
            pixel_aspect_ratio: None,
            pixel_aspect: None,
        }
    }
}

/// The metadata in a file's headers. Nothing here is checked against the packets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ContainerMetadata {
    /// FFmpeg's name for the format, such as `matroska,webm`.
    pub format: String,
    /// The duration of the whole file.
    pub duration_seconds: Option<f64>,
    /// The bit rate of all streams together, in bits per second.
    pub bit_rate: Option<u64>,
    /// Tags such as the title and the date.
    pub tags: BTreeMap<String, String>,
    /// All streams, in the order of their indices.
    pub streams: Vec<StreamMetadata>,
    /// FFmpeg's choice among the video streams; never cover art.
    pub best_video_stream: Option<usize>,
    /// FFmpeg's choice among the audio streams.
    pub best_audio_stream: Option<usize>,
}

impl ContainerMetadata {
    /// Reads the header, and the start of each stream. It builds no index.
    ///
    /// # Errors
    /// If the file cannot be read, or FFmpeg does not know its format.
    pub fn read(source: impl Into<Source>) -> Result<Self> {
        let source = source.into();
        let read = || {
            let mut container = Container::open(&Media::open(&source)?)?;
            container.probe_streams().map(|()| container.metadata())
        };
        read().map_err(|fault| fault.in_file(&source, "media file"))
    }
}

/// What a stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StreamKind {
    /// Moving pictures.
    Video,
    /// A still picture that is attached to the file, such as an album cover.
    CoverArt,
    /// Sound.
    Audio,
    /// Subtitles.
    Subtitle,
    /// Timecodes, fonts, and anything else.
    Other,
}

impl StreamKind {
    /// Its name in lower case, such as `cover_art`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Video => "video",
            Self::CoverArt => "cover_art",
            Self::Audio => "audio",
            Self::Subtitle => "subtitle",
            Self::Other => "other",
        }
    }
}

/// The metadata of one stream, from the file's headers. A field is `None` if the file omits it or
/// if it does not apply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StreamMetadata {
    /// The stream's index among all of the file's streams.
    pub index: usize,
    /// The kind of stream.
    pub kind: StreamKind,
    /// FFmpeg's name for the codec.
    pub codec: String,
    /// The timestamp at which the stream starts, in seconds.
    pub start_seconds: Option<f64>,
    /// The stream's duration.
    pub duration_seconds: Option<f64>,
    /// The bit rate, in bits per second.
    pub bit_rate: Option<u64>,
    /// The width in stored pixels, before rotation.
    pub width: Option<usize>,
    /// The height in stored pixels, before rotation.
    pub height: Option<usize>,
    /// The mean number of frames per second.
    pub frame_rate: Option<f64>,
    /// The number of samples per second in each channel.
    pub sample_rate: Option<u32>,
    /// The number of audio channels.
    pub channels: Option<usize>,
    /// The unit of the stream's timestamps in seconds, as a numerator and a denominator.
    pub time_base: Option<[u32; 2]>,
    /// How many frames the header lists. An edit list may hide some of them.
    pub num_frames: Option<usize>,
    /// The clockwise rotation that is applied to the stored pictures, in degrees: 0, 90, 180 or
    /// 270.
    pub rotation: Option<u32>,
    /// The pixel aspect ratio as width and height, before rotation.
    pub pixel_aspect: Option<[u32; 2]>,
    /// FFmpeg's name for the pixel format, such as `yuv420p`.
    pub pixel_format: Option<String>,
    /// FFmpeg's name for the colour matrix, such as `bt709`.
    pub matrix: Option<String>,
    /// FFmpeg's name for the primaries, such as `bt2020`.
    pub primaries: Option<String>,
    /// FFmpeg's name for the transfer function, such as `smpte2084`.
    pub transfer: Option<String>,
    /// FFmpeg's name for the format of the decoded samples, such as `fltp`.
    pub sample_format: Option<String>,
    /// Tags such as the language.
    pub tags: BTreeMap<String, String>,
}

impl StreamMetadata {
    /// Replaces the fields for which a picture is more reliable than the container.
    pub(crate) fn with_picture(self, picture: PictureMetadata) -> Self {
        let PictureMetadata { pixel_format, matrix, primaries, transfer, pixel_aspect, .. } =
            picture;
        Self { pixel_format: Some(pixel_format), matrix, primaries, transfer, pixel_aspect, ..self }
    }
}
