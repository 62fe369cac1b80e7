//! Checking the boxes of MP4.

use super::File;
use crate::container_headers::is_name;
use crate::error::Fault;

/// The name and the end of the MP4 box at `position`; `None` if it is not a box.
fn mp4_box(file: &mut File, position: u64) -> Result<Option<([u8; 4], u64)>, Fault> {
    let size = match u32::from_be_bytes(file.bytes(position)?) {
        0 => file.size - position,
        1 => u64::from_be_bytes(file.bytes(position + 8)?),
        size => size.into(),
    };
    let name = file.bytes(position + 4)?;
    Ok((size >= 8 && is_name(&name)).then(|| (name, position.saturating_add(size))))
}

/// Finds the first damaged fragment. Each fragment lists its own samples, so damage to its header
/// loses them.
pub(super) fn first_break(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
    let (mut position, mut is_fragmented, mut has_samples) = (0, false, true);
    while position < end && position + 8 <= file.size {
        let Some((name, next)) = mp4_box(file, position)? else {
            return Ok(is_fragmented.then_some(position));
        };
        match &name {
            b"mvex" => is_fragmented = true,
            b"trun" => has_samples = true,
            // The fragment index is the last box, and unrelated bytes may follow it.
            b"mfra" => break,
            b"mdat" if is_fragmented && !std::mem::take(&mut has_samples) => {
                return Ok(Some(position));
            }
            _ => {}
        }
        position = if matches!(&name, b"moov" | b"moof" | b"traf") { position + 8 } else { next };
    }
    Ok(None)
}

pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let (mut position, mut awaits_data) = (0, false);
    while position + 8 <= file.size {
        let Some((name, next)) = mp4_box(file, position)? else { break };
        if next > file.size {
            // Other bytes after the last box can look like a box by chance.
            return Ok(matches!(&name, b"mdat" | b"moof" | b"moov"));
        }
        awaits_data = &name == b"moof" || awaits_data && &name != b"mdat";
        position = next;
    }
    // The top byte of a box's size is normally zero, so a truncated header starts with a zero.
    let is_in_a_header = (1..8).contains(&(file.size - position))
        && file.bytes(position)? == [0]
        && file.bytes(position)? != [0; 8];
    Ok(awaits_data || is_in_a_header)
}
