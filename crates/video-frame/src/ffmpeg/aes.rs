//! Decrypting an HLS segment: AES-128 in CBC mode, with PKCS #7 padding.

use std::io;

use ffmpeg_next::ffi;

use super::OUT_OF_MEMORY;
use crate::error::Fault;
use crate::source::ReadAt;

const BLOCK_BYTES: usize = 16;

pub(super) fn decrypt(
    segment: &mut dyn ReadAt,
    key: [u8; BLOCK_BYTES],
    mut iv: [u8; BLOCK_BYTES],
) -> Result<Vec<u8>, Fault> {
    let damaged = || io::Error::other("an encrypted segment is damaged, or its key is wrong");
    let mut bytes = segment.read_all(i32::MAX as u64)?;
    if !bytes.len().is_multiple_of(BLOCK_BYTES) {
        return Err(damaged().into());
    }
    let (data, blocks) = (bytes.as_mut_ptr(), (bytes.len() / BLOCK_BYTES) as i32);
    // SAFETY: the key, the IV and the data have the stated sizes. FFmpeg may decrypt in place.
    unsafe {
        let cipher = ffi::av_aes_alloc();
        if cipher.is_null() {
            return Err(OUT_OF_MEMORY.into());
        }
        ffi::av_aes_init(cipher, key.as_ptr(), 128, 1);
        ffi::av_aes_crypt(cipher, data, data, blocks, iv.as_mut_ptr(), 1);
        ffi::av_free(cipher.cast());
    }
    let last = *bytes.last().ok_or_else(damaged)?;
    let padding = usize::from(last);
    if !(1..=BLOCK_BYTES).contains(&padding) || !bytes.ends_with(&[last; BLOCK_BYTES][..padding]) {
        return Err(damaged().into());
    }
    bytes.truncate(bytes.len() - padding);
    Ok(bytes)
}
