//! Scanning FLAC files. A frame states its number but not its size, so it ends where the next frame
//! starts.

use std::sync::Arc;

use super::sync::starts_flac;
use super::{Ending, Extent, Location, Loss, Record, Scanner, Step, Tail};
use crate::audio::bytes::Bytes;
use crate::audio::headers::FlacHeader;
use crate::audio::opening::Opening;
use crate::endian::big_endian;
use crate::error::Fault;
use crate::ffmpeg::CodecId;
use crate::ffmpeg::sound::{CodecSetup, SoundDecoder};

const STREAM_INFO_BYTES: usize = 34;

pub(super) struct Flac {
    bytes: Bytes,
    rate: f64,
    first_byte: u64,
    /// `None` before the first packet.
    state: Option<(Part, Option<Mark>)>,
    /// `restarts` and `loss` are attached to the next packet.
    restarts: bool,
    loss: Option<Loss>,
}

/// One file of a concatenation.
#[derive(Clone)]
struct Part {
    setup: Arc<CodecSetup>,
    rate: f64,
    /// The number of samples in a full frame.
    block: u64,
    /// The size of a frame that is not compressed at all.
    most_frame_bytes: u64,
    /// The number of samples in the whole part, if its header states it.
    total: Option<u64>,
    /// The position after its metadata blocks.
    start: u64,
}

/// A frame or the start of a file, with the position where it was found.
#[derive(Clone, Copy)]
enum Mark {
    Frame(u64, FlacHeader),
    File(u64),
}

impl Part {
    fn read(bytes: &mut Bytes, mut start: u64) -> Result<Self, Fault> {
        let info = bytes.array::<STREAM_INFO_BYTES>(start + 8)?;
        let (block, fields) = (big_endian(&info[2..4]), big_endian(&info[10..18]));
        let (channels, bits) = ((fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1);
        start += 4;
        // Where the chain of blocks is damaged, the search for the first frame takes over.
        while let header @ [kind, ..] = bytes.array::<4>(start)?
            && kind != 0xff
            && bytes.reaches(start + 4 + big_endian(&header[1..]))?
        {
            start += 4 + big_endian(&header[1..]);
            if kind & 0x80 != 0 {
                break;
            }
        }
        Ok(Self {
            setup: Arc::new(CodecSetup::new(CodecId::FLAC, &info)?),
            rate: (fields >> 44).max(1) as f64,
            block,
            most_frame_bytes: block * channels * (bits + 2) / 8 + 256,
            total: Some(fields & ((1 << 36) - 1)).filter(|&total| total > 0),
            start,
        })
    }

    fn first_sample(&self, header: &FlacHeader) -> u64 {
        if header.is_variable { header.number } else { header.number * self.block }
    }

    fn end_of(&self, header: &FlacHeader) -> u64 {
        self.first_sample(header) + u64::from(header.samples)
    }
}

impl Flac {
    pub(super) fn new(opening: &Opening, bytes: Bytes) -> Self {
        let (rate, first_byte) = (opening.rate.into(), opening.info.first_byte);
        Self { bytes, rate, first_byte, state: None, restarts: false, loss: None }
    }

    fn first_part(&mut self) -> Result<Part, Fault> {
        let mut start = self.first_byte;
        while let Some(len) = crate::audio::tags::tag_len(&self.bytes.array(start)?) {
            start += len;
        }
        Part::read(&mut self.bytes, start)
    }

    /// Whether a whole and intact frame starts at this byte.
    fn decodes(&mut self, part: &Part, start: u64) -> Result<bool, Fault> {
        SoundDecoder::accepts(&part.setup, self.bytes.get(start, part.most_frame_bytes as usize)?)
    }

    /// The next frame or file from `position` on. Compressed data can look like a header, so a
    /// frame without the `expected` number is accepted only if it decodes with a valid checksum.
    fn search(
        &mut self,
        part: &Part,
        mut position: u64,
        expected: Option<u64>,
    ) -> Result<Option<Mark>, Fault> {
        loop {
            position = self.bytes.find(position, |bytes| memchr::memchr2(0xff, b'f', bytes))?;
            let head = self.bytes.get(position, FlacHeader::MAX_BYTES)?;
            if head.is_empty() {
                return Ok(None);
            } else if starts_flac(head) {
                return Ok(Some(Mark::File(position)));
            } else if let Some(header) = FlacHeader::parse(head)
                && (Some(header.number) == expected || self.decodes(part, position)?)
            {
                return Ok(Some(Mark::Frame(position, header)));
            }
            position += 1;
        }
    }

    fn lose(&mut self, part: &Part, samples: u64) {
        let earlier = match self.loss {
            Some(Loss { extent: Extent::Known(earlier), .. }) => earlier,
            _ => 0.0,
        };
        // No earlier frame needs marking, because a damaged frame fails its own checksum.
        let extent = Extent::Known(earlier + samples as f64 * self.rate / part.rate);
        self.loss = (samples > 0).then_some(Loss { extent, affected: 0 }).or(self.loss);
    }

    fn enter(&mut self, part: Part) -> Result<(Part, Option<Mark>), Fault> {
        // A part that was copied out of a longer file has a frame right after its metadata, but not
        // frame 0.
        let first = match FlacHeader::parse(self.bytes.get(part.start, FlacHeader::MAX_BYTES)?) {
            Some(header) => Some(Mark::Frame(part.start, header)),
            None => self.search(&part, part.start, Some(0))?,
        };
        match first {
            Some(Mark::Frame(start, _)) if start == part.start => {}
            Some(Mark::Frame(_, header)) => self.lose(&part, part.first_sample(&header)),
            _ => self.lose(&part, part.total.unwrap_or(0)),
        }
        self.restarts = true;
        Ok((part, first))
    }
}

fn next_number(header: &FlacHeader) -> u64 {
    header.number + if header.is_variable { header.samples.into() } else { 1 }
}

impl Scanner for Flac {
    fn next(&mut self) -> Result<Step, Fault> {
        let (mut part, mut mark) = match self.state.take() {
            Some(state) => state,
            None => self.first_part().and_then(|part| self.enter(part))?,
        };
        let (start, header) = loop {
            match mark {
                Some(Mark::Frame(start, header)) => break (start, header),
                Some(Mark::File(start)) => {
                    (part, mark) =
                        Part::read(&mut self.bytes, start).and_then(|part| self.enter(part))?;
                }
                None if self.loss.is_some() => return Ok(Step::End(Ending::Truncated)),
                None => return Ok(Step::End(Ending::Whole)),
            }
        };
        let next = self.search(&part, start + 2, Some(next_number(&header)))?;
        let end = match next {
            Some(Mark::Frame(end, _) | Mark::File(end)) => end,
            None if !self.decodes(&part, start)? => return Ok(Step::End(Ending::Truncated)),
            None => start + self.bytes.get(start, part.most_frame_bytes as usize)?.len() as u64,
        };
        let location = Location::Bytes(start..end.min(start + 2 * part.most_frame_bytes));
        let length = f64::from(header.samples) * self.rate / part.rate;
        let record = Record {
            restarts: std::mem::take(&mut self.restarts),
            loss: self.loss.take(),
            ..Record::new(location, &part.setup, length)
        };
        let resumes = match next {
            Some(Mark::Frame(_, next)) if next.number == next_number(&header) => 0,
            // A frame number that goes back is not damage. It means that frames were copied from
            // several files.
            Some(Mark::Frame(_, next)) if next.number < header.number => {
                part.total = None;
                0
            }
            Some(Mark::Frame(_, next)) => part.first_sample(&next),
            _ => part.total.unwrap_or(0),
        };
        self.lose(&part, resumes.saturating_sub(part.end_of(&header)));
        self.state = Some((part, next));
        Ok(Step::Packet(record))
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        let Some(size) = self.bytes.size() else { return Ok(Tail::Whole) };
        let part = self.first_part()?;
        let (mut position, mut last) =
            (size.saturating_sub(2 * part.most_frame_bytes).max(part.start), None);
        while let Some(Mark::Frame(start, header)) =
            self.search(&part, position, last.map(|(_, header)| next_number(&header)))?
        {
            (position, last) = (start + 2, Some((start, header)));
        }
        let Some((start, header)) = last else { return Ok(Tail::Doubtful) };
        let is_whole = part.total.is_none_or(|total| total == part.end_of(&header))
            && self.decodes(&part, start)?;
        Ok(if is_whole { Tail::Whole } else { Tail::Doubtful })
    }
}
