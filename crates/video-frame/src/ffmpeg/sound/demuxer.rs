//! Demuxing one audio stream from a container.

use std::ffi::c_int;
use std::ops::Range;

use ffmpeg_next::packet::{Ref, side_data};
use ffmpeg_next::{Packet, Stream, ffi, media};

use super::CodecSetup;
use crate::StreamMetadata;
use crate::error::Fault;
use crate::ffmpeg::demuxer::positive;
use crate::ffmpeg::describe::describe;
use crate::ffmpeg::{Container, Landmark, check};

/// The properties of an audio stream and its file, from the container's header.
#[derive(Clone)]
pub(crate) struct SoundInfo {
    pub(crate) stream: StreamMetadata,
    /// FFmpeg's name for the container's format.
    pub(crate) format: String,
    /// The byte of the file at which the container starts. Packets' positions count from there.
    pub(crate) first_byte: u64,
    /// The container's own ID for the stream, such as a track number.
    pub(crate) id: i32,
    /// How many audio streams come before this one.
    pub(crate) rank: usize,
    /// The unit of the stream's timestamps, in seconds.
    pub(crate) tick: f64,
    /// The default video stream, and the unit of its timestamps in seconds.
    pub(crate) video: Option<(StreamMetadata, f64)>,
    /// The length of the whole file in seconds.
    pub(crate) file_seconds: Option<f64>,
    /// Whether this is a broadcast stream, whose clock may jump.
    pub(crate) is_broadcast: bool,
    /// Whether the file has no timestamps, so that FFmpeg derives them by counting packets.
    pub(crate) is_bare: bool,
    /// The `iTunSMPB` tag, in which iTunes states the padding for gapless playback.
    pub(crate) gapless_tag: Option<String>,
}

pub(crate) struct SoundDemuxer {
    container: Container,
    info: SoundInfo,
}

impl SoundDemuxer {
    /// Selects the audio stream with this index, or the best one for `None`. No stream is skipped
    /// yet.
    pub(crate) fn new(mut container: Container, number: Option<usize>) -> Result<Self, Fault> {
        container.probe_streams()?;
        let stream = container.stream(media::Type::Audio, number)?;
        let tick = |stream: &Stream<'_>| positive(stream.time_base()).unwrap_or(1.0);
        let is_audio = |stream: &Stream<'_>| stream.parameters().medium() == media::Type::Audio;
        let (mut whole, format) = (container.metadata(), container.format());
        let video = container.stream(media::Type::Video, None).ok();
        let info = SoundInfo {
            stream: describe(&stream),
            first_byte: container.first_byte,
            id: stream.id(),
            rank: container.input.streams().take(stream.index()).filter(is_audio).count(),
            tick: tick(&stream),
            video: video.map(|video| (describe(&video), tick(&video))),
            file_seconds: whole.duration_seconds,
            is_broadcast: container.has_format_flag(ffi::AVFMT_TS_DISCONT) && format != "ogg",
            is_bare: container.has_format_flag(ffi::AVFMT_NOTIMESTAMPS)
                || ["avi", "wav", "w64", "dts", "loas", "amr", "caf"].contains(&format.as_str()),
            gapless_tag: whole.tags.remove("iTunSMPB"),
            format,
        };
        Ok(Self { container, info })
    }

    pub(crate) fn info(&self) -> &SoundInfo {
        &self.info
    }

    fn stream(&self) -> Stream<'_> {
        self.container.input.stream(self.info.stream.index).expect("streams are never removed")
    }

    pub(crate) fn setup(&self) -> Result<CodecSetup, Fault> {
        CodecSetup::of(&self.stream())
    }

    pub(crate) fn skip_other_streams(&mut self) {
        self.container.read_only(Some(self.info.stream.index));
    }

    /// The next packet of any stream that is not skipped, or `None` at the end.
    pub(crate) fn read_any(&mut self) -> Result<Option<Packet>, Fault> {
        self.container.read()
    }

    /// The next packet of the audio stream, or `None` at the end.
    pub(crate) fn read(&mut self) -> Result<Option<Packet>, Fault> {
        while let Some(packet) = self.read_any()? {
            if self.is_ours(&packet) {
                return Ok(Some(packet));
            }
        }
        Ok(None)
    }

    pub(crate) fn is_ours(&self, packet: &Packet) -> bool {
        packet.stream() == self.info.stream.index && packet.size() > 0
    }

    /// The time in seconds at which a packet of any stream ends.
    pub(crate) fn end_of(&self, packet: &Packet) -> Option<f64> {
        let tick = positive(self.container.input.stream(packet.stream())?.time_base())?;
        Some((packet.pts()? as f64 + packet.duration() as f64) * tick)
    }

    /// The byte range and the timestamp of an entry of the sample table, and whether an edit list
    /// hides it.
    pub(crate) fn table_entry(&self, number: usize) -> Option<(Range<u64>, i64, bool)> {
        let number = number.try_into().ok()?;
        // SAFETY: the stream is alive, and the entry is read before any other call.
        let entry = unsafe {
            ffi::avformat_index_get_entry(self.stream().as_ptr().cast_mut(), number).as_ref()?
        };
        let start = u64::try_from(entry.pos).ok()?.checked_add(self.info.first_byte)?;
        let end = start.checked_add(u64::try_from(entry.size()).ok()?)?;
        Some((start..end, entry.timestamp, entry.flags() & ffi::AVINDEX_DISCARD_FRAME != 0))
    }

    pub(crate) fn table_len(&self) -> usize {
        // SAFETY: the stream is alive.
        unsafe { ffi::avformat_index_get_entries_count(self.stream().as_ptr()) }.max(0) as usize
    }

    /// Seeks to a packet at or before `landmark`. The caller must check where the demuxer really
    /// lands.
    pub(crate) fn seek(&mut self, landmark: Landmark) -> Result<(), Fault> {
        let ours = self.info.stream.index;
        let (stream, target, flags) = match (landmark, &self.info.video) {
            (Landmark::Byte(position), _) => (ours, position, ffi::AVSEEK_FLAG_BYTE),
            // In a Matroska file with video, only the video has entries in the index.
            (Landmark::Timestamp(ticks), Some((video, tick)))
                if self.info.format.starts_with("matroska,") =>
            {
                let ticks = (ticks as f64 * self.info.tick / tick) as i64;
                (video.index, ticks, ffi::AVSEEK_FLAG_BACKWARD)
            }
            (Landmark::Timestamp(ticks), _) => (ours, ticks, ffi::AVSEEK_FLAG_BACKWARD),
        };
        // SAFETY: the context is open, and has this stream.
        let status = unsafe {
            ffi::av_seek_frame(self.container.input.as_mut_ptr(), stream as c_int, target, flags)
        };
        self.container.outcome(check(status))
    }
}

/// The padding that the container states for a packet, in samples at its start and at its end.
pub(crate) fn padding(packet: &Packet) -> [u32; 2] {
    let stated = packet.side_data().find(|side| side.kind() == side_data::Type::SkipSamples);
    let count = |at: usize| stated.as_ref()?.data().get(at..)?.first_chunk().copied();
    [0, 4].map(|at| count(at).map_or(0, |bytes| i32::from_le_bytes(bytes).max(0) as u32))
}

/// The codec's configuration record, if it changes with this packet.
pub(crate) fn new_extradata(packet: &Packet) -> Option<Vec<u8>> {
    let mut sides = packet.side_data();
    sides.find(|side| side.kind() == side_data::Type::NewExtraData).map(|side| side.data().to_vec())
}

/// Whether an edit list leaves the packet out.
pub(crate) fn is_hidden(packet: &Packet) -> bool {
    // SAFETY: the packet is alive. `Packet::flags` leaves this flag out.
    unsafe { (*packet.as_ptr()).flags & ffi::AV_PKT_FLAG_DISCARD != 0 }
}
