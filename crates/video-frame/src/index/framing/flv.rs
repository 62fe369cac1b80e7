//! Checking the tags of FLV.

use super::{File, MAX_JUNK_BYTES};
use crate::error::Fault;

const FLV_HEADER_BYTES: u32 = 11;
const FLV_VIDEO: u8 = 9;

/// `found` has the position of each tag that the demuxer returned for the stream, in ascending
/// order.
pub(super) fn first_break(file: &mut File, found: &[u64], end: u64) -> Result<Option<u64>, Fault> {
    let mut position = u64::from(u32::from_be_bytes(file.bytes(5)?)) + 4;
    while position < end && position + u64::from(FLV_HEADER_BYTES) <= file.size {
        let header: [u8; 13] = file.bytes(position)?;
        let len = u32::from_be_bytes([0, header[1], header[2], header[3]]);
        let next = position + u64::from(FLV_HEADER_BYTES + len) + 4;
        let has_no_picture = len <= 1
            || match [header[11], header[12]] {
                // These tags hold no picture: the configuration and end of sequence of H.264 and
                // HEVC, command frames, and their equivalents in enhanced FLV.
                [0x17 | 0x1c | 0x27 | 0x2c, 0 | 2] | [0x50..=0x5f, _] => true,
                [first, _] => first >= 0x80 && matches!(first & 15, 0 | 2 | 4 | 5 | 6),
            };
        let is_valid = match header[0] & 0x1f {
            FLV_VIDEO => {
                has_no_picture
                    || found.binary_search(&position).is_ok()
                    || next > file.size && found.last() < Some(&position)
            }
            kind => matches!(kind, 8 | 15 | 18),
        };
        if !is_valid || header[8..11] != [0; 3] {
            return Ok(Some(position));
        }
        position = next;
    }
    Ok(None)
}

pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let length_at = |file: &mut File, tag: u64| -> Result<u32, Fault> {
        Ok((u32::from_be_bytes(file.bytes(tag)?) & 0xff_ffff) + FLV_HEADER_BYTES)
    };
    // Each tag is followed by its length, which its header also gives.
    let len = u32::from_be_bytes(file.bytes(file.size.saturating_sub(4))?);
    if let Some(last) = file.size.checked_sub(4 + u64::from(len))
        && length_at(file, last)? == len
    {
        return Ok(false);
    }
    let mut position = u64::from(u32::from_be_bytes(file.bytes(5)?)) + 4;
    while position < file.size && matches!(file.bytes(position)?, [8 | FLV_VIDEO | 18]) {
        position += u64::from(length_at(file, position)?) + 4;
    }
    Ok(position > file.size || file.size - position > MAX_JUNK_BYTES as u64)
}
