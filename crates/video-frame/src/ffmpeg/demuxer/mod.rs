//! Reading one video stream's packets from a container.

mod audit;
mod info;
mod keys;
mod sample_table;

use std::ptr;

use ffmpeg_next::codec::Parameters;
use ffmpeg_next::packet::Mut;
use ffmpeg_next::{Packet, Stream, ffi, media};

use self::info::INTRA_CODECS;
pub(crate) use self::info::StreamInfo;
use super::stream::declared_size;
use super::{CodecId, Container, OUT_OF_MEMORY, SeekTarget, extradata, new_extradata};
use crate::bitstream::Syntax;
use crate::error::Fault;
use crate::limits::check_picture;
use crate::source::Media;

/// The codecs for which MP4 and Matroska store exactly one picture per packet, with its own
/// timestamp.
const WELL_FRAMED_CODECS: [CodecId; 4] = [CodecId::H264, CodecId::HEVC, CodecId::VP9, CodecId::AV1];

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
        let info = StreamInfo::of(&container, &stream, has_sample_table);
        check_picture(info.size)?;
        container.read_only_stream(Some(info.index));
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
        // SAFETY: the parameters live as long as the container. Only reading a packet can change
        // their extradata, which takes a mutable borrow.
        let original = unsafe { extradata::of((*self.stream().as_ptr()).codecpar) };
        self.changed_configuration.as_deref().unwrap_or(original)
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
        if is_ours && let Some(record) = new_extradata(packet) {
            self.changed_configuration = Some(record);
        }
        is_ours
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

    /// Seeks to a packet at or before `seek_target`. The caller must check where the demuxer really
    /// lands.
    pub(crate) fn seek(&mut self, seek_target: SeekTarget) -> Result<(), Fault> {
        self.container.seek(self.info.index, seek_target)
    }
}
