//! The checksums that containers and codecs carry.

use ffmpeg_next::ffi;

/// An unreflected CRC.
#[derive(Clone, Copy)]
pub(crate) enum Crc {
    /// That of a FLAC frame's header.
    Bits8,
    /// That of an Ogg page or an FFV1 slice. FFmpeg gives its bytes in reverse order.
    Bits32,
}

impl Crc {
    /// The checksum of `parts`, one after the other, from the value `initial`.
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
