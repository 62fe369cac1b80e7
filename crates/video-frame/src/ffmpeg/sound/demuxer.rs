//! Demuxing one audio stream from a container.

use std::ops::Range;

use ffmpeg_next::{Packet, Stream, ffi, media};

use super::CodecSetup;
use crate::StreamMetadata;
use crate::error::Fault;
use crate::ffmpeg::metadata::describe;
use crate::ffmpeg::stream::{index_entry, positive};
use crate::ffmpeg::{Container, SeekTarget};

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
    pub(crate) lacks_timestamps: bool,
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
            is_broadcast: container.is_broadcast(),
            lacks_timestamps: container.has_format_flag(ffi::AVFMT_NOTIMESTAMPS)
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
        self.container.read_only_stream(Some(self.info.stream.index));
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
        let entry = index_entry(&self.stream(), number)?;
        let start = u64::try_from(entry.pos).ok()?.checked_add(self.info.first_byte)?;
        let end = start.checked_add(u64::try_from(entry.size()).ok()?)?;
        Some((start..end, entry.timestamp, entry.flags() & ffi::AVINDEX_DISCARD_FRAME != 0))
    }

    pub(crate) fn table_len(&self) -> usize {
        // SAFETY: the stream is alive.
        unsafe { ffi::avformat_index_get_entries_count(self.stream().as_ptr()) }.max(0) as usize
    }

    /// Seeks to a packet at or before `seek_target`. The caller must check where the demuxer really
    /// lands.
    pub(crate) fn seek(&mut self, seek_target: SeekTarget) -> Result<(), Fault> {
        match (seek_target, &self.info.video) {
            // In a Matroska file with video, only the video has entries in the index.
            (SeekTarget::Timestamp(ticks), Some((video, tick)))
                if self.info.format.starts_with("matroska,") =>
            {
                let ticks = (ticks as f64 * self.info.tick / tick) as i64;
                self.container.seek(video.index, SeekTarget::Timestamp(ticks))
            }
            _ => self.container.seek(self.info.stream.index, seek_target),
        }
    }
}
