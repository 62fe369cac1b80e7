//! Abridging a packet to the bytes that a scan examines.
//!
//! The result is still a well-formed packet, and the parsers report the same for it as for the
//! whole packet.

use std::ops::Range;

use super::reader::Reader;
use crate::endian::big_endian;
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Demuxer};

/// This many bytes are enough for a picture's type and its picture order count.
const HEAD_BYTES: u64 = 64;
/// An H.264 reference picture can reset the picture order count at the end of its slice header.
/// FFmpeg's parser reads this many bytes to find out.
const H264_REFERENCE_BYTES: u64 = 1000;
/// Limits the memory that the abridged packets of one stretch take.
const MAX_KEPT_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) enum Abridgement {
    /// Keeps the start of each H.264 or HEVC NAL unit. Each unit has a length prefix of
    /// `length_bytes` bytes.
    Units { codec: CodecId, length_bytes: usize },
    /// Keeps the packet's first bytes, and its last byte, which marks a VP9 superframe.
    Ends,
}

impl Abridgement {
    /// Returns `None` if a scan needs every byte of the packets, to find start codes or to verify
    /// checksums. It is also `None` for ProRes, because the demuxer adds a header to those packets.
    pub(super) fn of(demuxer: &Demuxer) -> Option<Self> {
        match demuxer.info().codec {
            codec @ (CodecId::H264 | CodecId::HEVC) => {
                Some(Self::Units { codec, length_bytes: demuxer.syntax()?.length_bytes()? })
            }
            CodecId::VP8 | CodecId::VP9 | CodecId::AV1 => Some(Self::Ends),
            CodecId::PRORES => None,
            _ => demuxer.info().is_intra_only.then_some(Self::Ends),
        }
    }

    /// Appends to `heads` the abridged form of the packet in this range of the file.
    pub(super) fn append(
        self,
        reader: &mut Reader<'_>,
        Range { mut start, end }: Range<u64>,
        heads: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let Self::Units { codec, length_bytes } = self else {
            let len = HEAD_BYTES.min(end - start);
            keep(reader, start, len, heads)?;
            return keep(reader, end - 1, u64::from(start + len < end), heads);
        };
        while start < end {
            let bytes = reader.slice(start, length_bytes + 1)?;
            let (len, header) = (big_endian(&bytes[..length_bytes]), bytes[length_bytes]);
            start += length_bytes as u64;
            if len == 0 || start + len > end {
                return Err(Fault::content(format!("the unit at byte {start} is malformed")));
            }
            let kept = len.min(bytes_needed(codec, header));
            heads.extend(&kept.to_be_bytes()[8 - length_bytes..]);
            keep(reader, start, kept, heads)?;
            start += len;
        }
        Ok(())
    }
}

/// How many bytes of a NAL unit to keep. Slices and filler data are shortened; parameter sets and
/// SEI messages are kept whole.
fn bytes_needed(codec: CodecId, header: u8) -> u64 {
    match codec {
        CodecId::H264 => match header & 0x1f {
            1 if header >> 5 != 0 => H264_REFERENCE_BYTES,
            1..=5 | 12 => HEAD_BYTES,
            _ => u64::MAX,
        },
        _ if matches!(header >> 1, ..32 | 38) => HEAD_BYTES,
        _ => u64::MAX,
    }
}

fn keep(reader: &mut Reader<'_>, start: u64, len: u64, heads: &mut Vec<u8>) -> Result<(), Fault> {
    if heads.len() as u64 + len > MAX_KEPT_BYTES {
        return Err(Fault::content("a cluster is too large"));
    }
    heads.extend_from_slice(reader.slice(start, len as usize)?);
    Ok(())
}
