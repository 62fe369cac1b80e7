//! Detecting damage that the demuxer has silently skipped in Matroska, FLV and NUT, by accounting
//! for the file's bytes.

use std::ops::Range;

use crate::audio::bytes::Bytes;
use crate::endian::big_endian;
use crate::error::Fault;
use crate::ffmpeg::Packet;

/// Matroska, FLV and NUT put fewer bytes than this between two packets.
const MAX_FRAMING_BYTES: u64 = 48;
/// The elements that follow Matroska's last packet: its cues, or its tags.
const MATROSKA_TRAILERS: [&[u8]; 2] = [b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67"];
const MATROSKA_SIGNATURE: &[u8] = b"\x1a\x45\xdf\xa3";

/// Detects skipped bytes, in a format whose packets are tightly packed.
#[derive(Default)]
pub(super) struct ByteCount {
    next_byte: Option<u64>,
}

impl ByteCount {
    pub(super) fn suits(format: &str) -> bool {
        ["matroska,webm", "flv", "nut"].contains(&format)
    }

    /// Records a packet, and returns whether bytes were skipped before it. Call this for every
    /// packet of every stream.
    pub(super) fn skips_to(&mut self, packet: &Packet) -> bool {
        let Ok(position) = u64::try_from(packet.position()) else { return false };
        let expected = self.next_byte.unwrap_or(position);
        let additions: usize = packet.side_data().map(|side| side.data().len()).sum();
        // A packet whose size is damaged may run over the rest of the file.
        let size = if packet.is_corrupt() { 0 } else { packet.size() + additions };
        self.next_byte = Some(position.max(expected) + size as u64);
        position > expected + MAX_FRAMING_BYTES
    }

    /// The position after the last packet, relative to the start of the container.
    pub(super) fn end(&self) -> Option<u64> {
        self.next_byte
    }

    /// Whether the last packet is followed by bytes that are not the format's own trailer.
    pub(super) fn has_unread_bytes(
        &self,
        bytes: &mut Bytes,
        first_byte: u64,
    ) -> Result<bool, Fault> {
        let Some(position) = self.next_byte else { return Ok(false) };
        // The position may be too large by the size of the last packet's side data.
        let start = (first_byte + position).saturating_sub(MAX_FRAMING_BYTES);
        let around = bytes.get(start, 2 * MAX_FRAMING_BYTES as usize)?;
        Ok(around.len() as u64 == 2 * MAX_FRAMING_BYTES
            && !around.windows(4).any(|id| MATROSKA_TRAILERS.contains(&id)))
    }
}

/// Whether the packet at `first_packet` is the first in the Matroska file at `position`: the
/// elements must lead to it with no damage and no other packet.
pub(super) fn is_first_in_matroska(
    bytes: &mut Bytes,
    mut position: u64,
    first_packet: u64,
) -> Result<bool, Fault> {
    const SEGMENT: &[u8] = b"\x18\x53\x80\x67";
    const CLUSTER: &[u8] = b"\x1f\x43\xb6\x75";
    const VOID: u8 = 0xec;
    while position < first_packet {
        let head = bytes.array::<12>(position)?;
        let (id, rest) = match head[0] {
            VOID => head.split_at(1),
            0x10..0x20 => head.split_at(4),
            _ => break,
        };
        // The leading zero bits of a size count its further bytes.
        let width = rest[0].leading_zeros().min(7) as usize + 1;
        position += (id.len() + width) as u64;
        match id {
            CLUSTER => return Ok(first_packet <= position + MAX_FRAMING_BYTES),
            SEGMENT => {}
            _ => position += big_endian(&rest[..width]) & ((1 << (7 * width)) - 1),
        }
    }
    Ok(false)
}

/// The first byte within `span` at which another Matroska file starts.
pub(super) fn next_matroska_file(
    bytes: &mut Bytes,
    mut span: Range<u64>,
) -> Result<Option<u64>, Fault> {
    while !span.is_empty() {
        let start = bytes.find(span.start, |bytes| memchr::memchr(MATROSKA_SIGNATURE[0], bytes))?;
        let head = bytes.get(start, MAX_FRAMING_BYTES as usize)?;
        let has = |name: &str| memchr::memmem::find(head, name.as_bytes()).is_some();
        if head.is_empty() {
            break;
        } else if start < span.end
            && head.starts_with(MATROSKA_SIGNATURE)
            && (has("webm") || has("matroska"))
        {
            return Ok(Some(start));
        }
        span.start = start + 1;
    }
    Ok(None)
}
