//! Serialising a frame index.
//!
//! The format is: the magic string; the format version, as a little-endian `u32`; the [`Identity`]
//! and the [`IndexData`] in postcard's encoding; and a little-endian XXH3 hash of everything before
//! it.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::losses::MAX_LOST_FRAMES;
use super::{IndexData, PacketEntry};
use crate::bitstream::ParameterLog;
use crate::error::Fault;
use crate::ffmpeg;
use crate::source::Media;

const MAGIC: &[u8] = b"framestride index\n";
const VERSION: u32 = 2;
/// This version does not record truncation or losses, so the stream is scanned again.
const VERSION_WITHOUT_LOSSES: u32 = 1;
/// A file is identified by its size and by a hash of this many evenly spaced pieces. Every packet
/// is also compared with the index when it is read.
const PIECES: u64 = 9;
const PIECE_BYTES: usize = 32 << 10;
/// FFmpeg decodes nothing that is wider or taller.
const LARGEST_SIDE: usize = i32::MAX as usize;

/// The file, the stream and the FFmpeg version that an index is valid for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    file_size: Option<u64>,
    pieces: u64,
    stream: usize,
    ffmpeg: [u32; 2],
}

impl Identity {
    pub(crate) fn of(media: &Media, stream: usize) -> Result<Self, Fault> {
        let mut reader = media.connect()?;
        let (file_size, mut hasher) = (reader.size(), Xxh3Default::new());
        let last_start = file_size.unwrap_or(0).saturating_sub(PIECE_BYTES as u64);
        let mut buffer = vec![0; PIECE_BYTES];
        for piece in 0..PIECES {
            let start =
                (u128::from(last_start) * u128::from(piece) / u128::from(PIECES - 1)) as u64;
            let filled = reader.fill_at(&mut buffer, start)?;
            hasher.update(&buffer[..filled]);
        }
        Ok(Self { file_size, pieces: hasher.digest(), stream, ffmpeg: ffmpeg::versions() })
    }

    /// A string that distinguishes the file from other files, and from its own earlier versions.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{}-{:016x}", self.file_size.unwrap_or(0), self.pieces)
    }
}

pub(crate) fn encode(
    identity: &Identity,
    index_data: &IndexData<&[PacketEntry], &ParameterLog>,
) -> Vec<u8> {
    let header = [MAGIC, &VERSION.to_le_bytes()].concat();
    let mut bytes = postcard::to_extend(&(identity, index_data), header)
        .expect("a vector takes any plain data");
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

/// Whether an index can be written to `path` without destroying another kind of file, such as the
/// video itself.
pub(crate) fn may_replace(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    fs::metadata(path).map_or(true, |metadata| {
        metadata.is_file()
            && (metadata.len() == 0
                || File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                    && start == MAGIC)
    })
}

/// Deserialises an index; the error says why it is unusable. Returns `None` for a valid index that
/// must be rebuilt, because it has an earlier format or comes from another FFmpeg version, which
/// may split the file into different packets.
pub(crate) fn decode(bytes: &[u8], expected: &Identity) -> Result<Option<IndexData>, String> {
    const DAMAGED: &str = "it is damaged";
    let rest = bytes.strip_prefix(MAGIC).ok_or("it is not an index")?;
    let (version, rest) = rest.split_first_chunk().ok_or(DAMAGED)?;
    let version = u32::from_le_bytes(*version);
    if !(VERSION_WITHOUT_LOSSES..=VERSION).contains(&version) {
        return Err(format!("its format is version {version}, and this reads up to {VERSION}"));
    }
    let (body, checksum) = rest.split_last_chunk().ok_or(DAMAGED)?;
    if u64::from_le_bytes(*checksum) != xxh3_64(&bytes[..bytes.len() - checksum.len()]) {
        return Err(DAMAGED.into());
    }
    let (identity, index_data): (Identity, _) =
        postcard::take_from_bytes(body).map_err(|_| DAMAGED)?;
    if (identity.file_size, identity.pieces) != (expected.file_size, expected.pieces) {
        return Err("it is of another file, or the file has changed".into());
    } else if identity.stream != expected.stream {
        let (own, wanted) = (identity.stream, expected.stream);
        return Err(format!("it is of stream {own}, not of stream {wanted}"));
    } else if identity.ffmpeg != expected.ffmpeg || version == VERSION_WITHOUT_LOSSES {
        return Ok(None);
    }
    let index_data: IndexData = postcard::from_bytes(index_data).map_err(|_| DAMAGED)?;
    let lost: u64 = index_data.packets.iter().map(|packet| u64::from(packet.lost_before)).sum();
    if lost > MAX_LOST_FRAMES
        || !index_data.first.size.iter().all(|side| (1..=LARGEST_SIDE).contains(side))
    {
        Err(DAMAGED.into())
    } else {
        Ok(Some(index_data))
    }
}
