//! Checking the KLV items of MXF.

use super::File;
use crate::container_headers::{MXF_HEADER_BYTES, MXF_KEY_START, mxf_item_sizes};
use crate::error::Fault;

const MXF_FOOTER: &[u8] = b"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02\x01\x01\x04";

pub(super) fn first_break(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
    const ESSENCE: [u8; 4] = [0x0d, 1, 3, 1];
    let Some(&(mut position)) = file.find_all(MXF_KEY_START, 0, 4)?.first() else {
        return Ok(None);
    };
    while position < end && position + MXF_HEADER_BYTES as u64 <= file.size {
        let header: [u8; MXF_HEADER_BYTES] = file.bytes(position)?;
        if header.starts_with(MXF_FOOTER) {
            break;
        }
        let Some((header_len, len)) = mxf_item_sizes(&header) else { return Ok(Some(position)) };
        if header[8..12] == ESSENCE && len == 0 {
            return Ok(Some(position));
        }
        let next = (position + header_len).saturating_add(len);
        // A damaged length is noticed only at the next key, but it is this item that is lost.
        if next.saturating_add(4) <= file.size && file.slice(next, 4)? != MXF_KEY_START {
            return Ok(Some(if header[8..12] == ESSENCE { position } else { next }));
        }
        position = next.min(file.size);
    }
    Ok(None)
}

/// A complete file has a footer. The header states its position, unless the file was written to a
/// pipe.
pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let [first_of_length] = file.bytes(16)?;
    let header = 17 + u64::from(first_of_length.saturating_sub(0x80));
    let footer = u64::from_be_bytes(file.bytes(header + 24)?);
    let is_there = footer < file.size && file.slice(footer, MXF_FOOTER.len())? == MXF_FOOTER;
    Ok(!is_there && file.find_in_tail(MXF_FOOTER, 4 << 20)?.is_empty())
}
