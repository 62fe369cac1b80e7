//! All calls into FFmpeg, behind safe types.

mod decoder;
mod demuxer;
mod file_io;
mod frame;
mod parser;

pub(crate) use decoder::Decoder;
pub(crate) use demuxer::{Demuxer, StreamInfo, entry_of};
pub(crate) use ffmpeg_next::Packet;
pub(crate) use ffmpeg_next::codec::Id as CodecId;
pub(crate) use frame::Frame;
pub(crate) use parser::HeaderParser;

use std::ffi::c_int;

/// Turns a negative status into an error.
fn check(status: c_int) -> Result<(), ffmpeg_next::Error> {
    if status < 0 { Err(status.into()) } else { Ok(()) }
}
