//! Checking the chain of KLV items in an MXF file. FFmpeg skips damaged items, and then continues
//! its timestamps as if nothing were lost.

use crate::audio::bytes::Bytes;
use crate::container_headers::{MXF_HEADER_BYTES, mxf_item_sizes};
use crate::endian::big_endian;
use crate::error::Fault;

/// Bytes 8 to 13 of the key of the footer partition, which follows the last packet.
const FOOTER: [u8; 6] = [0x0d, 1, 2, 1, 1, 4];
/// Bytes 8 to 14 of the key of the system item, which starts each frame's items and holds the
/// frame's number.
const SYSTEM_ITEM: [u8; 7] = [0x0d, 1, 3, 1, 4, 1, 1];

/// A cursor over the items. Each item has a key and a length, which gives the position of the next.
pub(super) struct Items {
    /// The first byte of the next item.
    next: u64,
    /// Whether the footer is not where the header says. Only then are the frames' numbers checked,
    /// since an edited file may skip some on purpose.
    has_changed_size: bool,
    frame_number: Option<u16>,
}

impl Items {
    /// `None` unless the file starts with an item.
    pub(super) fn new(bytes: &mut Bytes) -> Result<Option<Self>, Fault> {
        let Some((_, value, _)) = item(bytes, 0)? else { return Ok(None) };
        let footer = big_endian(&bytes.array::<8>(value + 24)?);
        let has_changed_size =
            footer > 0 && item(bytes, footer)?.is_none_or(|(key, ..)| key[8..14] != FOOTER);
        Ok(Some(Self { next: 0, has_changed_size, frame_number: None }))
    }

    /// Whether the chain of items is unbroken up to the end of the item that contains `position`.
    pub(super) fn lead_past(&mut self, bytes: &mut Bytes, position: u64) -> Result<bool, Fault> {
        // The end of a truncated file does not count as a break.
        while bytes.reaches(self.next.saturating_add(MXF_HEADER_BYTES as u64))? {
            let Some((key, value, end)) = item(bytes, self.next)? else { return Ok(false) };
            if self.next > position || key[8..14] == FOOTER {
                break;
            }
            if self.has_changed_size && key[8..15] == SYSTEM_ITEM {
                let number = u16::from_be_bytes(bytes.array(value + 5)?);
                // Some muxers give every frame the same number.
                if self
                    .frame_number
                    .replace(number)
                    .is_some_and(|last| number.wrapping_sub(last) > 1)
                {
                    return Ok(false);
                }
            }
            self.next = end;
        }
        Ok(true)
    }
}

/// The key of the item at `position`, and the start and the end of its value.
fn item(
    bytes: &mut Bytes,
    position: u64,
) -> Result<Option<([u8; MXF_HEADER_BYTES], u64, u64)>, Fault> {
    let head = bytes.array::<MXF_HEADER_BYTES>(position)?;
    let Some((header_size, len)) = mxf_item_sizes(&head) else { return Ok(None) };
    let value = position + header_size;
    Ok(Some((head, value, value.saturating_add(len))))
}
