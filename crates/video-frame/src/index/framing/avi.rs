//! Checking the chunks of AVI.

use super::{File, MAX_JUNK_BYTES};
use crate::container_headers::is_name;
use crate::error::Fault;

/// Finds the first damaged chunk. A complete file needs no check, because its index lets the
/// demuxer find every chunk despite damage.
pub(super) fn first_break(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
    let stated = u64::from(u32::from_le_bytes(file.bytes(4)?));
    if stated > 0 && stated + 8 <= file.size {
        return Ok(None);
    }
    let mut position = 0;
    while position < end && position + 8 <= file.size {
        let name = file.bytes(position)?;
        let len = u64::from(u32::from_le_bytes(file.bytes(position + 4)?));
        let is_list = matches!(&name, b"RIFF" | b"LIST");
        if !is_name(&name) || !is_list && len > file.size {
            // Junk that was appended to the file has no more video chunks after it.
            let more = file.find_all(b"0dc", position, MAX_JUNK_BYTES)?;
            let is_junk = more.is_empty() && file.size - position <= MAX_JUNK_BYTES as u64;
            return Ok((!is_junk).then_some(position));
        }
        position += if is_list { 12 } else { 8 + len.next_multiple_of(2) };
    }
    Ok(None)
}

/// A file that was written to a pipe has a size of all ones, so its child chunks are checked
/// instead.
pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let (mut position, mut is_open) = (0, false);
    while position < file.size {
        let name: [u8; 4] = file.bytes(position)?;
        let is_child = matches!(&name, b"LIST" | b"JUNK" | [b'0'..=b'9', ..] | [b'i', b'x', ..]);
        if !(&name == b"RIFF" || is_open && is_child) {
            return Ok(false);
        }
        let end = match u32::from_le_bytes(file.bytes(position + 4)?) {
            u32::MAX => {
                is_open = true;
                position + 12
            }
            len => position + 8 + u64::from(len),
        };
        if end > file.size {
            return Ok(true);
        }
        position = end.next_multiple_of(2);
    }
    Ok(false)
}
