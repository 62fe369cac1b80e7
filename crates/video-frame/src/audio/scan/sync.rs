//! Finding frames among tags and junk.

use std::ops::Range;

use super::xing::Xing;
use crate::audio::bytes::Bytes;
use crate::audio::headers::{FrameHeader, Framing};
use crate::audio::tags::tag_len;
use crate::error::Fault;

/// Junk can look like one frame header, but is very unlikely to look like this many in a row.
const FRAMES_TO_CONFIRM: usize = 4;
/// A file with more junk than this before its first frame is not considered a sound file.
const MAX_LEADING_JUNK: u64 = 4 << 20;

/// The result of searching for the next frame.
#[derive(Default)]
pub(super) struct Found {
    /// The position and the header of the next whole frame; `None` at the end of the file.
    pub(super) frame: Option<(u64, FrameHeader)>,
    /// The span of the bytes before it that are neither frames nor tags.
    pub(super) junk: Option<Range<u64>>,
    pub(super) has_tag: bool,
    /// Whether the file ends within a frame.
    pub(super) is_truncated: bool,
}

/// The next frame from `start` on. `kind` is the [`FrameHeader::kind`] of the frame that ends
/// there.
pub(super) fn next_frame(
    bytes: &mut Bytes,
    framing: Framing,
    start: u64,
    kind: Option<u32>,
) -> Result<Found, Fault> {
    let (mut found, mut position) = (Found::default(), start);
    loop {
        let head = bytes.get(position, Framing::HEADER_BYTES)?;
        if head.len() < Framing::HEADER_BYTES {
            found.is_truncated = found.junk.is_none() && head.first() == Some(&framing.sync_byte());
            return Ok(found);
        }
        if let Some(header) = framing.parse(head) {
            let is_expected = found.junk.is_none() && kind == Some(header.kind);
            if is_expected || is_confirmed(bytes, framing, position, kind)? {
                found.is_truncated = !bytes.reaches(position + u64::from(header.size))?;
                found.frame = (!found.is_truncated).then_some((position, header));
                return Ok(found);
            }
        }
        if let Some(len) = tag_len(&bytes.array(position)?) {
            (found.has_tag, position) = (true, position + len);
            continue;
        }
        let may_start = |byte: &u8| *byte == framing.sync_byte() || b"ITA".contains(byte);
        let next = bytes.find(position + 1, |bytes| bytes.iter().position(may_start))?;
        found.junk = Some(found.junk.map_or(position, |junk| junk.start)..next);
        position = next;
    }
}

/// Whether a run of frames starts at `position`. A short run counts if it starts with a Xing
/// header, or if a tag or the end of the file follows it.
fn is_confirmed(
    bytes: &mut Bytes,
    framing: Framing,
    mut position: u64,
    earlier_kind: Option<u32>,
) -> Result<bool, Fault> {
    if framing == Framing::Mpeg
        && let Some(header) = framing.parse(bytes.get(position, Framing::HEADER_BYTES)?)
        && Xing::parse(bytes.get(position, header.size as usize)?).is_some()
    {
        return Ok(true);
    }
    let mut kind = None;
    for count in 0..FRAMES_TO_CONFIRM {
        match framing.parse(bytes.get(position, Framing::HEADER_BYTES)?) {
            Some(header) if *kind.get_or_insert(header.kind) == header.kind => {
                position += u64::from(header.size);
            }
            _ if count == 0 => return Ok(false),
            _ if !bytes.reaches(position)? => return Ok(count > 2),
            _ if !bytes.reaches(position + 1)? => {
                return Ok(count > 1 || earlier_kind.is_none() || kind == earlier_kind);
            }
            _ => return Ok(tag_len(&bytes.array(position)?).is_some()),
        }
    }
    Ok(true)
}

/// Whether these bytes start a FLAC file, with its first block of metadata.
pub(super) fn starts_flac(bytes: &[u8]) -> bool {
    matches!(bytes, [b'f', b'L', b'a', b'C', 0 | 0x80, 0, 0, 34, ..])
}

pub(super) fn starts_wav(bytes: &[u8]) -> bool {
    bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WAVE")
}

/// The byte at which a sound file starts, if tags or junk come before it.
pub(in crate::audio) fn start_after_junk(bytes: &mut Bytes) -> Result<Option<u64>, Fault> {
    let (mut position, mut junk) = (0, 0);
    // The frames inside a container with a damaged header must not be mistaken for a file of their
    // own.
    let head = bytes.array::<8>(0)?;
    if head.ends_with(b"ftyp") || head.starts_with(b"\x1a\x45\xdf\xa3") || head.starts_with(b"RIFF")
    {
        return Ok(None);
    }
    while junk < MAX_LEADING_JUNK && bytes.reaches(position + 1)? {
        let head = bytes.array(position)?;
        if let Some(len) = tag_len(&head) {
            position += len;
            continue;
        }
        let mut is_start =
            starts_flac(&head) || starts_wav(&head) || head.starts_with(b"OggS\0\x02");
        for framing in Framing::ALL {
            is_start |= is_confirmed(bytes, framing, position, None)?;
        }
        if is_start {
            return Ok((position > 0).then_some(position));
        }
        (position, junk) = (position + 1, junk + 1);
    }
    Ok(None)
}
