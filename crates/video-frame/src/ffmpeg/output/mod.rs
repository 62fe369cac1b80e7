//! Encoders and muxers.

mod encoder;
mod muxer;
mod sound;
mod sound_copy;
mod speakers;
mod video;

use std::ffi::{CString, c_void};
use std::ptr;

use ffmpeg_next::ffi;

pub(crate) use self::encoder::{Codec, EncoderKind, Options, find_encoder};
pub(crate) use self::muxer::Muxer;
pub(crate) use self::sound::SoundEncoder;
pub(crate) use self::sound_copy::SoundCopy;
pub(crate) use self::video::{PixelFormat, VideoEncoder, VideoSetup};
pub(crate) use ffmpeg_next::Rational;

/// The parameters that a muxer needs for one stream.
pub(crate) struct StreamSetup {
    parameters: ffmpeg_next::codec::Parameters,
    /// The unit of the packets' timestamps, in seconds.
    pub(crate) time_base: Rational,
    frame_rate: Option<Rational>,
}

/// # Safety
/// `object` is a live context of FFmpeg's that has options. It is only searched.
unsafe fn has_option(object: *const c_void, name: &str) -> bool {
    let flags = ffi::AV_OPT_SEARCH_CHILDREN;
    CString::new(name).is_ok_and(|name| {
        // SAFETY: the caller's promise.
        !unsafe { ffi::av_opt_find(object.cast_mut(), name.as_ptr(), ptr::null(), 0, flags) }
            .is_null()
    })
}
