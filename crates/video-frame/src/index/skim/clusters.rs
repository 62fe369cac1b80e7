//! Listing one track's blocks in a stretch of a Matroska file, which is a range of consecutive
//! clusters.
//!
//! Every byte must belong to an element that is expected at its position. So no block can be
//! missed, and FFmpeg's demuxer, which skips what it cannot read, finds the same blocks.

use std::ops::Range;

use super::header::Header;
use super::heads::Abridgement;
use super::reader::{Reader, end_of, unexpected};
use crate::error::Fault;
use crate::index::ebml::{
    BESIDE_CLUSTERS, BLOCK, BLOCK_GROUP, CLUSTER, CRC, Element, SIMPLE_BLOCK, VOID, number,
};
use crate::limits::check_frames;

const TIMESTAMP: u64 = 0xe7;
/// The other elements that can come before a cluster's blocks: its position, the previous cluster's
/// size, a checksum and padding.
const CLUSTER_FIELDS: [u64; 4] = [0xa7, 0xab, CRC, VOID];
const BLOCK_DURATION: u64 = 0x9b;
const REFERENCE_BLOCK: u64 = 0xfb;
const REFERENCE_PRIORITY: u64 = 0xfa;
const DISCARD_PADDING: u64 = 0x75a2;
const BLOCK_ADDITIONS: u64 = 0x75a1;
const BLOCK_MORE: u64 = 0xa6;
const BLOCK_ADD_ID: u64 = 0xee;
const BLOCK_ADDITIONAL: u64 = 0xa5;

const KEY_FLAG: u8 = 0x80;
const RESERVED_FLAGS: u8 = 0x70;
const LACING_FLAGS: u8 = 0x06;
/// FFmpeg skips a larger block.
const MAX_BLOCK_BYTES: u64 = 256 << 20;

/// The track whose blocks are listed, and the header of its file.
pub(super) struct Target<'a> {
    pub(super) header: &'a Header,
    pub(super) track: u64,
    pub(super) abridgement: Abridgement,
}

pub(super) struct Block {
    /// The position of the block's track number, which FFmpeg reports as the packet's position.
    pub(super) position: u64,
    /// The position of its cluster.
    pub(super) cluster: u64,
    pub(super) timestamp: i64,
    /// In ticks; zero if the block states no duration.
    pub(super) duration: u64,
    /// The size of its packet.
    pub(super) size: u32,
    pub(super) is_key: bool,
    /// The range of [`Stretch::heads`] that holds its abridged packet.
    pub(super) head: Range<usize>,
}

#[derive(Default)]
pub(super) struct Stretch {
    pub(super) blocks: Vec<Block>,
    pub(super) heads: Vec<u8>,
    /// Where the next stretch starts.
    pub(super) end: u64,
    /// The end of the last block and the latest timestamp, over all tracks.
    pub(super) last_byte: u64,
    pub(super) latest: i64,
    /// Whether every byte was read, because that was faster.
    pub(super) was_read_through: bool,
}

/// A cluster's position and its timestamp.
type Cluster = (u64, i64);

impl Stretch {
    /// Reads the segment's children that start within `bytes`. An element must start at the first
    /// byte of that range.
    pub(super) fn read(
        reader: &mut Reader<'_>,
        target: &Target<'_>,
        bytes: Range<u64>,
    ) -> Result<Self, Fault> {
        let mut stretch = Self { end: bytes.start, ..Self::default() };
        while stretch.end < bytes.end {
            let element = reader.element(stretch.end, target.header.end)?;
            stretch.end = match element.id {
                CLUSTER if element.end.is_some() || target.header.is_live => {
                    stretch.read_cluster(reader, target, element)?
                }
                id if BESIDE_CLUSTERS.contains(&id) => end_of(element)?,
                _ => return Err(unexpected(element)),
            };
        }
        Ok(Self { was_read_through: reader.reads_through(), ..stretch })
    }

    /// Reads the cluster that starts at `self.end`, and returns where that cluster ends.
    fn read_cluster(
        &mut self,
        reader: &mut Reader<'_>,
        target: &Target<'_>,
        cluster: Element,
    ) -> Result<u64, Fault> {
        let (mut position, end) = (cluster.start, cluster.end.unwrap_or(target.header.end));
        let (mut time, mut has_blocks) = (None, false);
        while position < end {
            let child = reader.element(position, end)?;
            match (child.id, time) {
                (SIMPLE_BLOCK, Some(time)) => {
                    self.read_block(reader, target, child, (self.end, time))?;
                    has_blocks = true;
                }
                (BLOCK_GROUP, Some(time)) => {
                    self.read_group(reader, target, child, (self.end, time))?;
                    has_blocks = true;
                }
                // FFmpeg computes with timestamps in `f64`, so they must fit in 53 bits.
                (TIMESTAMP, None) => {
                    time = Some(reader.unsigned(child)? as i64).filter(|&time| time >> 53 == 0);
                }
                (id, _) if CLUSTER_FIELDS.contains(&id) && !has_blocks => {}
                // Only the children of a segment have four-byte IDs, so such an ID ends a cluster
                // of unknown size.
                (id, _) if id >> 24 != 0 && cluster.end.is_none() => break,
                _ => return Err(unexpected(child)),
            }
            position = end_of(child)?;
        }
        Ok(position)
    }

    fn read_group(
        &mut self,
        reader: &mut Reader<'_>,
        target: &Target<'_>,
        group: Element,
        cluster: Cluster,
    ) -> Result<(), Fault> {
        let (earlier, mut blocks, mut duration, mut is_key) = (self.blocks.len(), 0, 0, true);
        reader.children(group, |reader, child| {
            match child.id {
                BLOCK => {
                    self.read_block(reader, target, child, cluster)?;
                    blocks += 1;
                }
                BLOCK_DURATION => duration = reader.unsigned(child)?,
                REFERENCE_BLOCK | REFERENCE_PRIORITY | DISCARD_PADDING | CRC => {
                    reader.unsigned(child)?;
                    is_key &= child.id != REFERENCE_BLOCK;
                }
                BLOCK_ADDITIONS => check_additions(reader, child)?,
                _ => return Err(unexpected(child)),
            }
            Ok(())
        })?;
        if let Some(block) = self.blocks.get_mut(earlier) {
            (block.duration, block.is_key) = (duration, is_key);
        }
        if blocks == 1 { Ok(()) } else { Err(unexpected(group)) }
    }

    fn read_block(
        &mut self,
        reader: &mut Reader<'_>,
        target: &Target<'_>,
        block: Element,
        (cluster, cluster_time): Cluster,
    ) -> Result<(), Fault> {
        let (position, end) = (block.start, end_of(block)?);
        let (track, len) = number(reader.bytes(position)?).ok_or_else(|| unexpected(block))?;
        let [high, low, flags] = reader.bytes(position + u64::from(len))?;
        let timestamp = cluster_time + i64::from(i16::from_be_bytes([high, low]));
        let start = position + u64::from(len) + 3;
        if start > end || end - position > MAX_BLOCK_BYTES || flags & RESERVED_FLAGS != 0 {
            return Err(unexpected(block));
        }
        (self.last_byte, self.latest) = (end, self.latest.max(timestamp));
        if track != target.track {
            let is_known = target.header.tracks.iter().any(|other| other.number == track);
            return if is_known { Ok(()) } else { Err(unexpected(block)) };
        }
        // FFmpeg splits a laced block into several packets, and drops an empty block.
        if flags & LACING_FLAGS != 0 || start == end || timestamp < 0 {
            return Err(unexpected(block));
        }
        let head_start = self.heads.len();
        target.abridgement.append(reader, start..end, &mut self.heads)?;
        self.blocks.push(Block {
            position,
            cluster,
            timestamp,
            duration: 0,
            size: (end - start) as u32,
            is_key: flags & KEY_FLAG != 0,
            head: head_start..self.heads.len(),
        });
        check_frames(self.blocks.len(), "video")
    }
}

/// Validates a block's additions, such as an alpha plane, because FFmpeg drops a block whose
/// additions are malformed.
fn check_additions(reader: &mut Reader<'_>, additions: Element) -> Result<(), Fault> {
    reader.children(additions, |reader, more| match more.id {
        BLOCK_MORE => reader.children(more, |reader, field| match field.id {
            BLOCK_ADD_ID => reader.unsigned(field).map(drop),
            BLOCK_ADDITIONAL => Ok(()),
            _ => Err(unexpected(field)),
        }),
        _ => Err(unexpected(more)),
    })
}
