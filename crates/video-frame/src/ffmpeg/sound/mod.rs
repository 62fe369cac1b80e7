//! FFmpeg's demuxers, decoders and parsers for sound.

mod decoder;
mod demuxer;
mod setup;
mod vorbis;

use ffmpeg_next::ffi;

pub(crate) use self::decoder::{SoundDecoder, SoundFrame};
pub(crate) use self::demuxer::{SoundDemuxer, SoundInfo, is_hidden, new_extradata, padding};
pub(crate) use self::setup::CodecSetup;
pub(crate) use self::vorbis::VorbisParser;

/// The checksums that sound formats use.
#[derive(Clone, Copy)]
pub(crate) enum Crc {
    FlacHeader,
    OggPage,
}

impl Crc {
    /// The checksum of these parts, one after the other.
    pub(crate) fn of(self, parts: &[&[u8]]) -> u32 {
        let id = match self {
            Self::FlacHeader => ffi::AVCRCId::AV_CRC_8_ATM,
            Self::OggPage => ffi::AVCRCId::AV_CRC_32_IEEE,
        };
        // SAFETY: the tables are static, and each part has the length that is passed.
        parts.iter().fold(0, |sum, part| unsafe {
            ffi::av_crc(ffi::av_crc_get_table(id), sum, part.as_ptr(), part.len())
        })
    }
}
