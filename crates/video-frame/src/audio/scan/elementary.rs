//! Scanning MP3, ADTS and AC-3 files, whose frames have no container and so no timestamps.
//!
//! Bytes between frames are either harmless junk or the remains of lost frames. Mistaking remains
//! for junk would shift all later sound, so junk counts as harmless only with evidence.

use std::ops::Range;
use std::sync::Arc;

use super::sync::{Found, next_frame};
use super::xing::{Xing, uses_reservoir};
use super::{Ending, Extent, Location, Loss, Record, Scanner, Step, Tail};
use crate::audio::bytes::Bytes;
use crate::audio::headers::{FrameHeader, Framing};
use crate::audio::opening::Opening;
use crate::error::Fault;
use crate::ffmpeg::sound::{CodecSetup, SoundDecoder};

/// Enough for several of the largest frames.
const TAIL_BYTES: u64 = 32 << 10;
/// Padding makes the frames of a constant bit rate differ by up to this many bytes.
const PADDING_BYTES: u64 = 2;

pub(super) struct Frames {
    bytes: Bytes,
    framing: Framing,
    setup: Arc<CodecSetup>,
    rate: f64,
    position: u64,
    /// The position and the header of the previous frame.
    last: Option<(u64, FrameHeader)>,
    part: Part,
    /// `restarts` and `loss` are attached to the next packet.
    restarts: bool,
    loss: Option<Loss>,
}

/// One file of a concatenation.
#[derive(Default)]
struct Part {
    start: u64,
    stated: Xing,
    /// The number of frames so far, including those that are known to be lost.
    frames: u64,
    /// The sizes of the smallest and of the largest frame, and the sum of all.
    sizes: Option<[u64; 3]>,
    /// Whether all the stated frames are known to be present, whatever junk lies between them.
    is_complete: bool,
}

impl Frames {
    pub(super) fn new(opening: &Opening, bytes: Bytes, framing: Framing) -> Self {
        let (setup, position) = (Arc::clone(&opening.setup), opening.info.first_byte);
        let (rate, part) = (opening.rate.into(), Part::default());
        Self {
            bytes,
            framing,
            setup,
            rate,
            position,
            last: None,
            part,
            restarts: false,
            loss: None,
        }
    }

    fn find(&mut self, start: u64, kind: Option<u32>) -> Result<Found, Fault> {
        next_frame(&mut self.bytes, self.framing, start, kind)
    }

    fn xing(&mut self, (start, header): (u64, FrameHeader)) -> Result<Option<Xing>, Fault> {
        if self.framing != Framing::Mpeg {
            return Ok(None);
        }
        Ok(Xing::parse(self.bytes.get(start, header.size as usize)?))
    }

    fn length_of(&self, header: &FrameHeader) -> f64 {
        f64::from(header.samples) * self.rate / f64::from(header.rate)
    }

    /// How many of the frames that the part states are still to come.
    fn frames_due(&self) -> u64 {
        self.part.stated.frames.unwrap_or(0).saturating_sub(self.part.frames)
    }

    /// The padding at the start and at the end of the part's next `samples` samples.
    fn padding(&self, header: &FrameHeader, samples: u64) -> [u64; 2] {
        let (each, [lead, tail]) = (u64::from(header.samples), self.part.stated.padding);
        let skip = lead.saturating_sub(self.part.frames * each).min(samples);
        let after = (self.frames_due() * each).checked_sub(samples);
        [skip, after.map_or(0, |after| tail.saturating_sub(after).min(samples - skip))]
    }

    fn lose(&mut self, frames: u64, header: &FrameHeader) {
        let samples = frames * u64::from(header.samples);
        let kept = samples - self.padding(header, samples).iter().sum::<u64>();
        let extent = Extent::Known(kept as f64 * self.rate / f64::from(header.rate));
        self.loss = Some(Loss { extent, affected: 1 });
        self.part.frames += frames;
    }

    /// How many frames the junk before `next` has replaced, judging by the frame count that the
    /// part states.
    fn frames_lost_before(&mut self, mut next: (u64, FrameHeader)) -> Result<Option<u64>, Fault> {
        let (due, mut count, mut has_more_junk) = (self.frames_due(), 0, false);
        let stated_end = self.part.stated.bytes.map(|bytes| self.part.start + bytes);
        loop {
            let end = next.0 + u64::from(next.1.size);
            count += 1;
            if Some(end) == stated_end && count < due {
                // The bytes were overwritten in place.
                return Ok((!has_more_junk).then_some(due - count));
            }
            let found = self.find(end, Some(next.1.kind))?;
            match found.frame {
                // A file without a Xing header may follow, and its frames must not be counted
                // towards this part.
                Some(_) if count == due => return Ok(None),
                Some(frame) if self.xing(frame)?.is_none() => next = frame,
                _ => return Ok(None),
            }
            has_more_junk |= found.junk.is_some();
        }
    }

    /// Whether the frames from `next` on complete the part with exactly its stated frames and
    /// bytes, ignoring junk.
    fn is_complete_from(&mut self, mut next: (u64, FrameHeader)) -> Result<bool, Fault> {
        let mut bytes = self.part.sizes.map_or(0, |[.., sum]| sum);
        for due in (0..self.frames_due()).rev() {
            bytes += u64::from(next.1.size);
            let found = self.find(next.0 + u64::from(next.1.size), Some(next.1.kind))?;
            match found.frame {
                Some(frame) if self.xing(frame)?.is_none() => next = frame,
                _ => return Ok(due == 0),
            }
        }
        Ok(self.part.stated.bytes == Some(bytes))
    }

    /// Whether there is evidence that `junk` replaced no frame. This is used when no frame count is
    /// available.
    fn is_harmless(
        &mut self,
        junk: Range<u64>,
        found: &Found,
        next: (u64, FrameHeader),
    ) -> Result<bool, Fault> {
        let (Some((start, header)), Some([least, most, _])) = (self.last, self.part.sizes) else {
            return Ok(true);
        };
        let last = self.bytes.get(start, header.size as usize)?.to_vec();
        // Damage that hits a header has nearly always hit the previous frame too.
        if !SoundDecoder::accepts(&self.setup, &last)? {
            return Ok(false);
        }
        let first = self.bytes.get(next.0, next.1.size as usize)?;
        let starts_file = match self.framing {
            Framing::Mpeg => {
                Xing::parse(first).is_some()
                    || (uses_reservoir(&last), uses_reservoir(first)) == (Some(true), Some(false))
            }
            // FFmpeg's encoder puts its name in its first frame.
            Framing::Adts => first.windows(4).take(16).any(|bytes| bytes == b"Lavc"),
            Framing::Ac3 => false,
        };
        if starts_file || found.has_tag || header.kind != next.1.kind {
            return Ok(true);
        }
        let len = junk.end - junk.start;
        let content = self.bytes.get(junk.start, len as usize)?;
        let is_filler = content.is_ascii() || content.iter().all(|byte| *byte == content[0]);
        let is_constant = most - least <= PADDING_BYTES;
        let could_be_frames = if is_constant { len <= len / least * most } else { len >= least };
        Ok(!could_be_frames && (is_filler || self.framing == Framing::Ac3))
    }

    /// Accounts for the junk or the missing frames before `next`. Returns false if an unknown
    /// amount of sound is lost.
    fn bridge(
        &mut self,
        found: &Found,
        next: (u64, FrameHeader),
        is_new_part: bool,
    ) -> Result<bool, Fault> {
        let (Some((_, last)), due) = (self.last, self.frames_due()) else { return Ok(true) };
        if is_new_part && self.lacks_frames(found) {
            self.lose(due, &last);
            return Ok(true);
        }
        let Some(junk) = found.junk.clone() else { return Ok(true) };
        if due == 0 {
            let ends_part = self.part.stated.frames == Some(self.part.frames);
            return Ok(ends_part || self.is_harmless(junk, found, next)?);
        }
        self.part.is_complete = self.part.is_complete || self.is_complete_from(next)?;
        if self.part.is_complete {
            return Ok(true);
        }
        Ok(self.frames_lost_before(next)?.map(|frames| self.lose(frames, &last)).is_some())
    }

    /// Whether the part would lack frames if it ended here. Some encoders count their header as a
    /// frame.
    fn lacks_frames(&self, found: &Found) -> bool {
        let has_all_bytes = match self.part.stated.bytes {
            Some(bytes) => self.position >= self.part.start + bytes,
            None => found.junk.is_none() && !found.is_truncated,
        };
        self.frames_due() > u64::from(has_all_bytes)
    }

    fn ending(&mut self, found: &Found) -> Result<Ending, Fault> {
        let stated_end = self.part.stated.bytes.map(|bytes| self.part.start + bytes);
        Ok(match stated_end {
            _ if self.part.stated.frames == Some(self.part.frames) => Ending::Whole,
            _ if !self.lacks_frames(found) && !found.is_truncated => Ending::Whole,
            Some(end) if self.lacks_frames(found) && self.bytes.reaches(end)? => Ending::Lost(1),
            _ => Ending::Truncated,
        })
    }
}

impl Scanner for Frames {
    fn next(&mut self) -> Result<Step, Fault> {
        loop {
            let found = self.find(self.position, self.last.map(|(_, header)| header.kind))?;
            let Some((start, header)) = found.frame else {
                return self.ending(&found).map(Step::End);
            };
            let xing = self.xing((start, header))?;
            let is_new_part =
                xing.is_some() || self.last.is_none_or(|(_, last)| last.kind != header.kind);
            if !self.bridge(&found, (start, header), is_new_part)? {
                return Ok(Step::End(Ending::Lost(1)));
            }
            if is_new_part {
                self.part = Part { start, stated: xing.unwrap_or_default(), ..Part::default() };
                self.restarts = true;
            }
            let size = u64::from(header.size);
            let [least, most, sum] = self.part.sizes.unwrap_or([size, size, 0]);
            self.part.sizes = Some([least.min(size), most.max(size), sum + size]);
            (self.last, self.position) = (Some((start, header)), start + size);
            if xing.is_some() || header.samples == 0 {
                continue;
            }
            // Dependent frames, which add channels to this frame, belong to its packet.
            while self.framing == Framing::Ac3
                && let Some(more) =
                    self.framing.parse(self.bytes.get(self.position, Framing::HEADER_BYTES)?)
                && more.samples == 0
            {
                self.position += u64::from(more.size);
            }
            if !self.bytes.reaches(self.position)? {
                return Ok(Step::End(Ending::Truncated));
            }
            let length = self.length_of(&header);
            let [skip, trim] = (self.padding(&header, header.samples.into()))
                .map(|samples| samples as f64 * self.rate / f64::from(header.rate));
            self.part.frames += 1;
            return Ok(Step::Packet(Record {
                skip,
                trim,
                restarts: std::mem::take(&mut self.restarts),
                loss: self.loss.take(),
                ..Record::new(Location::Bytes(start..self.position), &self.setup, length)
            }));
        }
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        let Some(size) = self.bytes.size() else { return Ok(Tail::Whole) };
        if let Some(first) = self.find(self.position, None)?.frame
            && let Some(Xing { bytes, .. }) = self.xing(first)?
        {
            // 128 extra bytes are an ID3v1 tag. Anything else might be another file.
            let extra = bytes.and_then(|bytes| size.checked_sub(first.0 + bytes));
            return Ok(if matches!(extra, Some(0 | 128)) { Tail::Whole } else { Tail::Doubtful });
        }
        let mut found = self.find(size.saturating_sub(TAIL_BYTES).max(self.position), None)?;
        while let Some((start, header)) = found.frame {
            found = self.find(start + u64::from(header.size), Some(header.kind))?;
        }
        Ok(if found.is_truncated { Tail::Doubtful } else { Tail::Whole })
    }
}
