//! Reading the metadata of a container and of its streams.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;

use ffmpeg_next::{DictionaryRef, Stream, ffi, media};

use super::colour::tag_names;
use super::container::is_cover_art;
use super::stream::{colour_tags, orientation, positive, positive_ratio};
use super::{Container, Demuxer, text};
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

impl Demuxer {
    /// The pixel format and the colour tags may be missing, since not every container is probed.
    pub(crate) fn stream_metadata(&self) -> StreamMetadata {
        describe(&self.stream())
    }
}

/// Converts a positive value. FFmpeg uses zero or a negative number for an unknown one.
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
    let time_base = positive_ratio(stream.time_base());
    let seconds = |ticks: i64| {
        let [units, per] = time_base.filter(|_| ticks != ffi::AV_NOPTS_VALUE)?.map(f64::from);
        Some(ticks as f64 * units / per)
    };
    let has_pictures = parameters.medium() == media::Type::Video;
    let [matrix, primaries, transfer] =
        if has_pictures { tag_names(colour_tags(stream)) } else { Default::default() };
    // SAFETY: the stream is alive.
    let container_aspect = unsafe { (*stream.as_ptr()).sample_aspect_ratio };
    let aspects = [container_aspect, raw.sample_aspect_ratio];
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
        time_base,
        num_frames: known(stream.frames()).filter(|_| has_pictures),
        rotation: orientation(stream).map(|orientation| orientation.turn_and_mirror().0),
        pixel_aspect: aspects.into_iter().find_map(|aspect| positive_ratio(aspect.into())),
        pixel_format: has_pictures.then(|| pixel_format_name(raw.format)).flatten(),
        matrix,
        primaries,
        transfer,
        sample_format: (kind == StreamKind::Audio)
            .then(|| sample_format_name(raw.format))
            .flatten(),
        tags: tags(&stream.metadata()),
    }
}

/// Searches the list of formats, because converting an unknown number to the Rust enum would be
/// undefined behaviour.
fn pixel_format_name(number: c_int) -> Option<String> {
    // SAFETY: descriptors and their names are static, and null asks for the first.
    unsafe {
        let next = |last: *const _| ffi::av_pix_fmt_desc_next(last).as_ref();
        std::iter::successors(next(ptr::null()), |&last| next(last))
            .find(|&format| ffi::av_pix_fmt_desc_get_id(format) as c_int == number)
            .and_then(|format| text(format.name))
    }
}

fn sample_format_name(number: c_int) -> Option<String> {
    const NAMES: [&str; 12] =
        ["u8", "s16", "s32", "flt", "dbl", "u8p", "s16p", "s32p", "fltp", "dblp", "s64", "s64p"];
    NAMES.get(usize::try_from(number).ok()?).map(|&name| name.into())
}

/// Reads the tags with lossy conversion, because `DictionaryRef::iter` assumes valid UTF-8.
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
