//! Scanning WAV, AIFF and similar files. They hold one run of PCM samples, so any sample's position
//! can be computed.

use std::sync::Arc;

use super::sync::starts_wav;
use super::{Ending, Location, Record, Scanner, Step, Tail};
use crate::audio::bytes::Bytes;
use crate::audio::opening::Opening;
use crate::audio::tags::tag_len;
use crate::endian::{big_endian, little_endian};
use crate::error::Fault;
use crate::ffmpeg::Container;
use crate::ffmpeg::sound::{CodecSetup, SoundDemuxer};
use crate::source::Media;

const PACKET_SAMPLES: u64 = 4096;
/// Programs that write to a pipe store a value in these ranges, or zero, for a size that they do
/// not know yet.
const UNKNOWN_SIZES: [std::ops::RangeInclusive<u64>; 2] =
    [0x7eff_0000..=0x8000_0000, 0xffff_ff00..=0xffff_ffff];

/// The range of bytes that holds a file's samples.
#[derive(Clone, Copy)]
pub(super) struct DataChunk {
    start: u64,
    /// `None` if the header does not state the size.
    pub(super) end: Option<u64>,
}

/// Returns `None` unless the container at `first_byte` has all its sound in a single chunk.
/// `first_packet` is relative to `first_byte`.
pub(super) fn data_chunk(
    bytes: &mut Bytes,
    format: &str,
    first_byte: u64,
    first_packet: Option<u64>,
) -> Result<Option<DataChunk>, Fault> {
    let (Some(offset @ 24..), "wav" | "w64" | "aiff" | "caf" | "au") = (first_packet, format)
    else {
        return Ok(None);
    };
    let start = first_byte + offset;
    let (head, before) = (bytes.array::<36>(first_byte)?, bytes.array::<24>(start - 24)?);
    let (len, is_short) = match format {
        "wav" if &before[16..20] != b"data" => return Ok(None),
        "wav" if &head[12..16] == b"ds64" => (little_endian(&head[28..]), false),
        "wav" if head.starts_with(b"RIFX") => (big_endian(&before[20..]), true),
        "wav" => (little_endian(&before[20..]), true),
        "w64" if before.starts_with(b"data") => {
            (little_endian(&before[16..]).saturating_sub(24), false)
        }
        "aiff" if &before[8..12] == b"SSND" => {
            (big_endian(&before[12..16]).saturating_sub(8), true)
        }
        "caf" if &before[8..12] == b"data" => {
            (big_endian(&before[12..20]).saturating_sub(4), false)
        }
        "au" => (big_endian(&head[8..12]), true),
        _ => return Ok(None),
    };
    let is_placeholder = is_short && UNKNOWN_SIZES.iter().any(|sizes| sizes.contains(&len));
    // A real size can equal a placeholder, but then the file ends soon after the samples.
    let fits = |size: u64| size.checked_sub(start + len).is_some_and(|rest| rest < 1 << 16);
    let is_open = len == 0 || len >= 1 << 62 || is_placeholder && !bytes.size().is_some_and(fits);
    Ok(Some(DataChunk { start, end: (!is_open).then(|| start + len) }))
}

pub(super) struct Pcm {
    media: Media,
    bytes: Bytes,
    size: u64,
    rate: f64,
    is_wav: bool,
    setup: Arc<CodecSetup>,
    /// What is left of the current file's samples.
    data: DataChunk,
}

impl Pcm {
    /// The file's size must be known.
    pub(super) fn new(opening: &Opening, bytes: Bytes, data: DataChunk) -> Self {
        Self {
            media: opening.media.clone(),
            size: bytes.size().unwrap_or(0),
            bytes,
            rate: opening.rate.into(),
            is_wav: opening.info.format == "wav",
            setup: Arc::clone(&opening.setup),
            data,
        }
    }

    /// The start of a concatenated WAV file after `position`, which is where the current file's
    /// samples end.
    fn next_file(&mut self, mut position: u64) -> Result<Option<u64>, Fault> {
        while self.is_wav && position < self.size {
            let head = self.bytes.array(position)?;
            if starts_wav(&head) {
                return Ok(Some(position));
            }
            position = match tag_len(&head) {
                Some(len) => position + len,
                None => {
                    self.bytes.find(position + 1, |bytes| memchr::memchr2(b'R', b'I', bytes))?
                }
            };
        }
        Ok(None)
    }

    /// Switches to the WAV file at `start`. Returns false if it does not hold PCM.
    fn enter(&mut self, start: u64) -> Result<bool, Fault> {
        let mut demuxer = SoundDemuxer::new(Container::open_at(&self.media, start)?, None)?;
        let first_packet = demuxer.read()?.and_then(|packet| packet.position().try_into().ok());
        let (setup, data) =
            (demuxer.setup()?, data_chunk(&mut self.bytes, "wav", start, first_packet)?);
        let Some(data) = data.filter(|_| setup.pcm_bytes().is_some() && setup.rate() > 0) else {
            return Ok(false);
        };
        (self.setup, self.data) = (Arc::new(setup), data);
        Ok(true)
    }
}

impl Scanner for Pcm {
    fn next(&mut self) -> Result<Step, Fault> {
        loop {
            let each = u64::from(self.setup.pcm_bytes().expect("the codec was checked"));
            let (start, end) = (self.data.start, self.data.end.unwrap_or(self.size));
            let samples = (end.min(self.size).saturating_sub(start) / each).min(PACKET_SAMPLES);
            if samples > 0 {
                self.data.start += samples * each;
                let length = samples as f64 * self.rate / f64::from(self.setup.rate());
                let location = Location::Bytes(start..self.data.start);
                return Ok(Step::Packet(Record::new(location, &self.setup, length)));
            } else if end >= start + each {
                return Ok(Step::End(Ending::Truncated));
            }
            let Some(next) = self.next_file(end)? else { return Ok(Step::End(Ending::Whole)) };
            if crate::error::unless_damaged(self.enter(next))? != Some(true) {
                return Ok(Step::End(Ending::Lost(0)));
            }
        }
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        // A scan to the end is cheap here, because it reads only what follows the samples.
        Ok(if self.data.end.is_none_or(|end| end == self.size) {
            Tail::Whole
        } else {
            Tail::Doubtful
        })
    }
}
