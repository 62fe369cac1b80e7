//! Checking containers that consist of length-prefixed units: MP4 boxes, AVI chunks, MXF items and
//! FLV tags.

use super::File;
use crate::endian::big_endian;
use crate::error::Fault;

const FLV_HEADER_BYTES: u32 = 11;
const FLV_VIDEO: u8 = 9;
const MXF_FOOTER: &[u8] = b"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02\x01\x01\x04";
/// More trailing bytes than this are treated as the remains of packets, and not as junk.
const MOST_JUNK_BYTES: usize = 4096;

fn is_name(name: &[u8]) -> bool {
    name.iter().all(|letter| letter.is_ascii_alphanumeric() || *letter == b' ')
}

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
pub(super) fn first_break_in_fragments(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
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

pub(super) fn is_mp4_cut(file: &mut File) -> Result<bool, Fault> {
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

/// Finds the first damaged chunk. A complete file needs no check, because its index lets the
/// demuxer find every chunk despite damage.
pub(super) fn first_break_in_avi(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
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
            let more = file.find_all(b"0dc", position, MOST_JUNK_BYTES)?;
            let is_junk = more.is_empty() && file.size - position <= MOST_JUNK_BYTES as u64;
            return Ok((!is_junk).then_some(position));
        }
        position += if is_list { 12 } else { 8 + len.next_multiple_of(2) };
    }
    Ok(None)
}

/// A file that was written to a pipe has a size of all ones, so its child chunks are checked
/// instead.
pub(super) fn is_avi_cut(file: &mut File) -> Result<bool, Fault> {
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

pub(super) fn first_break_in_mxf(file: &mut File, end: u64) -> Result<Option<u64>, Fault> {
    const KEY_START: &[u8] = &[6, 0x0e, 0x2b, 0x34];
    const ESSENCE: [u8; 4] = [0x0d, 1, 3, 1];
    let Some(&(mut position)) = file.find_all(KEY_START, 0, 4)?.first() else { return Ok(None) };
    while position < end && position + 25 <= file.size {
        // An item starts with a 16-byte key and a BER length: either the length itself, or the
        // number of length bytes that follow.
        let header: [u8; 25] = file.bytes(position)?;
        if header.starts_with(MXF_FOOTER) {
            break;
        }
        let digits = match header[16] {
            0..=0x7f => &header[16..17],
            count @ 0x81..=0x88 => &header[17..][..usize::from(count & 15)],
            _ => return Ok(Some(position)),
        };
        let len = big_endian(digits);
        if !header.starts_with(KEY_START) || header[8..12] == ESSENCE && len == 0 {
            return Ok(Some(position));
        }
        let header_len = if header[16] < 0x80 { 17 } else { 17 + digits.len() as u64 };
        let next = (position + header_len).saturating_add(len);
        // A damaged length is noticed only at the next key, but it is this item that is lost.
        if next.saturating_add(4) <= file.size && file.slice(next, 4)? != KEY_START {
            return Ok(Some(if header[8..12] == ESSENCE { position } else { next }));
        }
        position = next.min(file.size);
    }
    Ok(None)
}

/// A complete file has a footer. The header states its position, unless the file was written to a
/// pipe.
pub(super) fn is_mxf_cut(file: &mut File) -> Result<bool, Fault> {
    let [first_of_length] = file.bytes(16)?;
    let header = 17 + u64::from(first_of_length.saturating_sub(0x80));
    let footer = u64::from_be_bytes(file.bytes(header + 24)?);
    let is_there = footer < file.size && file.slice(footer, MXF_FOOTER.len())? == MXF_FOOTER;
    Ok(!is_there && file.find_in_tail(MXF_FOOTER, 4 << 20)?.is_empty())
}

/// `found` has the position of each tag that the demuxer returned for the stream, in ascending
/// order.
pub(super) fn first_break_in_flv(
    file: &mut File,
    found: &[u64],
    end: u64,
) -> Result<Option<u64>, Fault> {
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
        let is_sound = match header[0] & 0x1f {
            FLV_VIDEO => {
                has_no_picture
                    || found.binary_search(&position).is_ok()
                    || next > file.size && found.last() < Some(&position)
            }
            kind => matches!(kind, 8 | 15 | 18),
        };
        if !is_sound || header[8..11] != [0; 3] {
            return Ok(Some(position));
        }
        position = next;
    }
    Ok(None)
}

pub(super) fn is_flv_cut(file: &mut File) -> Result<bool, Fault> {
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
    Ok(position > file.size || file.size - position > MOST_JUNK_BYTES as u64)
}
