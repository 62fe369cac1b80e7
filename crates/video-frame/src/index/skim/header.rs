//! Reading the part of a Matroska file that comes before its first cluster.

use super::reader::{Reader, end_of, unexpected};
use crate::error::Fault;
use crate::index::ebml::{
    BESIDE_CLUSTERS, CLUSTER, Element, FILE_HEADER, INFO, SEGMENT, TRACK_ENTRY, TRACK_NUMBER,
    TRACKS,
};

const DEFAULT_DURATION: u64 = 0x23_e383;
const TRACK_TIMESTAMP_SCALE: u64 = 0x23_314f;
const CODEC_DELAY: u64 = 0x56aa;
const CONTENT_ENCODINGS: u64 = 0x6d80;
const VIDEO: u64 = 0xe0;
const FRAME_RATE: u64 = 0x23_83e3;
/// FFmpeg refuses a file with more streams.
const MAX_TRACKS: usize = 1000;

#[derive(Debug)]
pub(super) struct Header {
    pub(super) first_cluster: u64,
    /// The size of the file.
    pub(super) end: u64,
    /// Whether the segment's size is unknown, in which case the sizes of its clusters may be
    /// unknown too.
    pub(super) is_live: bool,
    pub(super) tracks: Vec<Track>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Track {
    pub(super) number: u64,
    /// In nanoseconds; zero if the track states none.
    pub(super) default_duration: u64,
    /// Whether the demuxer changes the bytes or the timestamps of this track's blocks.
    pub(super) is_transformed: bool,
}

impl Header {
    /// Reads the header of a file of `size` bytes. Fails if the file is truncated, or has anything
    /// after its segment.
    pub(super) fn read(reader: &mut Reader<'_>, size: u64) -> Result<Self, Fault> {
        let first = reader.element(0, size)?;
        let segment = reader.element(end_of(first)?, size)?;
        if [first.id, segment.id] != [FILE_HEADER, SEGMENT] || segment.end.unwrap_or(size) != size {
            return Err(unexpected(segment));
        }
        let (mut position, mut tracks) = (segment.start, Vec::new());
        loop {
            let element = reader.element(position, size)?;
            match element.id {
                CLUSTER => break,
                TRACKS => reader.children(element, |reader, entry| {
                    if tracks.len() > MAX_TRACKS {
                        return Err(unexpected(entry));
                    } else if entry.id == TRACK_ENTRY {
                        tracks.push(Track::read(reader, entry)?);
                    }
                    Ok(())
                })?,
                id if id == INFO || BESIDE_CLUSTERS.contains(&id) => {}
                _ => return Err(unexpected(element)),
            }
            position = end_of(element)?;
        }
        Ok(Self { first_cluster: position, end: size, is_live: segment.end.is_none(), tracks })
    }
}

impl Track {
    fn read(reader: &mut Reader<'_>, entry: Element) -> Result<Self, Fault> {
        let (mut track, mut has_frame_rate) = (Self::default(), false);
        reader.children(entry, |reader, field| {
            match field.id {
                TRACK_NUMBER => track.number = reader.unsigned(field)?,
                DEFAULT_DURATION => track.default_duration = reader.unsigned(field)?,
                CONTENT_ENCODINGS => track.is_transformed = true,
                CODEC_DELAY => track.is_transformed |= reader.unsigned(field)? != 0,
                TRACK_TIMESTAMP_SCALE => {
                    let ones = [1_f32.to_bits().into(), 1_f64.to_bits()];
                    track.is_transformed |= !ones.contains(&reader.unsigned(field)?);
                }
                VIDEO => reader.children(field, |_, field| {
                    has_frame_rate |= field.id == FRAME_RATE;
                    Ok(())
                })?,
                _ => {}
            }
            Ok(())
        })?;
        // FFmpeg then takes the default duration from this obsolete field.
        track.is_transformed |= has_frame_rate && track.default_duration == 0;
        Ok(track)
    }
}
