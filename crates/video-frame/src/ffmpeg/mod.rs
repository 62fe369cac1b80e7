//! All calls into FFmpeg, behind safe types.

mod aes;
mod checksum;
pub(crate) mod colour;
mod container;
mod decoder;
mod demuxer;
mod describer;
mod extradata;
mod frame;
mod io;
mod metadata;
mod network;
mod opening;
pub(crate) mod output;
mod packet;
mod parser;
mod presentation;
mod resampler;
mod segments;
pub(crate) mod sound;
mod stream;
mod unpack;

pub(crate) use checksum::Crc;
pub(crate) use container::{Container, SeekTarget};
pub(crate) use decoder::{Decoder, Threading};
pub(crate) use demuxer::{Demuxer, StreamInfo};
pub(crate) use describer::{Describer, Description};
pub(crate) use ffmpeg_next::Packet;
pub(crate) use ffmpeg_next::codec::Id as CodecId;
pub(crate) use frame::Frame;
pub(crate) use network::Connection;
pub(crate) use packet::{entry_of, is_hidden, new_extradata, padding, prepend, with_data};
pub(crate) use parser::{HeaderParser, Headers, PictureType};
pub(crate) use resampler::{Destination, Resampler};

use std::ffi::{CStr, c_char, c_int};
use std::sync::Once;

use ffmpeg_next::{Dictionary, Error, ffi, log};

pub(crate) const OUT_OF_MEMORY: Error = Error::Other { errno: ffi::ENOMEM };

/// The versions of libavformat and libavcodec, which determine the packets and pictures that a file
/// yields.
pub(crate) fn versions() -> [u32; 2] {
    [ffmpeg_next::format::version(), ffmpeg_next::codec::version()]
}

/// The major version of FFmpeg, such as 7.
pub fn ffmpeg_major_version() -> u32 {
    // Since FFmpeg 4, which had libavcodec 58, the two major versions have increased together.
    (ffmpeg_next::codec::version() >> 16) - 54
}

/// Turns a negative status into an error.
fn check(status: c_int) -> Result<(), Error> {
    if status < 0 { Err(status.into()) } else { Ok(()) }
}

/// Copies a C string. The conversion is lossy, because text from a file need not be UTF-8.
///
/// # Safety
/// `text` is null or a C string.
unsafe fn text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// Calls `call` with a dictionary of `options`, which FFmpeg may replace, and frees the dictionary
/// afterwards.
fn with_options<T>(
    options: &[(&str, &str)],
    call: impl FnOnce(&mut *mut ffi::AVDictionary) -> T,
) -> T {
    let mut dictionary = Dictionary::new();
    options.iter().for_each(|(key, value)| dictionary.set(key, value));
    // SAFETY: whatever dictionary is left afterwards is ours again.
    unsafe {
        let mut raw = dictionary.disown();
        let outcome = call(&mut raw);
        drop(Dictionary::own(raw));
        outcome
    }
}

/// We report failures as errors, so FFmpeg need not print them. A level that the application has
/// chosen is left alone.
fn silence_ffmpeg() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // This also fills in the text of `ffmpeg_next::Error`.
        ffmpeg_next::util::error::register_all();
        if log::get_level() == Ok(log::Level::Info) {
            log::set_level(log::Level::Quiet);
        }
    });
}
