//! The container formats that can be written, by file extension.

use crate::error::Fault;
use crate::ffmpeg::CodecId;
use crate::ffmpeg::output::Muxer;

#[derive(Clone, Copy, Debug)]
pub(super) struct Container {
    pub(super) extension: &'static str,
    /// FFmpeg's name for the muxer.
    pub(super) muxer: &'static str,
    /// The default video codec; `None` if the container holds only sound.
    pub(super) video: Option<&'static str>,
    pub(super) audio: &'static str,
    /// Whether the file that is being written has a video stream.
    has_video: bool,
}

/// The extension, the muxer, and the video and audio codecs that ordinary players expect in that
/// container.
const CONTAINERS: [(&str, &str, Option<&str>, &str); 12] = [
    ("mp4", "mp4", Some("h264"), "aac"),
    ("m4v", "mp4", Some("h264"), "aac"),
    ("mov", "mov", Some("h264"), "aac"),
    ("mkv", "matroska", Some("h264"), "opus"),
    ("webm", "webm", Some("vp9"), "opus"),
    ("avi", "avi", Some("mpeg4"), "pcm_s16le"),
    ("wav", "wav", None, "pcm_s16le"),
    ("flac", "flac", None, "flac"),
    ("mp3", "mp3", None, "mp3"),
    ("m4a", "mp4", None, "aac"),
    ("opus", "opus", None, "opus"),
    ("ogg", "ogg", None, "opus"),
];

impl Container {
    pub(super) fn of(extension: &str, has_video: bool) -> Result<Self, Fault> {
        let all = CONTAINERS.map(|(extension, muxer, video, audio)| Self {
            extension,
            muxer,
            video,
            audio,
            has_video,
        });
        let fitting =
            || all.into_iter().filter(|container| container.video.is_some() || !has_video);
        let wanted = extension.trim_start_matches('.');
        fitting().find(|container| container.extension.eq_ignore_ascii_case(wanted)).ok_or_else(
            || {
                let known =
                    Vec::from_iter(fitting().map(|container| container.extension)).join(", ");
                let kind = if has_video { "video" } else { "sound" };
                Fault::Request(format!("{kind} is written as one of {known}, not {extension:?}"))
            },
        )
    }

    pub(super) fn is_matroska(self) -> bool {
        matches!(self.muxer, "matroska" | "webm")
    }

    /// Whether a reader can tell where the sound starts, given that the encoder inserts `delay`
    /// samples before it.
    pub(super) fn keeps_start_of(self, codec: CodecId, delay: i64) -> bool {
        match self.muxer {
            // Vorbis has a delay too, which its encoder reports only later.
            "avi" | "wav" => delay == 0 && codec != CodecId::VORBIS,
            "mp4" | "mov" => codec != CodecId::VORBIS,
            // An older muxer states only the delay of Opus. A video's first frame also marks the start.
            _ if self.is_matroska() => {
                delay == 0 || codec == CodecId::OPUS || self.has_video || Muxer::allows_for_delay()
            }
            _ => true,
        }
    }

    /// Whether frames can have explicit times. AVI has only a constant rate.
    pub(super) fn has_times(self) -> bool {
        self.muxer != "avi"
    }
}

/// Whether a file with this extension can hold video; `None` if the extension cannot be written at
/// all.
pub fn holds_video(extension: &str) -> Option<bool> {
    Container::of(extension, false).ok().map(|container| container.video.is_some())
}
