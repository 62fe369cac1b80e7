//! The packets of MPEG transport streams and program streams.

use super::{File, PIECE_BYTES};
use crate::container_headers::program_unit_size;
use crate::error::Fault;

const SYNC: u8 = 0x47;
/// The possible distances between 188-byte packets: plain, with a timecode, or with parity bytes.
const TRANSPORT_STRIDES: [u64; 3] = [188, 192, 204];
const PACK_START: [u8; 4] = [0, 0, 1, 0xba];
/// The largest size of a pack in a program stream.
const MAX_PACK_BYTES: u64 = 0x1_0020;

/// Finds the first malformed transport packet. Packets that are missing entirely leave the framing
/// intact, and show in the continuity counters instead.
///
/// `id` is the stream's PID, and `found` has the position of each packet that the demuxer returned
/// for it.
pub(super) fn first_break_in_transport_stream(
    file: &mut File,
    id: i32,
    found: &[u64],
    end: u64,
) -> Result<Option<u64>, Fault> {
    let Some((mut position, stride)) = first_transport_packet(file)? else { return Ok(None) };
    // A recording may join a broadcast in the middle of a picture, and that partial picture is not
    // a lost frame.
    let end = last_transport_packet(file)?.map_or(end, |(last, _)| end.min(last + 1));
    let (mut has_joined, second) = (None, found.get(1).copied().unwrap_or(0));
    while position < end && position + 188 <= file.size {
        let packet: [u8; 188] = file.bytes(position)?;
        let is_ours = stream_id(&packet) == id;
        let starts_a_picture = is_ours && packet[1] & 0x40 != 0;
        let payload = 4 + if packet[3] & 0x20 != 0 { 1 + usize::from(packet[4]) } else { 0 };
        let has_a_header = packet.get(payload..).is_some_and(|of| of.starts_with(&[0, 0, 1]));
        let is_first = is_ours && has_joined.is_none();
        let was_dropped = is_first && found.first().is_some_and(|&at| at >= position + stride);
        if packet[0] != SYNC || starts_a_picture && (!has_a_header || was_dropped) {
            return Ok((has_joined != Some(true) || position > second).then_some(position));
        }
        has_joined = if is_first { Some(!starts_a_picture) } else { has_joined };
        position += stride;
    }
    Ok(None)
}

fn stream_id(packet: &[u8]) -> i32 {
    (u16::from_be_bytes([packet[1], packet[2]]) & 0x1fff).into()
}

/// The position of the first sync byte, and the distance to the next.
fn first_transport_packet(file: &mut File) -> Result<Option<(u64, u64)>, Fault> {
    for position in file.find_all(&[SYNC], 0, 204)? {
        for stride in TRANSPORT_STRIDES {
            if [file.bytes(position + stride)?, file.bytes(position + 2 * stride)?] == [[SYNC]; 2] {
                return Ok(Some((position, stride)));
            }
        }
    }
    Ok(None)
}

pub(super) fn is_transport_stream_truncated(file: &mut File) -> Result<bool, Fault> {
    let Some((last, stride)) = last_transport_packet(file)? else { return Ok(true) };
    // Anything other than a sync byte after the last whole packet is appended junk.
    Ok(last + stride < file.size && file.bytes(last + stride)? == [SYNC])
}

/// Whether a transport stream may be truncated at a packet boundary in the middle of a picture. The
/// last packet of a complete picture nearly always has spare room, which is filled with stuffing.
pub(super) fn may_end_within_a_picture(file: &mut File, id: i32) -> Result<bool, Fault> {
    const MAX_PACKETS_BACK: u64 = 4096;
    let Some((last, stride)) = last_transport_packet(file)? else { return Ok(true) };
    let count = (last / stride).min(MAX_PACKETS_BACK);
    let tail = file.slice(last - count * stride, (count * stride) as usize + 5)?;
    let is_ours =
        |header: &&[u8]| header[0] != SYNC || stream_id(header) == id && header[3] & 0x10 != 0;
    // An adaptation field of 1 or 7 bytes holds only flags, or flags and the clock reference, so it
    // has no stuffing.
    Ok(tail.chunks(stride as usize).rfind(is_ours).is_none_or(|header| {
        header[0] != SYNC || header[3] & 0x20 == 0 || [1, 7].contains(&header[4])
    }))
}

/// The position of the last whole packet's sync byte, and the distance between packets.
fn last_transport_packet(file: &mut File) -> Result<Option<(u64, u64)>, Fault> {
    const MAX_JUNK_BYTES: u64 = 4096;
    let syncs = file.find_in_tail(&[SYNC], MAX_JUNK_BYTES + 4 * 204)?;
    let ends_a_row = |&(last, stride): &(u64, u64)| {
        let has_sync = |back| last.checked_sub(back * stride).is_some_and(|at| syncs.contains(&at));
        last + 188 <= file.size && (1..4).all(has_sync)
    };
    let candidates =
        syncs.iter().rev().flat_map(|&last| TRANSPORT_STRIDES.map(|stride| (last, stride)));
    Ok(candidates.into_iter().find(ends_a_row))
}

/// Follows a program stream's packets from `position` to `end`. The inner error is the position
/// where the chain of packets breaks.
fn follow(file: &mut File, mut position: u64, end: u64) -> Result<Result<u64, u64>, Fault> {
    while position < end {
        position += match program_unit_size(file.bytes(position)?) {
            Some(size) => size,
            None => {
                // Video CDs have 20 zero bytes after some packets, and whole sectors of zeros.
                let mut zeros = 0;
                while position + zeros < file.size && file.bytes(position + zeros)? == [0] {
                    zeros += 1;
                }
                match zeros {
                    _ if position + zeros >= file.size => zeros,
                    3..=22 | 2048.. => zeros - 2,
                    _ => return Ok(Err(position)),
                }
            }
        };
    }
    Ok(Ok(position))
}

pub(super) fn first_break_in_program_stream(
    file: &mut File,
    end: u64,
) -> Result<Option<u64>, Fault> {
    let Some(&start) = file.find_all(&PACK_START, 0, PIECE_BYTES)?.first() else { return Ok(None) };
    Ok(follow(file, start, end)?.err().filter(|position| position + 4 <= file.size))
}

/// Whether a program stream's clock is at zero in its first pack, as it is where a muxer starts.
pub(super) fn starts_at_time_zero(file: &mut File) -> Result<bool, Fault> {
    // The set bits are the marker bits of MPEG-1 and of MPEG-2.
    Ok(matches!(file.bytes(0)?, [0, 0, 1, 0xba, 0x21, 0, 1, 0] | [0, 0, 1, 0xba, 0x44, 0, 4, 0]))
}

pub(super) fn is_program_stream_truncated(file: &mut File) -> Result<bool, Fault> {
    let packs = file.find_in_tail(&PACK_START, MAX_PACK_BYTES)?;
    let Some(&last) = packs.last() else { return Ok(false) };
    Ok(match follow(file, last, file.size)? {
        Ok(end) => end > file.size,
        Err(position) => position + 4 > file.size && file.bytes(position)? == [0],
    })
}
