//! The callbacks through which FFmpeg's HLS demuxer opens the segments and other parts of a
//! playlist.
//!
//! That demuxer silently skips a segment that fails. So every fault is stored in the playlist's
//! [`Latch`], which interrupts FFmpeg and makes the fault the error of the call.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, Mutex};
use std::{io, ptr};

use core_types::internal::lock;
use ffmpeg_next::ffi;

use super::io::{Io, Latch};
use super::{aes, text};
use crate::error::Fault;
use crate::source::Playlist;

pub(super) struct Segments {
    playlist: Mutex<Playlist>,
    latch: Arc<Latch>,
}

impl Segments {
    /// FFmpeg sees only names that [`Playlist`] generates, and opens nothing itself. Its checks of
    /// file extensions would only make it skip segments.
    pub(super) const OPTIONS: [(&str, &str); 4] = [
        ("allowed_extensions", "ALL"),
        ("extension_picky", "0"),
        ("http_persistent", "0"),
        ("http_multiple", "0"),
    ];

    pub(super) fn new(playlist: Playlist, latch: Arc<Latch>) -> Self {
        Self { playlist: Mutex::new(playlist), latch }
    }

    /// # Safety
    /// `self` outlives `context`, and does not move.
    pub(super) unsafe fn serve(&self, context: &mut ffi::AVFormatContext) {
        let opaque = ptr::from_ref(self).cast_mut().cast();
        context.opaque = opaque;
        context.io_open = Some(open);
        context.io_close2 = Some(close);
        context.interrupt_callback = ffi::AVIOInterruptCB { callback: Some(has_failed), opaque };
    }

    pub(super) fn can_seek(&self) -> bool {
        lock(&self.playlist).can_seek()
    }

    /// FFmpeg asks for an encrypted segment as `crypto:NAME`, with its key and IV in hexadecimal.
    fn open(&self, name: &str, key: Option<String>, iv: Option<String>) -> Result<Io, Fault> {
        let encrypted = name.strip_prefix("crypto:");
        let mut bytes = lock(&self.playlist).open_part(encrypted.unwrap_or(name))?;
        if encrypted.is_some() {
            let parse = |hex: Option<String>| {
                let number = hex.and_then(|hex| u128::from_str_radix(&hex, 16).ok());
                number
                    .map(u128::to_be_bytes)
                    .ok_or_else(|| io::Error::other("a segment has no key"))
            };
            bytes = Box::new(aes::decrypt(&mut *bytes, parse(key)?, parse(iv)?)?);
        }
        Ok(Io::with_latch(bytes, self.latch.clone())?)
    }
}

unsafe extern "C" fn open(
    context: *mut ffi::AVFormatContext,
    opened: *mut *mut ffi::AVIOContext,
    name: *const c_char,
    _: c_int,
    options: *mut *mut ffi::AVDictionary,
) -> c_int {
    // SAFETY: the context is the one given to `serve`, and the name is a C string.
    let (segments, name) = unsafe { (&*(*context).opaque.cast::<Segments>(), text(name)) };
    // SAFETY: the options are null or a dictionary, whose values are C strings.
    let option = |key: &CStr| unsafe {
        text(ffi::av_dict_get(*options.as_ref()?, key.as_ptr(), ptr::null(), 0).as_ref()?.value)
    };
    if segments.latch.has_fault() {
        return ffi::AVERROR_EXIT;
    }
    let open = || segments.open(&name.unwrap_or_default(), option(c"key"), option(c"iv"));
    let Some(io) = segments.latch.catch(open) else { return ffi::AVERROR_EXIT };
    // SAFETY: FFmpeg gave this place for the result, and hands that back to `close`.
    unsafe { opened.write(io.into_raw()) };
    0
}

unsafe extern "C" fn close(_: *mut ffi::AVFormatContext, opened: *mut ffi::AVIOContext) -> c_int {
    // SAFETY: FFmpeg closes only what `open` gave it, once.
    drop(unsafe { Io::from_raw(opened) });
    0
}

unsafe extern "C" fn has_failed(segments: *mut c_void) -> c_int {
    // SAFETY: FFmpeg passes back the pointer from `serve`.
    unsafe { &*segments.cast::<Segments>() }.latch.has_fault().into()
}
