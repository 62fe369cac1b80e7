//! Checking the element structure of Matroska and WebM.

use super::File;
use crate::endian::big_endian;
use crate::error::Fault;
use crate::index::ebml::{
    self, BESIDE_CLUSTERS, BLOCK, BLOCK_GROUP, CLUSTER, Element, FILE_HEADER, INFO, SEGMENT,
    SIMPLE_BLOCK, TRACK_ENTRY, TRACK_NUMBER, TRACKS,
};

const BLOCKS: [u64; 2] = [BLOCK, SIMPLE_BLOCK];
/// The other elements of a file, of a segment, of a cluster and of a block group.
const OTHERS: [u64; 17] = [
    FILE_HEADER,
    INFO,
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

fn element(file: &mut File, position: u64) -> Result<Option<Element>, Fault> {
    Ok(Element::parse(file.bytes(position)?, position))
}

/// The track number of the block whose contents start at `position`.
fn track_number(file: &mut File, position: u64) -> Result<Option<u64>, Fault> {
    Ok(ebml::number(file.bytes(position)?).map(|(number, _)| number))
}

fn starts_a_file(file: &mut File, position: u64) -> Result<bool, Fault> {
    Ok(big_endian(file.slice(position, 4)?) == FILE_HEADER)
}

/// `found` has the position of each block that the demuxer returned for the stream, in ascending
/// order.
pub(super) fn first_break(file: &mut File, found: &[u64], end: u64) -> Result<Option<u64>, Fault> {
    let Some(&first) = found.first() else { return Ok(None) };
    let our_track = track_number(file, first)?;
    let (mut position, mut end, mut tracks, mut end_of_tracks) = (0, end, Vec::new(), 0);
    let mut cluster = None;
    while position < end {
        let Some(element) = element(file, position)? else {
            // A header can take 12 bytes, and may itself be cut short.
            return Ok((position + 12 <= file.size).then_some(position));
        };
        if element.id == CLUSTER {
            // If this cluster starts inside the previous one, bytes are missing from the previous
            // one.
            if let Some((start, _)) = cluster.filter(|&(_, end)| position < end) {
                return Ok(Some(start));
            }
            cluster = element.end.map(|end| (position, end));
        }
        let is_entered = [SEGMENT, CLUSTER, TRACKS, TRACK_ENTRY, BLOCK_GROUP].contains(&element.id);
        let is_valid = match (element.id, element.end) {
            (SEGMENT | CLUSTER, None) => true,
            (_, None) => false,
            (SEGMENT, Some(segment_end)) => {
                // What follows the segment is junk, unless it is another file. A writer that failed
                // leaves the segment's size at zero.
                let is_last = !starts_a_file(file, segment_end)?;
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
                let track = track_number(file, element.start)?;
                let is_of_another =
                    track != our_track && track.is_some_and(|at| tracks.contains(&at));
                is_of_another
                    || found.binary_search(&element.start).is_ok()
                    || block_end > file.size && found.last() < Some(&position)
            }
            (id, Some(_)) => is_entered || OTHERS.contains(&id) || BESIDE_CLUSTERS.contains(&id),
        };
        if !is_valid {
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

/// How many blocks of the stream lie between two that the demuxer found, whose contents start at
/// `before` and `after`; `None` unless the elements' sizes still lead from one to the other.
pub(super) fn blocks_between(
    file: &mut File,
    [before, after]: [u64; 2],
    has_other_streams: bool,
) -> Result<Option<u64>, Fault> {
    let our_track = track_number(file, before)?;
    let mut previous = None;
    // A block's header is a byte of ID, and a size of up to eight bytes.
    for position in (before.saturating_sub(9)..before).rev() {
        let block = element(file, position)?;
        previous = previous.or(block.filter(|of| BLOCKS.contains(&of.id) && of.start == before));
    }
    let (mut next, mut count) = (previous.and_then(|block| block.end), 0);
    while let Some(position) = next.filter(|&position| position < after) {
        let Some(element) = element(file, position)? else { break };
        if element.start == after {
            return Ok(Some(count));
        } else if BLOCKS.contains(&element.id) {
            let is_ours = !has_other_streams || track_number(file, element.start)? == our_track;
            count += u64::from(is_ours);
        }
        let is_entered = [SEGMENT, CLUSTER, BLOCK_GROUP].contains(&element.id);
        next = if is_entered { Some(element.start) } else { element.end };
    }
    Ok(None)
}

pub(super) fn is_truncated(file: &mut File) -> Result<bool, Fault> {
    let mut position = 0;
    while position < file.size {
        let Some(element) = element(file, position)? else {
            // Either junk follows the end of the data, or the file ends within a cluster's or a
            // block's header.
            return Ok(
                position + 12 > file.size && matches!(file.bytes(position)?, [0x1f | 0x80..])
            );
        };
        let is_known =
            [&[SEGMENT, CLUSTER, TRACKS, BLOCK_GROUP][..], &BLOCKS, &OTHERS, &BESIDE_CLUSTERS]
                .concat()
                .contains(&element.id);
        if !is_known {
            return Ok(false);
        }
        match (element.id, element.end) {
            (SEGMENT, Some(end)) if end > element.start => {
                if !starts_a_file(file, end)? {
                    return Ok(end > file.size);
                }
                position = end;
            }
            (_, end) => position = end.unwrap_or(element.start),
        }
    }
    Ok(position > file.size)
}
