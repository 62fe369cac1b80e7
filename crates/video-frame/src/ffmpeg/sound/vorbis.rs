//! The lengths of Vorbis packets, without decoding them.

use std::ffi::c_int;
use std::mem;
use std::ptr::NonNull;

use ffmpeg_next::ffi;

use super::CodecSetup;

pub(crate) struct VorbisParser {
    context: NonNull<ffi::AVVorbisParseContext>,
    has_started: bool,
}

// SAFETY: the context belongs to this value alone.
unsafe impl Send for VorbisParser {}

impl VorbisParser {
    /// `None` if the stream's headers are damaged.
    pub(crate) fn new(setup: &CodecSetup) -> Option<Self> {
        let headers = setup.extradata();
        // SAFETY: the headers have this length, and are only read during the call.
        let context =
            unsafe { ffi::av_vorbis_parse_init(headers.as_ptr(), headers.len() as c_int) };
        Some(Self { context: NonNull::new(context)?, has_started: false })
    }

    /// The number of samples that the next packet yields. The first packet yields none, because
    /// each block is overlapped with the previous one.
    pub(crate) fn samples(&mut self, packet: &[u8]) -> Option<u32> {
        let first = [*packet.first()?];
        // SAFETY: the context is ours, and the parser reads one byte.
        let count = unsafe { ffi::av_vorbis_parse_frame(self.context.as_ptr(), first.as_ptr(), 1) };
        let count = u32::try_from(count).ok()?;
        Some(if mem::replace(&mut self.has_started, true) { count } else { 0 })
    }

    /// Treats the next packet as the first of a stream.
    pub(crate) fn restart(&mut self) {
        self.has_started = false;
    }
}

impl Drop for VorbisParser {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { ffi::av_vorbis_parse_free(&mut self.context.as_ptr()) }
    }
}
