//! Checking MPEG transport and program streams for damage, and for joins between files.

use std::ops::Range;

use crate::audio::bytes::Bytes;
use crate::container_headers::program_unit_size;
use crate::endian::big_endian;
use crate::error::Fault;

const TRANSPORT_SYNC: u8 = 0x47;
/// The possible layouts of a transport stream: the distance between packets, and the offset from a
/// packet's position to its sync byte. Blu-ray puts four bytes before each packet, and some
/// receivers put sixteen after it.
const TRANSPORT_LAYOUTS: [(usize, u64); 4] = [(188, 0), (192, 4), (192, 0), (204, 0)];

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
        let Some(size) = program_unit_size(bytes.array(position)?) else { return Ok(false) };
        position += size;
    }
    Ok(position == span.end)
}
