//! What a container says of itself and of its streams.

use std::collections::BTreeMap;
use std::ptr;

use ffmpeg_next::{DictionaryRef, Stream, ffi, media};

use super::container::is_cover_art;
use super::demuxer::positive;
use super::{Container, text};
use crate::{ContainerMetadata, StreamKind, StreamMetadata};

impl Container {
    pub(crate) fn metadata(&self) -> ContainerMetadata {
        let best = |kind| self.stream(kind, None).ok().map(|stream| stream.index());
        let duration = self.input.duration();
        ContainerMetadata {
            format: self.format(),
            duration_seconds: (duration > 0)
                .then(|| duration as f64 / f64::from(ffi::AV_TIME_BASE)),
            bit_rate: known(self.input.bit_rate()),
            tags: tags(&self.input.metadata()),
            streams: self.input.streams().map(|stream| describe(&stream)).collect(),
            best_video_stream: best(media::Type::Video),
            best_audio_stream: best(media::Type::Audio),
        }
    }
}

/// FFmpeg leaves zero, or a negative number, for what it does not know.
fn known<T: TryFrom<i64>>(value: impl Into<i64>) -> Option<T> {
    Some(value.into()).filter(|&value| value > 0)?.try_into().ok()
}

pub(super) fn describe(stream: &Stream<'_>) -> StreamMetadata {
    let parameters = stream.parameters();
    // SAFETY: the parameters are alive.
    let raw = unsafe { &*parameters.as_ptr() };
    let kind = match parameters.medium() {
        media::Type::Video if is_cover_art(stream) => StreamKind::CoverArt,
        media::Type::Video => StreamKind::Video,
        media::Type::Audio => StreamKind::Audio,
        media::Type::Subtitle => StreamKind::Subtitle,
        _ => StreamKind::Other,
    };
    let seconds = |ticks: i64| {
        let tick = positive(stream.time_base()).filter(|_| ticks != ffi::AV_NOPTS_VALUE)?;
        Some(ticks as f64 * tick)
    };
    StreamMetadata {
        index: stream.index(),
        kind,
        codec: parameters.id().name().into(),
        start_seconds: seconds(stream.start_time()),
        duration_seconds: seconds(stream.duration()),
        bit_rate: known(raw.bit_rate),
        width: known(raw.width),
        height: known(raw.height),
        frame_rate: positive(stream.avg_frame_rate()).filter(|_| kind == StreamKind::Video),
        sample_rate: known(raw.sample_rate),
        channels: known(raw.ch_layout.nb_channels),
        tags: tags(&stream.metadata()),
    }
}

/// `DictionaryRef::iter` would assume that they are UTF-8.
fn tags(dictionary: &DictionaryRef<'_>) -> BTreeMap<String, String> {
    let (mut tags, mut entry) = (BTreeMap::new(), ptr::null());
    // SAFETY: the dictionary is alive and unchanged, and its entries are C strings.
    unsafe {
        let every_key = ffi::AV_DICT_IGNORE_SUFFIX;
        while let Some(next) =
            ffi::av_dict_get(dictionary.as_ptr(), c"".as_ptr(), entry, every_key).as_ref()
        {
            tags.extend(text(next.key).zip(text(next.value)));
            entry = next;
        }
    }
    tags
}
