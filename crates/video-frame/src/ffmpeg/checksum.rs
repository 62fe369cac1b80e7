//! The checksums that containers and codecs carry.

use ffmpeg_next::ffi;

/// An unreflected CRC.
#[derive(Clone, Copy)]
pub(crate) enum Crc {
    /// The CRC-8 of a FLAC frame's header.
    Bits8,
    /// The CRC-32 of an Ogg page or an FFV1 slice. FFmpeg returns it with the bytes reversed.
    Bits32,
}

impl Crc {
    /// The checksum of the concatenated `parts`, starting from the value `initial`.
    pub(crate) fn of(self, initial: u32, parts: &[&[u8]]) -> u32 {
        let id = match self {
            Self::Bits8 => ffi::AVCRCId::AV_CRC_8_ATM,
            Self::Bits32 => ffi::AVCRCId::AV_CRC_32_IEEE,
        };
        // SAFETY: the table is static, and the bytes are only read.
        parts.iter().fold(initial, |sum, part| unsafe {
            ffi::av_crc(ffi::av_crc_get_table(id), sum, part.as_ptr(), part.len())
        })
    }
}
