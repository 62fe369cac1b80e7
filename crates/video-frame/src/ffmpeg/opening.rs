//! Handing a file to FFmpeg's demuxers, and deciding what else they may open.

use std::ffi::CString;
use std::ptr;

use ffmpeg_next::format::context::Input;
use ffmpeg_next::{Error, ffi};

use super::io::Io;
use super::network::{INTERRUPT, TIMEOUT};
use super::{OUT_OF_MEMORY, check, with_options};

/// What a playlist on the network may lead to. No local file is among them.
const NETWORK_PROTOCOLS: &str = "http,https,tcp,tls,crypto,httpproxy";

/// FFmpeg never sees a file's name, so it cannot take it for a protocol or a pattern.
pub(super) fn open_input(io: &Io, url: Option<CString>) -> Result<Input, Error> {
    // A local playlist must not make us open other files, or the network.
    let protocols = if url.is_some() { NETWORK_PROTOCOLS } else { "none" };
    // SAFETY: FFmpeg frees the context if opening fails, and never frees I/O that it was given.
    unsafe {
        let mut raw = ffi::avformat_alloc_context();
        let context = raw.as_mut().ok_or(OUT_OF_MEMORY)?;
        context.pb = io.as_ptr();
        // AVI is then read by its index, so that a damaged chunk keeps its place.
        context.flags |= ffi::AVFMT_FLAG_SORT_DTS;
        if url.is_some() {
            context.interrupt_callback = INTERRUPT;
        }
        let name = url.unwrap_or_default();
        check(with_options(&[("protocol_whitelist", protocols), TIMEOUT], |options| {
            ffi::avformat_open_input(&mut raw, name.as_ptr(), ptr::null(), options)
        }))?;
        Ok(Input::wrap(raw))
    }
}
