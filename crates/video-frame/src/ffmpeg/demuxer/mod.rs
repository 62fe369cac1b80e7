//! Reading one video stream's packets from a container.

mod audit;
mod keys;

use std::ffi::c_int;
use std::ops::Range;
use std::{ptr, slice};

use ffmpeg_next::codec::Parameters;
use ffmpeg_next::packet::{Mut, Ref, side_data};
use ffmpeg_next::{Packet, Rational, Stream, ffi, media};
use media_picture::internal::Orientation;

use super::{CodecId, Container, OUT_OF_MEMORY, check, with_data};
use crate::bitstream::Syntax;
use crate::error::Fault;
use crate::index::PacketEntry;
use crate::limits::check_picture;
use crate::source::Media;

/// The codecs for which MP4 and Matroska store exactly one picture per packet, with its own
/// timestamp.
const WELL_FRAMED_CODECS: [CodecId; 4] = [CodecId::H264, CodecId::HEVC, CodecId::VP9, CodecId::AV1];
/// Codecs in which every packet is one independent picture. FFmpeg's own list of intra-only codecs
/// includes some that skip pictures or carry state.
const INTRA_CODECS: [CodecId; 11] = [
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
const BARE_FORMATS: [&str; 7] = ["h264", "hevc", "mpegvideo", "h261", "h263", "dirac", "dnxhd"];

/// The properties of a video stream, from the container's header.
#[derive(Clone, Debug)]
pub(crate) struct StreamInfo {
    pub(crate) index: usize,
    /// The container's own ID for the stream, such as a track number or a PID.
    pub(crate) id: i32,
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
    pub(crate) is_bare: bool,
    /// Whether this is a broadcast format, such as an MPEG transport or program stream. Its clock
    /// may jump, and a parser splits its data into packets.
    pub(crate) is_broadcast: bool,
}

impl StreamInfo {
    /// Whether the decoder outputs the pictures before the first key frame, predicting them from
    /// grey. The H.264 decoder outputs only those that an intra refresh has completed.
    pub(crate) fn makes_up_references(&self) -> bool {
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

/// The target of a seek: a timestamp or a byte offset.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Landmark {
    Timestamp(i64),
    Byte(i64),
}

pub(crate) struct Demuxer {
    container: Container,
    info: StreamInfo,
    /// The current codec configuration, if it has changed within the stream. The container signals
    /// only the changes, and a decoder that starts after a seek may have missed the last one.
    changed_configuration: Option<Vec<u8>>,
}

impl Demuxer {
    /// Opens the video stream with this index, or the best video stream for `None`.
    pub(crate) fn open(media: &Media, stream: Option<usize>) -> Result<Self, Fault> {
        let mut container = Container::open(media)?;
        let format = container.format();
        let codec = container.stream(media::Type::Video, stream).map(|s| s.parameters().id()).ok();
        let is_usual = codec.is_some_and(|codec| WELL_FRAMED_CODECS.contains(&codec));
        let has_sample_table = format.starts_with("mov,")
            && (is_usual || codec.is_some_and(|codec| INTRA_CODECS.contains(&codec)));
        if has_sample_table || is_usual && format.starts_with("matroska,") {
            // Probing would decode pictures, and parsing would look at every packet.
            let flags = ffi::AVFMT_FLAG_NOPARSE | ffi::AVFMT_FLAG_NOFILLIN;
            // SAFETY: the context is open and ours.
            unsafe { (*container.input.as_mut_ptr()).flags |= flags };
        } else {
            // Probing decodes pictures, so the size limit is checked first.
            if let Ok(stream) = container.stream(media::Type::Video, stream) {
                check_picture(declared_size(&stream))?;
            }
            container.probe_streams()?;
        }
        let stream = container.stream(media::Type::Video, stream)?;
        let info = describe(&container, &stream, has_sample_table);
        check_picture(info.size)?;
        container.read_only(Some(info.index));
        Ok(Self { container, info, changed_configuration: None })
    }

    pub(crate) fn info(&self) -> &StreamInfo {
        &self.info
    }

    pub(super) fn stream(&self) -> Stream<'_> {
        self.container.input.stream(self.info.index).expect("streams are never removed")
    }

    pub(super) fn parameters(&self) -> Parameters {
        self.stream().parameters()
    }

    /// The codec's current configuration record (FFmpeg's extradata). It is empty if the container
    /// has none.
    pub(crate) fn configuration(&self) -> &[u8] {
        // SAFETY: the parameters live as long as the container, and their extradata is null or has
        // this size. Only reading a packet can change it, which takes a mutable borrow.
        let original = unsafe {
            let raw = (*self.stream().as_ptr()).codecpar;
            let (extradata, extradata_size) = ((*raw).extradata, (*raw).extradata_size);
            (!extradata.is_null())
                .then(|| slice::from_raw_parts(extradata, extradata_size as usize))
        };
        self.changed_configuration.as_deref().or(original).unwrap_or_default()
    }

    /// The bitstream syntax of the packets; `None` for a codec whose packets are not parsed here.
    pub(crate) fn syntax(&self) -> Option<Syntax> {
        let record = self.configuration();
        match self.info.codec {
            CodecId::H264 => Some(Syntax::h264(record)),
            CodecId::HEVC => Some(Syntax::hevc(record)),
            CodecId::MPEG1VIDEO | CodecId::MPEG2VIDEO => Some(Syntax::MPEG2),
            CodecId::MPEG4 => Some(Syntax::MPEG4),
            _ => None,
        }
    }

    /// The next packet, or `None` at the end.
    pub(crate) fn read(&mut self) -> Result<Option<Packet>, Fault> {
        while let Some(packet) = self.container.read()? {
            if self.accept(&packet) {
                return Ok(Some(packet));
            }
        }
        Ok(None)
    }

    /// Whether `packet` belongs to our stream. If it does, any new configuration in it is recorded.
    fn accept(&mut self, packet: &Packet) -> bool {
        let is_ours = packet.stream() == self.info.index;
        if is_ours && let Some(record) = packet.side_data().find(is_configuration) {
            self.changed_configuration = Some(record.data().to_vec());
        }
        is_ours
    }

    /// Returns `packet` with `units` inserted before its data.
    pub(crate) fn prepend(units: &[u8], packet: Packet) -> Result<Packet, Fault> {
        if units.is_empty() {
            return Ok(packet);
        }
        with_data(&packet, &[units, packet.data().unwrap_or_default()].concat())
    }

    /// Attaches the current configuration to `packet`, the one read last, so that a decoder can
    /// start at it.
    pub(crate) fn restate_configuration(&self, packet: &mut Packet) -> Result<(), Fault> {
        let Some(record) = &self.changed_configuration else { return Ok(()) };
        let kind = ffi::AVPacketSideDataType::AV_PKT_DATA_NEW_EXTRADATA;
        // SAFETY: the packet is ours, and the new side data has the record's size.
        unsafe {
            let copy = ffi::av_packet_new_side_data(packet.as_mut_ptr(), kind, record.len() as _);
            if copy.is_null() {
                return Err(OUT_OF_MEMORY.into());
            }
            ptr::copy_nonoverlapping(record.as_ptr(), copy, record.len());
        }
        Ok(())
    }

    /// The index entry of packet `number` of a sample table. That packet must be the next to be
    /// read.
    ///
    /// The table lacks only the presentation timestamps, which FFmpeg computes while reading, with
    /// edit lists applied. So FFmpeg is made to read the packet, but our reader does not fetch the
    /// sample's bytes.
    pub(crate) fn list_packet(&mut self, number: usize) -> Result<Option<PacketEntry>, Fault> {
        let sample = self.sample_bytes(number);
        // SAFETY: only the packet's entry leaves this function, and FFmpeg does not parse it.
        let packet = unsafe {
            self.container.io.skip(sample.unwrap_or_default());
            let packet = self.read();
            self.container.io.skip(0..0);
            packet
        };
        Ok(packet?.as_ref().map(entry_of))
    }

    fn sample_bytes(&self, number: usize) -> Option<Range<u64>> {
        let number = number.try_into().ok()?;
        // SAFETY: the stream is alive, and the entry is read before any other call.
        let entry = unsafe {
            ffi::avformat_index_get_entry(self.stream().as_ptr().cast_mut(), number).as_ref()?
        };
        let start = u64::try_from(entry.pos).ok()?;
        Some(start..start + u64::try_from(entry.size()).ok()?)
    }

    /// Seeks to a packet at or before `landmark`. The caller must check where the demuxer really
    /// lands.
    pub(crate) fn seek(&mut self, landmark: Landmark) -> Result<(), Fault> {
        let (target, flags) = match landmark {
            Landmark::Timestamp(ticks) => (ticks, ffi::AVSEEK_FLAG_BACKWARD),
            Landmark::Byte(position) => (position, ffi::AVSEEK_FLAG_BYTE),
        };
        let (input, stream) = (&mut self.container.input, self.info.index as c_int);
        // SAFETY: the context is open, and has this stream.
        let status = unsafe { ffi::av_seek_frame(input.as_mut_ptr(), stream, target, flags) };
        self.container.outcome(check(status))
    }
}

/// The index entry of a packet, with its timestamp as the display order.
pub(crate) fn entry_of(packet: &Packet) -> PacketEntry {
    // SAFETY: the packet is alive. `Packet::flags` leaves this one out.
    let is_hidden = unsafe { (*packet.as_ptr()).flags } & ffi::AV_PKT_FLAG_DISCARD != 0;
    PacketEntry {
        position: packet.position() as i64,
        timestamp: packet.pts(),
        decode_timestamp: packet.dts(),
        duration: packet.duration().try_into().unwrap_or(0),
        size: packet.size() as u32,
        order: packet.pts(),
        is_key: packet.is_key(),
        is_hidden,
        changes_configuration: packet.side_data().any(|data| is_configuration(&data)),
        ..PacketEntry::default()
    }
}

fn is_configuration(data: &side_data::SideData<'_>) -> bool {
    data.kind() == side_data::Type::NewExtraData
}

pub(super) fn positive(ratio: Rational) -> Option<f64> {
    (ratio.numerator() > 0 && ratio.denominator() > 0).then(|| ratio.into())
}

fn declared_size(stream: &Stream<'_>) -> [usize; 2] {
    let parameters = stream.parameters();
    // SAFETY: the parameters are alive. Only these fields are read, because other fields are C
    // enums, which can hold values that are invalid for the Rust enums.
    let (width, height) = unsafe { ((*parameters.as_ptr()).width, (*parameters.as_ptr()).height) };
    [width, height].map(|size| size.max(0) as usize)
}

/// The rotation and mirroring that the container specifies for the stream's pictures.
pub(super) fn orientation(stream: &Stream<'_>) -> Option<Orientation> {
    let matrix = stream.side_data().find(|data| data.kind() == side_data::Type::DisplayMatrix);
    Orientation::from_matrix(matrix?.data())
}

fn describe(container: &Container, stream: &Stream<'_>, has_sample_table: bool) -> StreamInfo {
    let parameters = stream.parameters();
    let is_bare = container.has_format_flag(ffi::AVFMT_NOTIMESTAMPS)
        || BARE_FORMATS.contains(&container.format().as_str());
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
    StreamInfo {
        index: stream.index(),
        id: stream.id(),
        listed: (stream.frames().try_into().unwrap_or(0), stream.duration().max(0)),
        format: container.format(),
        codec: parameters.id(),
        size: declared_size(stream),
        orientation: orientation(stream),
        time_base: time_base.map_or([1, 1], |tick| [tick.numerator(), tick.denominator()]),
        frame_rate: if is_bare { guessed.or(mean) } else { mean.or(guessed).map(unrounded) },
        file_size: container.size,
        is_intra_only: INTRA_CODECS.contains(&parameters.id()),
        has_sample_table,
        is_bare,
        is_broadcast: container.has_format_flag(ffi::AVFMT_TS_DISCONT)
            && container.format() != "ogg",
    }
}
