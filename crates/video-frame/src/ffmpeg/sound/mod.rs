//! FFmpeg's demuxers, decoders and parsers for sound.

mod decoder;
mod demuxer;
mod setup;
mod vorbis;

pub(crate) use self::decoder::{SoundDecoder, SoundFrame};
pub(crate) use self::demuxer::{SoundDemuxer, SoundInfo};
pub(crate) use self::setup::CodecSetup;
pub(crate) use self::vorbis::VorbisParser;
