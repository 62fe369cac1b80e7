//! Handing a file to FFmpeg's demuxers, and deciding what else they may open.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;
use std::{iter, ptr};

use ffmpeg_next::format::context::Input;
use ffmpeg_next::{Error, ffi};

use super::io::Io;
use super::segments::Segments;
use super::{OUT_OF_MEMORY, check, with_options};
use crate::source::{Media, Playlist, PlaylistKind};

/// Demuxers that open other files or sockets without going through `io_open`. In some versions of
/// FFmpeg the DASH demuxer even ignores the protocol whitelist, so none of these may run.
const REFUSED_FORMATS: [&str; 10] =
    ["dash", "concat", "imf", "sdp", "rtp", "rtsp", "sap", "vobsub", "avisynth", "vapoursynth"];

/// Reads the header. After a failure, `io` may hold a fault that explains it better.
///
/// FFmpeg never sees a file's name or URL, so it cannot take it for a protocol or a pattern, and
/// cannot log its secrets.
pub(super) fn open_input(io: &mut Io, media: &Media) -> Result<Input, Error> {
    let latch = io.latch();
    let playlist = latch.catch(|| {
        let mut start = [0; PlaylistKind::BYTES_TO_TELL];
        let len = io.peek(&mut start, 0)?;
        PlaylistKind::of(&start[..len]).map(|kind| Playlist::open(media, kind)).transpose()
    });
    let segments = playlist.ok_or(Error::External)?.map(|(playlist, text)| {
        let segments = Arc::new(Segments::new(playlist, latch.clone()));
        io.become_playlist(Box::new(text.into_bytes()), segments.clone());
        segments
    });
    let input = read_header(io, segments.as_deref());
    if segments.is_some() && latch.has_fault() {
        // FFmpeg would silently continue without a variant or a segment that fails.
        return Err(Error::External);
    }
    input
}

fn read_header(io: &Io, segments: Option<&Segments>) -> Result<Input, Error> {
    let formats = allowed_formats(segments.is_some());
    let mut options = vec![("protocol_whitelist", "none"), ("format_whitelist", &formats)];
    // SAFETY: FFmpeg frees the context if opening fails, and never frees I/O that it was given.
    // `io` keeps `segments` alive, and outlives the input.
    unsafe {
        let mut raw = ffi::avformat_alloc_context();
        let context = raw.as_mut().ok_or(OUT_OF_MEMORY)?;
        context.pb = io.as_ptr();
        // AVI is then read by its index, so that a damaged chunk keeps its place.
        context.flags |= ffi::AVFMT_FLAG_SORT_DTS;
        context.io_open = Some(refuse_to_open);
        let (mut name, mut format) = (c"", ptr::null());
        if let Some(segments) = segments {
            segments.serve(context);
            options.extend(Segments::OPTIONS);
            // The HLS demuxer needs a base name against which to resolve the names of the segments.
            name = c"playlist.m3u8";
            format = ffi::av_find_input_format(c"hls".as_ptr());
        }
        check(with_options(&options, |options| {
            ffi::avformat_open_input(&mut raw, name.as_ptr(), format, options)
        }))?;
        if let Some(segments) = segments {
            // When the format is specified, FFmpeg leaves the score at zero, which would look like
            // a guess.
            (*raw).probe_score = ffi::AVPROBE_SCORE_MAX;
            if !segments.can_seek() {
                (*raw).ctx_flags |= ffi::AVFMTCTX_UNSEEKABLE;
            }
        }
        Ok(Input::wrap(raw))
    }
}

/// The value of `format_whitelist`, which FFmpeg applies to the segments of a playlist too.
fn allowed_formats(is_playlist: bool) -> String {
    let mut cursor = ptr::null_mut();
    // SAFETY: formats and their names are static.
    let names = iter::from_fn(|| unsafe {
        ffi::av_demuxer_iterate(&mut cursor).as_ref().map(|format| CStr::from_ptr(format.name))
    });
    let is_allowed =
        |name: &&str| !REFUSED_FORMATS.contains(name) && (is_playlist || *name != "hls");
    Vec::from_iter(names.filter_map(|name| name.to_str().ok()).filter(is_allowed)).join(",")
}

extern "C" fn refuse_to_open(
    _: *mut ffi::AVFormatContext,
    _: *mut *mut ffi::AVIOContext,
    _: *const c_char,
    _: c_int,
    _: *mut *mut ffi::AVDictionary,
) -> c_int {
    ffi::AVERROR(ffi::EPERM)
}
