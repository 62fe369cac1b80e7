//! The packets of ASF, which is the container of Windows Media.

use super::{File, PIECE_BYTES};
use crate::endian::little_endian;
use crate::error::Fault;

/// The start of the GUID of the File Properties object, which states the sizes of the file and of
/// its packets.
const FILE_PROPERTIES: &[u8] = b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11";
const DATA_HEADER_BYTES: u64 = 50;

fn file_properties(file: &mut File) -> Result<Option<u64>, Fault> {
    Ok(file.find_all(FILE_PROPERTIES, 0, 16 * PIECE_BYTES)?.first().copied())
}

pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let Some(start) = file_properties(file)? else { return Ok(false) };
    // The stated size means nothing in a live stream.
    let is_live = file.bytes::<1>(start + 88)?[0] & 1 != 0;
    Ok(!is_live && u64::from_le_bytes(file.bytes(start + 40)?) > file.size)
}

/// The position of the first damaged packet before byte `end`. `id` is the stream's number.
pub(super) fn first_break(file: &mut File, id: i32, end: u64) -> Result<Option<u64>, Fault> {
    let Some(properties) = file_properties(file)? else { return Ok(None) };
    let packet_bytes = u64::from(u32::from_le_bytes(file.bytes(properties + 92)?));
    let data = u64::from_le_bytes(file.bytes(16)?).min(file.size);
    let (mut position, data_bytes) = (data + DATA_HEADER_BYTES, file.bytes(data + 16)?);
    let data_end = data.saturating_add(u64::from_le_bytes(data_bytes));
    // Without a stated size, the end of the packets cannot be told from the start of the index.
    let is_live = file.bytes::<1>(properties + 88)?[0] & 1 != 0;
    if is_live || !(1..=1 << 20).contains(&packet_bytes) {
        return Ok(None);
    }
    let mut next_offset = None;
    while position < end && position + packet_bytes <= data_end.min(file.size) {
        if follow(file.slice(position, packet_bytes as usize)?, id, &mut next_offset).is_none() {
            return Ok(Some(position));
        }
        position += packet_bytes;
    }
    Ok(None)
}

/// Checks one packet. Returns `None` if it is malformed, or if a fragment of one of the stream's
/// pictures does not start at `next_offset`, where the previous fragment ended.
fn follow(packet: &[u8], id: i32, next_offset: &mut Option<usize>) -> Option<()> {
    // The two lowest bits of `kind` tell whether a number has 0, 1, 2 or 4 bytes.
    let number = |rest: &mut &[u8], kind: u8| {
        let bytes = rest.split_off(..[0, 1, 2, 4][usize::from(kind & 3)])?;
        Some(little_endian(bytes) as usize)
    };
    let rest = &mut packet.strip_prefix(&[0x82, 0, 0]).unwrap_or(packet);
    let &[flags @ ..0x80, kinds @ 0x40..0x80] = rest.split_off(..2)? else { return None };
    let len = Some(number(rest, flags >> 5)?).filter(|&len| len > 0).unwrap_or(packet.len());
    let (_sequence, padding) = (number(rest, flags >> 1)?, number(rest, flags >> 3)?);
    let _times = rest.split_off(..6)?;
    *rest = rest.get(..len.checked_sub(packet.len() - rest.len() + padding)?)?;
    let several = if flags & 1 != 0 { Some(*rest.split_off_first()?) } else { None };
    for _ in 0..several.map_or(1, |flags| flags & 0x3f) {
        let stream = Some(rest.split_off_first()? & 0x7f).filter(|&stream| stream > 0)?;
        let (_picture, offset) = (number(rest, kinds >> 4)?, number(rest, kinds >> 2)?);
        let header_len = number(rest, kinds)?;
        let mut header = rest.split_off(..header_len)?;
        let len = several.map_or(Some(rest.len()), |flags| number(rest, flags >> 6))?;
        rest.split_off(..len)?;
        // A shorter header marks a compressed payload, which holds several whole pictures.
        if i32::from(stream) == id && header_len >= 8 {
            let size = number(&mut header, 3)?;
            if next_offset.is_some_and(|expected| expected != offset) || offset >= size.max(1) {
                return None;
            }
            *next_offset = Some(if offset + len < size { offset + len } else { 0 });
        }
    }
    Some(())
}
