//! The ID3 and APE tags that programs put before, after and between audio frames.

use crate::endian::little_endian;
use crate::error::Fault;

/// Enough bytes to determine any tag's length.
pub(super) const HEADER_BYTES: usize = 32;

/// The length of the ID3 or APE tag that starts with these bytes.
pub(super) fn tag_len(bytes: &[u8; HEADER_BYTES]) -> Option<u64> {
    match bytes {
        [b'I', b'D', b'3', 2..=4, _, flags, rest @ ..] if rest[..4].is_ascii() => {
            let body = rest[..4].iter().fold(0, |len, &byte| len << 7 | u64::from(byte));
            let footer = if flags & 0x10 == 0 { 0 } else { 10 };
            Some(10 + body + footer)
        }
        [b'T', b'A', b'G', ..] => Some(128),
        _ if bytes.starts_with(b"APETAGEX") => {
            // A footer looks like a header, but the tag's items are before it.
            let is_header = bytes[23] & 0x20 != 0;
            Some(32 + if is_header { little_endian(&bytes[12..16]) } else { 0 })
        }
        _ => None,
    }
}

/// The position after the tags at the start of a file. `read` fills a buffer from a position.
pub(crate) fn end_of_leading_tags(
    mut read: impl FnMut(&mut [u8], u64) -> Result<usize, Fault>,
) -> Result<u64, Fault> {
    let mut position = 0;
    loop {
        let mut header = [0; HEADER_BYTES];
        read(&mut header, position)?;
        match tag_len(&header) {
            Some(len) => position += len,
            None => return Ok(position),
        }
    }
}
