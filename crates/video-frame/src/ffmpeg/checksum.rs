//! The checksum that Ogg pages and FFV1 slices carry.

use ffmpeg_next::ffi;

/// The unreflected CRC-32 of `bytes`, carrying on from `state`. Its bytes are in reverse order.
pub(crate) fn crc32(state: u32, bytes: &[u8]) -> u32 {
    // SAFETY: the table is static, and the bytes are only read.
    unsafe {
        let table = ffi::av_crc_get_table(ffi::AVCRCId::AV_CRC_32_IEEE);
        ffi::av_crc(table, state, bytes.as_ptr(), bytes.len())
    }
}
