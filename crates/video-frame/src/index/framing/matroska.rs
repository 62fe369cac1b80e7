//! The elements of Matroska and WebM.

use super::File;
use crate::endian::big_endian;
use crate::error::Fault;

const FILE_HEADER: u32 = 0x1a45_dfa3;
const SEGMENT: u64 = 0x1853_8067;
const CLUSTER: u64 = 0x1f43_b675;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK_ENTRY: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCKS: [u64; 2] = [0xa1, 0xa3];
/// The other elements of a file, of a segment, of a cluster and of a block group.
const OTHERS: [u64; 24] = [
    FILE_HEADER as u64,
    0x114d_9b74,
    0x1549_a966,
    0x1c53_bb6b,
    0x1254_c367,
    0x1043_a770,
    0x1941_a469,
    0xec,
    0xbf,
    0xe7,
    0x5854,
    0xa7,
    0xab,
    0xaf,
    0xa2,
    0x75a1,
    0x75a2,
    0x9b,
    0xfa,
    0xfb,
    0xfd,
    0xa4,
    0x8e,
    0xc8,
];

struct Element {
    id: u64,
    /// Where its contents start.
    start: u64,
    /// A live recording leaves the end of a segment or a cluster open.
    end: Option<u64>,
}

/// A number whose leading zeros count its further bytes, and how many bytes it has.
fn number(file: &mut File, position: u64) -> Result<Option<(u64, u32)>, Fault> {
    let word = u64::from_be_bytes(file.bytes(position)?);
    let len = word.leading_zeros() + 1;
    Ok((len <= 8).then(|| (word >> (64 - 8 * len), len)))
}

fn without_length_marker((number, len): (u64, u32)) -> u64 {
    number & ((1 << (7 * len)) - 1)
}

fn element(file: &mut File, position: u64) -> Result<Option<Element>, Fault> {
    let Some((id, id_len @ ..=4)) = number(file, position)? else { return Ok(None) };
    let position = position + u64::from(id_len);
    Ok(number(file, position)?.map(|size| {
        let (start, len) = (position + u64::from(size.1), without_length_marker(size));
        Element { id, start, end: (len + 1 < 1 << (7 * size.1)).then_some(start + len) }
    }))
}

/// `found` has the position of each block that the demuxer gave for the stream, rising.
pub(super) fn first_break(file: &mut File, found: &[u64], end: u64) -> Result<Option<u64>, Fault> {
    let Some(&first) = found.first() else { return Ok(None) };
    let our_track = number(file, first)?.map(without_length_marker);
    let (mut position, mut end, mut tracks, mut end_of_tracks) = (0, end, Vec::new(), 0);
    let mut cluster = None;
    while position < end {
        let Some(element) = element(file, position)? else {
            // A header can take 12 bytes, and may itself be cut short.
            return Ok((position + 12 <= file.size).then_some(position));
        };
        if element.id == CLUSTER {
            // Bytes were taken out of the cluster before if this one starts within it.
            if let Some((start, _)) = cluster.filter(|&(_, end)| position < end) {
                return Ok(Some(start));
            }
            cluster = element.end.map(|end| (position, end));
        }
        let is_entered = [SEGMENT, CLUSTER, TRACKS, TRACK_ENTRY, BLOCK_GROUP].contains(&element.id);
        let is_sound = match (element.id, element.end) {
            (SEGMENT | CLUSTER, None) => true,
            (_, None) => false,
            (SEGMENT, Some(segment_end)) => {
                // What follows the segment is junk, unless it is another file. A writer that failed
                // leaves the segment's size at zero.
                let is_last = file.bytes(segment_end)? != FILE_HEADER.to_be_bytes();
                if is_last && segment_end > element.start {
                    end = end.min(segment_end);
                }
                true
            }
            (TRACKS, Some(tracks_end)) => {
                end_of_tracks = tracks_end;
                true
            }
            (id, Some(element_end)) if position < end_of_tracks => {
                if id == TRACK_NUMBER {
                    let digits =
                        file.slice(element.start, 8.min(element_end - element.start) as _)?;
                    tracks.push(big_endian(digits));
                }
                true
            }
            (id, Some(block_end)) if BLOCKS.contains(&id) => {
                let track = number(file, element.start)?.map(without_length_marker);
                let is_of_another =
                    track != our_track && track.is_some_and(|at| tracks.contains(&at));
                is_of_another
                    || found.binary_search(&element.start).is_ok()
                    || block_end > file.size && found.last() < Some(&position)
            }
            (id, Some(_)) => is_entered || OTHERS.contains(&id),
        };
        if !is_sound {
            return Ok((position + 12 <= file.size).then_some(position));
        }
        let next = element.end.filter(|_| !is_entered).unwrap_or(element.start);
        // An element with a damaged size swallows the blocks after it.
        let inside = found.get(found.partition_point(|&block| block <= element.start));
        if inside.is_some_and(|&block| block < next) {
            return Ok(Some(position));
        }
        position = next;
    }
    Ok(None)
}

pub(super) fn is_cut(file: &mut File) -> Result<bool, Fault> {
    let mut position = 0;
    while position < file.size {
        let Some(element) = element(file, position)? else {
            // Either other bytes follow the file, or it ends within a cluster's or a block's header.
            return Ok(
                position + 12 > file.size && matches!(file.bytes(position)?, [0x1f | 0x80..])
            );
        };
        let is_known = [&[SEGMENT, CLUSTER, TRACKS, BLOCK_GROUP][..], &BLOCKS, &OTHERS]
            .concat()
            .contains(&element.id);
        if !is_known {
            return Ok(false);
        }
        match (element.id, element.end) {
            (SEGMENT, Some(end)) if end > element.start => {
                if file.bytes(end)? != FILE_HEADER.to_be_bytes() {
                    return Ok(end > file.size);
                }
                position = end;
            }
            (_, end) => position = end.unwrap_or(element.start),
        }
    }
    Ok(position > file.size)
}
