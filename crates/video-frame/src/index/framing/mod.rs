//! Checking a container's framing, which is the structure of headers and sizes around its packets.
//! FFmpeg's demuxers skip damage without reporting it.

mod asf;
mod avi;
mod flv;
mod matroska;
mod mp4;
mod mpeg;
mod mxf;
mod ogg;
mod truncation;

pub(crate) use self::truncation::is_truncated;
pub(super) use self::truncation::may_end_within_a_picture;
use super::PacketEntry;
use crate::error::Fault;
use crate::ffmpeg::StreamInfo;
use crate::progress::{Stage, report};
use crate::source::{Media, ReadAt};

/// Headers are small and often close together, so the file is read in pieces of this size.
const PIECE_BYTES: usize = 4096;
/// More trailing bytes than this are treated as the remains of packets, and not as junk.
const MAX_JUNK_BYTES: usize = 4096;

/// The position of the first damage before byte `end` that may have lost packets of the stream.
/// Truncation does not count as such damage. `packets` are those that the demuxer found.
pub(super) fn first_break(
    media: &Media,
    info: &StreamInfo,
    packets: &[PacketEntry],
    end: u64,
) -> Result<Option<u64>, Fault> {
    let Some(mut file) = File::open(media)? else { return Ok(None) };
    let end = end.min(file.size);
    let found = || {
        let mut positions = Vec::from_iter(packets.iter().map(|packet| packet.position as u64));
        positions.sort_unstable();
        positions
    };
    match info.format_name() {
        "matroska" => matroska::first_break(&mut file, &found(), end),
        "flv" => flv::first_break(&mut file, &found(), end),
        "avi" => avi::first_break(&mut file, end),
        "asf" => asf::first_break(&mut file, info.id, end),
        "mxf" => mxf::first_break(&mut file, end),
        "mov" => mp4::first_break(&mut file, end),
        "mpegts" => mpeg::first_break_in_transport_stream(&mut file, info.id, &found(), end),
        "mpeg" => mpeg::first_break_in_program_stream(&mut file, end),
        "ogg" => ogg::first_break(&mut file, end),
        _ => Ok(None),
    }
}

/// How many of the stream's packets the demuxer skipped in all, just before the packets `breaks`;
/// `None` if the container's remains do not tell.
pub(super) fn skipped_packets(
    media: &Media,
    info: &StreamInfo,
    packets: &[PacketEntry],
    breaks: &[usize],
) -> Result<Option<u64>, Fault> {
    let Some(mut file) = File::open(media)? else { return Ok(None) };
    let mut total = 0;
    for &after in breaks {
        if after == 0 || info.format_name() != "matroska" {
            return Ok(None);
        }
        let blocks = [after - 1, after].map(|at| packets[at].position as u64);
        match matroska::blocks_between(&mut file, blocks, info.has_other_streams)? {
            Some(count) => total += count,
            None => return Ok(None),
        }
    }
    Ok(Some(total))
}

/// Whether the file may have been cut out of a longer one at an arbitrary byte, so that its first
/// picture is incomplete.
pub(super) fn may_start_within_a_picture(media: &Media, info: &StreamInfo) -> Result<bool, Fault> {
    match File::open(media)? {
        Some(mut file) if info.format == "mpeg" => Ok(!mpeg::starts_at_time_zero(&mut file)?),
        _ => Ok(info.is_elementary),
    }
}

/// A buffered reader for a file's headers.
struct File {
    reader: Box<dyn ReadAt>,
    size: u64,
    piece: Vec<u8>,
    piece_start: u64,
}

impl File {
    /// Returns `None` if the file's size is unknown.
    fn open(media: &Media) -> Result<Option<Self>, Fault> {
        let mut reader = media.connect()?;
        Ok(reader.size().map(|size| Self { reader, size, piece: Vec::new(), piece_start: 0 }))
    }

    /// The `len` bytes at `position`. Bytes beyond the end of the file read as zeros.
    fn slice(&mut self, position: u64, len: usize) -> Result<&[u8], Fault> {
        let offset = position.checked_sub(self.piece_start).and_then(|at| usize::try_from(at).ok());
        if let Some(offset) = offset.filter(|at| at.saturating_add(len) <= self.piece.len()) {
            return Ok(&self.piece[offset..][..len]);
        }
        report(Stage::Waiting, 0, None)?;
        self.piece.clear();
        let mut piece = vec![0; len.max(PIECE_BYTES)];
        if position < self.size {
            self.reader.fill_at(&mut piece, position)?;
        }
        (self.piece, self.piece_start) = (piece, position);
        Ok(&self.piece[..len])
    }

    fn bytes<const LEN: usize>(&mut self, position: u64) -> Result<[u8; LEN], Fault> {
        Ok(self.slice(position, LEN)?.try_into().expect("the slice has this length"))
    }

    /// Where `magic` occurs in the last `len` bytes.
    fn find_in_tail(&mut self, magic: &[u8], len: u64) -> Result<Vec<u64>, Fault> {
        let start = self.size.saturating_sub(len);
        self.find_all(magic, start, (self.size - start) as usize)
    }

    /// Where `magic` occurs in the `len` bytes from `start`.
    fn find_all(&mut self, magic: &[u8], start: u64, len: usize) -> Result<Vec<u64>, Fault> {
        let offsets = memchr::memmem::find_iter(self.slice(start, len)?, magic);
        Ok(offsets.map(|offset| start + offset as u64).collect())
    }
}
