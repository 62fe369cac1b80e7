//! What is known of a file, of its streams, and of their pictures.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::ffmpeg::Container;
use crate::source::Media;
use crate::{Hdr, Source};

/// Describes the video stream that a [`VideoDecoder`](crate::VideoDecoder) reads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VideoMetadata {
    /// How many frames a player shows, whatever the header claims. There is at least one.
    pub num_frames: usize,
    /// The width in pixels, after the container's crop and rotation.
    pub width: usize,
    /// The height in pixels, after the container's crop and rotation.
    pub height: usize,
    /// The mean number of frames in a second; 25 if the file tells nothing.
    pub frame_rate: f64,
    /// From the start of the first frame to the end of the last.
    pub duration_seconds: f64,
    /// The file's own time of the first frame. All other times count from there.
    pub start_seconds: f64,
    /// The degrees by which stored pictures are turned clockwise: 0, 90, 180 or 270.
    pub rotation: u32,
    /// Whether they are then mirrored left to right.
    pub is_mirrored: bool,
    /// FFmpeg's name for the codec, such as `h264`.
    pub codec: String,
    /// The stream's number among all of the file's streams.
    pub stream_index: usize,
    /// Whether the file was cut short. The other fields then describe the part that is there.
    pub is_truncated: bool,
}

/// What only a decoded picture tells. Names are FFmpeg's, and `None` means untagged.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PictureMetadata {
    /// Such as `yuv420p`.
    pub pixel_format: String,
    /// The bits of a sample.
    pub bit_depth: u32,
    /// The colour matrix, such as `bt709`; or its number in ITU-T H.273, if we do not know it.
    pub matrix: Option<String>,
    /// The primaries, such as `bt2020`.
    pub primaries: Option<String>,
    /// The transfer function, such as `smpte2084`.
    pub transfer: Option<String>,
    /// Whether samples span all their bits, and not the studio range.
    pub is_full_range: bool,
    /// The transfer function, if it is one of high dynamic range.
    pub hdr: Option<Hdr>,
    /// Whether a frame is two fields, which are left woven together.
    pub is_interlaced: bool,
    /// A pixel's width over its height, before rotation: the container's, or else the stream's.
    /// The sizes that keep proportions take it into account.
    pub pixel_aspect_ratio: Option<f64>,
    /// The same ratio in whole numbers, from which sizes are computed exactly.
    pub(crate) pixel_aspect: Option<[u32; 2]>,
}

impl PictureMetadata {
    /// What an image is once it is decoded.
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

/// What a file says of itself. Nothing here is checked against its packets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ContainerMetadata {
    /// FFmpeg's name for the format, such as `matroska,webm`.
    pub format: String,
    /// The length of the whole file.
    pub duration_seconds: Option<f64>,
    /// In bits for each second, over all streams.
    pub bit_rate: Option<u64>,
    /// The title, the date and the like.
    pub tags: BTreeMap<String, String>,
    /// Every stream, by its number.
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
    /// One picture that stands for the file.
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

/// What a file says of one stream. `None` is what it leaves out, or what does not apply.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StreamMetadata {
    /// Its number among all of the file's streams.
    pub index: usize,
    /// What it holds.
    pub kind: StreamKind,
    /// FFmpeg's name for the codec.
    pub codec: String,
    /// The file's own time of its start.
    pub start_seconds: Option<f64>,
    /// Its length.
    pub duration_seconds: Option<f64>,
    /// In bits for each second.
    pub bit_rate: Option<u64>,
    /// In stored pixels, before rotation.
    pub width: Option<usize>,
    /// In stored pixels, before rotation.
    pub height: Option<usize>,
    /// The mean number of frames in a second.
    pub frame_rate: Option<f64>,
    /// The samples of each channel in a second.
    pub sample_rate: Option<u32>,
    /// The channels of sound.
    pub channels: Option<usize>,
    /// The seconds in one unit of its timestamps, as a numerator and a denominator.
    pub time_base: Option<[u32; 2]>,
    /// How many frames the header lists. An edit list may hide some of them.
    pub num_frames: Option<usize>,
    /// The degrees by which stored pictures are turned clockwise: 0, 90, 180 or 270.
    pub rotation: Option<u32>,
    /// A pixel's width and height, before rotation.
    pub pixel_aspect: Option<[u32; 2]>,
    /// FFmpeg's name for the pixel format, such as `yuv420p`.
    pub pixel_format: Option<String>,
    /// FFmpeg's name for the colour matrix, such as `bt709`.
    pub matrix: Option<String>,
    /// FFmpeg's name for the primaries, such as `bt2020`.
    pub primaries: Option<String>,
    /// FFmpeg's name for the transfer function, such as `smpte2084`.
    pub transfer: Option<String>,
    /// FFmpeg's name for the format in which sound is decoded, such as `fltp`.
    pub sample_format: Option<String>,
    /// The language and the like.
    pub tags: BTreeMap<String, String>,
}

impl StreamMetadata {
    /// With the fields that a picture tells better than the container.
    pub(crate) fn with_picture(self, picture: PictureMetadata) -> Self {
        let PictureMetadata { pixel_format, matrix, primaries, transfer, pixel_aspect, .. } =
            picture;
        Self { pixel_format: Some(pixel_format), matrix, primaries, transfer, pixel_aspect, ..self }
    }
}
