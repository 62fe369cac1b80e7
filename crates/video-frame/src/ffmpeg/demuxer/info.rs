//! The properties of a video stream that decide how it is indexed and decoded.

use std::ptr;

use ffmpeg_next::{Stream, ffi};
use media_picture::internal::Orientation;

use crate::ffmpeg::stream::{declared_size, orientation, positive};
use crate::ffmpeg::{CodecId, Container};

/// Codecs in which every packet is one independent picture. FFmpeg's own list of intra-only codecs
/// includes some that skip pictures or carry state.
pub(super) const INTRA_CODECS: [CodecId; 11] = [
    CodecId::MJPEG,
    CodecId::PRORES,
    CodecId::DNXHD,
    CodecId::DVVIDEO,
    CodecId::RAWVIDEO,
    CodecId::V210,
    CodecId::HUFFYUV,
    CodecId::FFVHUFF,
    CodecId::UTVIDEO,
    CodecId::MAGICYUV,
    CodecId::JPEG2000,
];
/// Elementary stream formats that not every version of FFmpeg flags as having no timestamps.
const ELEMENTARY_FORMATS: [&str; 7] =
    ["h264", "hevc", "mpegvideo", "h261", "h263", "dirac", "dnxhd"];

/// The properties of a video stream, from the container's header.
#[derive(Clone, Debug)]
pub(crate) struct StreamInfo {
    pub(crate) index: usize,
    /// The container's own ID for the stream, such as a track number or a PID.
    pub(crate) id: i32,
    pub(crate) has_other_streams: bool,
    /// FFmpeg's name for the container's format.
    pub(crate) format: String,
    pub(crate) codec: CodecId,
    /// The stored width and height; zero if unknown.
    pub(crate) size: [usize; 2],
    pub(crate) orientation: Option<Orientation>,
    pub(crate) time_base: [i32; 2],
    pub(crate) frame_rate: Option<f64>,
    /// The number of packets that the header lists, and their total duration in ticks; zero if not
    /// stated.
    pub(crate) listed: (usize, i64),
    /// The size of the whole file in bytes.
    pub(crate) file_size: Option<u64>,
    /// Whether the codec has no prediction between pictures.
    pub(crate) is_intra_only: bool,
    /// Whether the header lists every packet, and each is one picture.
    pub(crate) has_sample_table: bool,
    /// Whether this is an elementary stream, which has no container. FFmpeg invents its timestamps.
    pub(crate) is_elementary: bool,
    /// Whether this is a broadcast format, such as an MPEG transport or program stream. Its clock
    /// may jump, and a parser splits its data into packets.
    pub(crate) is_broadcast: bool,
}

impl StreamInfo {
    pub(super) fn of(container: &Container, stream: &Stream<'_>, has_sample_table: bool) -> Self {
        let parameters = stream.parameters();
        let is_elementary = container.has_format_flag(ffi::AVFMT_NOTIMESTAMPS)
            || ELEMENTARY_FORMATS.contains(&container.format().as_str());
        // An elementary stream's mean rate is only a default, whereas this function asks the codec.
        // SAFETY: the context and its stream are alive, and are only read.
        let guessed = unsafe {
            let (input, stream) = (container.input.as_ptr().cast_mut(), stream.as_ptr().cast_mut());
            positive(ffi::av_guess_frame_rate(input, stream, ptr::null_mut()).into())
        };
        let mean = positive(stream.avg_frame_rate());
        // A container with a millisecond clock stores only an approximation of an NTSC rate, so the
        // exact rate is restored.
        let unrounded = |rate: f64| {
            let ntsc = (rate * 1.001).round() * 1000.0 / 1001.0;
            let is_coarse = f64::from(stream.time_base()) == 1e-3;
            if is_coarse && (rate / ntsc - 1.0).abs() < 1e-4 { ntsc } else { rate }
        };
        let time_base = Some(stream.time_base()).filter(|&tick| positive(tick).is_some());
        Self {
            index: stream.index(),
            id: stream.id(),
            has_other_streams: container.input.nb_streams() > 1,
            listed: (stream.frames().try_into().unwrap_or(0), stream.duration().max(0)),
            format: container.format(),
            codec: parameters.id(),
            size: declared_size(stream),
            orientation: orientation(stream),
            time_base: time_base.map_or([1, 1], |tick| [tick.numerator(), tick.denominator()]),
            frame_rate: if is_elementary {
                guessed.or(mean)
            } else {
                mean.or(guessed).map(unrounded)
            },
            file_size: container.size,
            is_intra_only: INTRA_CODECS.contains(&parameters.id()),
            has_sample_table,
            is_elementary,
            is_broadcast: container.is_broadcast(),
        }
    }

    /// Whether the decoder outputs the pictures before the first key frame, predicting them from
    /// grey. The H.264 decoder outputs only those that an intra refresh has completed.
    pub(crate) fn synthesises_references(&self) -> bool {
        self.codec != CodecId::H264
    }

    /// Whether each picture has a picture order count, which gives its position in display order.
    pub(crate) fn has_picture_counts(&self) -> bool {
        matches!(self.codec, CodecId::H264 | CodecId::HEVC)
    }

    /// Whether the codec's display order can differ from its decoding order.
    pub(crate) fn may_reorder(&self) -> bool {
        !self.is_intra_only && !matches!(self.codec, CodecId::VP8 | CodecId::VP9 | CodecId::AV1)
    }

    /// The first of FFmpeg's names for the container's format.
    pub(crate) fn format_name(&self) -> &str {
        self.format.split(',').next().unwrap_or_default()
    }

    /// Whether a scan accounts for every byte. These containers pack their packets so tightly that
    /// any skipped bytes suggest damage.
    pub(crate) fn is_audited(&self) -> bool {
        self.format.starts_with("matroska,") || self.format == "flv"
    }

    pub(crate) fn seconds(&self, ticks: f64) -> f64 {
        ticks * f64::from(self.time_base[0]) / f64::from(self.time_base[1])
    }
}
