//! Checking a file's bytes for damage that the demuxer has skipped without reporting it.

use std::ops::Range;

use crate::audio::bytes::Bytes;
use crate::endian::{big_endian, little_endian};
use crate::error::Fault;
use crate::ffmpeg::Packet;

/// Matroska, FLV and NUT put fewer bytes than this between two packets.
const MOST_FRAMING_BYTES: u64 = 48;
/// The elements that follow Matroska's last packet: its cues, or its tags.
const MATROSKA_TRAILERS: [&[u8]; 2] = [b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67"];
const MATROSKA_SIGNATURE: &[u8] = b"\x1a\x45\xdf\xa3";
const TRANSPORT_SYNC: u8 = 0x47;
/// The possible layouts of a transport stream: the distance between packets, and the offset from a
/// packet's position to its sync byte. Blu-ray puts four bytes before each packet, and some
/// receivers put sixteen after it.
const TRANSPORT_LAYOUTS: [(usize, u64); 4] = [(188, 0), (192, 4), (192, 0), (204, 0)];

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
        position > expected + MOST_FRAMING_BYTES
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
        let start = (first_byte + position).saturating_sub(MOST_FRAMING_BYTES);
        let around = bytes.get(start, 2 * MOST_FRAMING_BYTES as usize)?;
        Ok(around.len() as u64 == 2 * MOST_FRAMING_BYTES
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
            CLUSTER => return Ok(first_packet <= position + MOST_FRAMING_BYTES),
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
        let head = bytes.get(start, MOST_FRAMING_BYTES as usize)?;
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

/// Follows an AVI's chunks from the one at `chunk`, and returns the start of the chunk that
/// contains `position`. Returns `None` if the chain of chunks is broken.
pub(super) fn chunk_at(
    bytes: &mut Bytes,
    mut chunk: u64,
    position: u64,
) -> Result<Option<u64>, Fault> {
    loop {
        let head = bytes.array::<8>(chunk)?;
        let end = match &head[..4] {
            b"RIFF" | b"LIST" => chunk + 12,
            name if is_name(name) => chunk + 8 + little_endian(&head[4..]).next_multiple_of(2),
            _ => return Ok(None),
        };
        if end > position {
            // The name of a chunk with a packet starts with the number of its stream.
            return Ok(head[..2].iter().all(u8::is_ascii_digit).then_some(chunk));
        }
        chunk = end;
    }
}

/// Whether these bytes are a plausible name for a chunk or a box.
pub(super) fn is_name(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b' ')
}

/// Whether a transport or program stream is intact from one packet of stream `id` to another.
pub(super) fn is_intact(
    bytes: &mut Bytes,
    format: &str,
    id: i32,
    span: Range<u64>,
) -> Result<bool, Fault> {
    if format != "mpegts" {
        return has_unbroken_packs(bytes, span);
    }
    for (stride, lead) in TRANSPORT_LAYOUTS {
        if has_unbroken_counter(bytes, id as u64, span.start + lead..span.end + lead, stride)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a transport stream is damaged after the packet of stream `id` at `start`. Bad bytes with
/// no packets after them are junk or a truncated end, and not damage.
pub(super) fn breaks_after(bytes: &mut Bytes, id: i32, start: u64) -> Result<bool, Fault> {
    let (size, mut ends_with_packets) = (bytes.size().unwrap_or(0), false);
    for (stride, lead) in TRANSPORT_LAYOUTS {
        let last = size.saturating_sub(if stride == 204 { 204 } else { 188 });
        let before = last.saturating_sub(stride as u64);
        if size > 0 && [bytes.array(before)?, bytes.array(last)?] == [[TRANSPORT_SYNC]; 2] {
            if has_unbroken_counter(bytes, id as u64, start + lead..last, stride)? {
                return Ok(false);
            }
            ends_with_packets = true;
        }
    }
    Ok(ends_with_packets)
}

/// Whether another transport stream was concatenated between two packets of stream `id`. A muxer
/// starts with the program association table, and starts the continuity counters of that table and
/// of `id` at zero.
pub(super) fn has_join(bytes: &mut Bytes, id: i32, span: Range<u64>) -> Result<bool, Fault> {
    for (stride, lead) in TRANSPORT_LAYOUTS {
        let mut has_new_table = false;
        for position in (span.start + lead..=span.end + lead).step_by(stride) {
            let head = bytes.array::<4>(position)?;
            let (stream, is_first) = (big_endian(&head[1..3]) & 0x1fff, head[3] & 15 == 0);
            if head[0] != TRANSPORT_SYNC {
                break;
            } else if position == span.end + lead && stream == id as u64 {
                return Ok(has_new_table && is_first);
            }
            has_new_table |= stream == 0 && is_first;
        }
    }
    Ok(false)
}

fn has_unbroken_counter(
    bytes: &mut Bytes,
    id: u64,
    span: Range<u64>,
    stride: usize,
) -> Result<bool, Fault> {
    let mut last = None;
    for position in (span.start..=span.end).step_by(stride) {
        let head = bytes.array::<6>(position)?;
        if head[0] != TRANSPORT_SYNC || head[1] & 0x80 != 0 {
            return Ok(false);
        }
        if big_endian(&head[1..3]) & 0x1fff == id && head[3] & 0x10 != 0 {
            let is_announced = head[3] & 0x20 != 0 && head[4] > 0 && head[5] & 0x80 != 0;
            let step = last.replace(head[3]).map_or(1, |last| head[3].wrapping_sub(last) & 15);
            if step != 1 && !is_announced {
                return Ok(false);
            }
        }
    }
    Ok(span.end.saturating_sub(span.start).is_multiple_of(stride as u64))
}

/// Whether the units of a program stream, which each state their size, form an unbroken chain over
/// `span`.
fn has_unbroken_packs(bytes: &mut Bytes, span: Range<u64>) -> Result<bool, Fault> {
    let mut position = span.start;
    while position < span.end {
        position += match bytes.array::<14>(position)? {
            [0, 0, 1, 0xba, version, .., stuffing] if version >> 6 == 1 => {
                14 + u64::from(stuffing & 7)
            }
            [0, 0, 1, 0xba, ..] => 12,
            [0, 0, 1, 0xb9, ..] => 4,
            [0, 0, 1, 0xbb..=0xff, high, low, ..] => 6 + big_endian(&[high, low]),
            _ => return Ok(false),
        };
    }
    Ok(position == span.end)
}
