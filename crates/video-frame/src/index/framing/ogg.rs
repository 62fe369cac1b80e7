//! The pages of Ogg.

use super::File;
use crate::container_headers::{MAX_OGG_PAGE_BYTES, OGG_HEADER_BYTES, has_ogg_checksum};
use crate::error::Fault;

const MAGIC: &[u8] = b"OggS";
const ENDS_ITS_STREAM: u8 = 4;

struct Page {
    end: u64,
    flags: u8,
    has_valid_checksum: bool,
}

fn page(file: &mut File, position: u64) -> Result<Page, Fault> {
    let header: [u8; OGG_HEADER_BYTES] = file.bytes(position)?;
    let sizes = file.slice(position + OGG_HEADER_BYTES as u64, header[26].into())?;
    let len =
        OGG_HEADER_BYTES + sizes.len() + sizes.iter().map(|&size| size as usize).sum::<usize>();
    let bytes = file.slice(position, len)?;
    let has_valid_checksum = header.starts_with(MAGIC) && has_ogg_checksum(bytes);
    Ok(Page { end: position + len as u64, flags: header[5], has_valid_checksum })
}

pub(super) fn first_break(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
    let Some(&(mut position)) = file.find_all(MAGIC, 0, 4)?.first() else { return Ok(None) };
    while position < end {
        let page = page(file, position)?;
        if !page.has_valid_checksum {
            // With no valid page after it, this is the truncated end of the file or appended junk.
            let is_last = last_page(file)?.is_none_or(|last| last.end <= position);
            return Ok((!is_last).then_some(position));
        }
        position = page.end;
    }
    Ok(None)
}

/// The last page with a valid checksum, unless it is far from the end.
fn last_page(file: &mut File) -> Result<Option<Page>, Fault> {
    for position in file.find_in_tail(MAGIC, 2 * MAX_OGG_PAGE_BYTES)?.into_iter().rev() {
        let page = page(file, position)?;
        if page.has_valid_checksum {
            return Ok(Some(page));
        }
    }
    Ok(None)
}

pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let Some(last) = last_page(file)? else { return Ok(false) };
    Ok(last.flags & ENDS_ITS_STREAM == 0 || file.slice(last.end, MAGIC.len())? == MAGIC)
}
