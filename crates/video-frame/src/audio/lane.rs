//! A lane is one audio decoder with its resampler. It turns a run of packets into a range of
//! samples.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::index::{Entry, Index};
use super::opening::Opening;
use super::packet_reader::PacketReader;
use super::pre_roll::PreRoll;
use crate::error::{Fault, damage_or_end};
use crate::ffmpeg::sound::{CodecSetup, SoundDecoder, SoundFrame};
use crate::ffmpeg::{CodecId, Destination, Resampler};

/// FFmpeg's Opus decoder resamples speech (SILK) frames, which delays its output by fewer samples
/// than this.
const MAX_OPUS_LAG: f64 = 120.0;

/// Why a range could not be decoded.
pub(super) enum Failure {
    /// The position of the first damaged sample, and the reason.
    Damage(f64, String),
    Fault(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// The plan for decoding one range, with a copy of the index entries that it needs.
pub(super) struct Run {
    /// The packets that have samples for the range.
    wanted: Range<usize>,
    /// The first packet that a directly following range would need.
    keep_from: usize,
    /// The packet number of `entries[0]`, which is the first packet to decode.
    first: usize,
    /// These extend one packet beyond `wanted`, unless the stream ends there.
    entries: Vec<Entry>,
    /// Whether the decoder continues from its previous packet, without a restart.
    continues: bool,
}

pub(super) struct Lane {
    rate: f64,
    reader: PacketReader,
    resampler: Resampler,
    decoder: Option<(SoundDecoder, Arc<CodecSetup>)>,
    /// The number of the packet that follows the last one decoded.
    next: usize,
    /// Whether the decoder must be restarted before it gets another packet.
    is_stale: bool,
    /// The number of samples by which the decoder's output is delayed.
    lag: f64,
    /// The packet after the last damage, and the reason.
    damage: Option<(usize, String)>,
    /// The last packets before `next`, which the following range may need again.
    recent: VecDeque<Decoded>,
}

struct Decoded {
    frames: Vec<SoundFrame>,
    /// The position of the first frame.
    start: f64,
    kept: Range<f64>,
    damage: Option<String>,
}

impl Lane {
    pub(super) fn new(opening: &Arc<Opening>, resampler: Resampler) -> Self {
        Self {
            rate: opening.rate.into(),
            reader: PacketReader::new(opening),
            resampler,
            decoder: None,
            next: 0,
            is_stale: true,
            lag: 0.0,
            damage: None,
            recent: VecDeque::new(),
        }
    }

    /// Whether continuing reaches `packet` at least as quickly as a restart would.
    pub(super) fn leads_to(&self, index: &Index, packet: usize) -> bool {
        let first_needed = index.entries.get(packet).map_or(packet, |entry| entry.first_needed);
        self.decoder.is_some()
            && first_needed <= self.next
            && self.next - self.recent.len() <= packet
    }

    /// Plans the decoding of `span`. `resume` is the position from which a following range would
    /// need packets.
    pub(super) fn plan(&self, index: &Index, span: &Range<f64>, resume: f64) -> Run {
        let is_opus = |entry: &Entry| entry.setup.codec() == CodecId::OPUS;
        let mut wanted = index.packets_in(span);
        if index.entries[wanted.clone()].last().is_some_and(is_opus) {
            wanted = index.packets_in(&(span.start..span.end + MAX_OPUS_LAG));
        }
        let continues = wanted.is_empty() || self.leads_to(index, wanted.start);
        let first = if continues { self.next } else { index.entries[wanted.start].first_needed };
        let needed = index.entries.get(first..index.entries.len().min(wanted.end + 1));
        let entries = needed.filter(|_| !wanted.is_empty()).unwrap_or_default().to_vec();
        Run {
            keep_from: index.packets_in(&(resume..resume)).start,
            wanted,
            first,
            entries,
            continues,
        }
    }

    /// Fills `output`. After a failure the lane must not be used again.
    pub(super) fn run(
        &mut self,
        run: &Run,
        output: &mut Destination<'_>,
        is_at_end: bool,
        mut report: impl FnMut(f64) -> Result<(), Fault>,
    ) -> Result<(), Failure> {
        if !run.continues {
            (self.next, self.is_stale, self.damage) = (run.first, true, None);
            self.recent.clear();
        }
        for (number, decoded) in (self.next - self.recent.len()..).zip(&self.recent) {
            if run.wanted.contains(&number) {
                decoded.write(self.rate, &mut self.resampler, output)?;
            }
        }
        for (offset, entry) in
            run.entries.iter().enumerate().take(run.wanted.end.saturating_sub(run.first))
        {
            let (number, following) = (self.next, run.entries.get(offset + 1));
            let is_wanted = run.wanted.contains(&number);
            report(if is_wanted { entry.kept.end - entry.kept.start } else { 0.0 })?;
            let decoded =
                self.decode(entry, is_wanted, following.is_none_or(|next| next.restarts))?;
            if is_wanted {
                decoded.write(self.rate, &mut self.resampler, output)?;
            }
            self.recent.push_back(decoded);
            let kept = self.next.saturating_sub(run.keep_from);
            self.recent.drain(..self.recent.len().saturating_sub(kept));
        }
        Ok(self.resampler.finish(is_at_end, output)?)
    }

    /// Prepares the decoder for a packet that does not follow its previous one.
    fn restart(&mut self, entry: &Entry) -> Result<(), Fault> {
        match &mut self.decoder {
            Some((decoder, setup))
                if Arc::ptr_eq(setup, &entry.setup) && PreRoll::of(setup).is_exact() =>
            {
                decoder.flush();
            }
            // A flush does not reset the decoder's noise generator, so results would not be
            // reproducible.
            _ => {
                let open = if entry.restarts {
                    SoundDecoder::open
                } else {
                    SoundDecoder::open_within_stream
                };
                self.decoder = Some((open(&entry.setup)?, Arc::clone(&entry.setup)));
            }
        }
        (self.is_stale, self.lag) = (false, 0.0);
        Ok(())
    }

    /// Decodes packet `self.next`. `is_last` says that it is the last packet of its encoding.
    fn decode(&mut self, entry: &Entry, is_wanted: bool, is_last: bool) -> Result<Decoded, Fault> {
        let (number, codec) = (self.next, entry.setup.codec());
        self.next += 1;
        if entry.follows_loss {
            self.damage = Some((number, "sound is lost just before it".into()));
        }
        let is_cold = self.is_stale || entry.restarts || entry.follows_loss;
        if is_cold {
            self.restart(entry)?;
        }
        let (packet, mut frames) = (self.reader.read(&entry.location)?, Vec::new());
        let (decoder, _) = self.decoder.as_mut().expect("a restart opens one");
        let outcome = damage_or_end(decoder.decode(packet.as_ref(), &mut frames))?;
        if codec == CodecId::OPUS && is_last {
            damage_or_end(decoder.decode(None, &mut frames))?.ok();
        }
        self.is_stale = packet.is_none();

        let is_affected = |(after, _): &(usize, String)| number < after + entry.memory as usize;
        let length: f64 = frames.iter().map(|frame| frame.length_at(self.rate)).sum();
        let (lag, next_lag) = (self.lag, self.lag + entry.length - length);
        let most_lag = if codec == CodecId::OPUS { MAX_OPUS_LAG } else { 0.0 };
        let has_expected_length = (-0.5..most_lag + 0.5).contains(&next_lag);
        // A decoder that has just started may output too few samples, which is harmless if they are
        // not needed.
        let may_differ = entry.length == 0.0
            || is_cold && (!is_wanted || self.damage.as_ref().is_some_and(is_affected));
        let reason = match outcome {
            _ if entry.is_damaged => Some("the data around it is damaged".into()),
            // A FLAC frame is verified by its checksum, so an error in the bytes after it does not
            // matter.
            Err(_) if codec == CodecId::FLAC && has_expected_length || entry.length == 0.0 => None,
            Err(fault) => Some(fault.to_string()),
            Ok(()) if has_expected_length || may_differ => None,
            Ok(()) => Some(format!("a packet of {} samples gave {length}", entry.length)),
        };
        self.lag = if has_expected_length && most_lag > 0.0 { next_lag } else { 0.0 };
        if let Some(reason) = reason {
            self.damage = Some((number + 1, reason));
            self.is_stale = PreRoll::of(&entry.setup) != PreRoll::Everything;
        }
        let mut kept = entry.kept.clone();
        if kept.start == entry.start && !kept.is_empty() {
            kept.start -= lag;
        }
        let damage = self.damage.as_ref().filter(|damage| is_affected(damage));
        let damage = damage.map(|(_, reason)| reason.clone());
        Ok(Decoded { frames, start: entry.start - lag, kept, damage })
    }
}

impl Decoded {
    fn write(
        &self,
        rate: f64,
        resampler: &mut Resampler,
        output: &mut Destination<'_>,
    ) -> Result<(), Failure> {
        if self.kept.is_empty() {
            return Ok(());
        } else if let Some(reason) = &self.damage {
            return Err(Failure::Damage(self.kept.start, reason.clone()));
        }
        let mut start = self.start;
        for frame in &self.frames {
            // The bias keeps `f64` errors from deciding which way a half is rounded.
            let own =
                |position: f64| (position * f64::from(frame.rate()) / rate + 0.501).floor() as i64;
            let [first, end] = [self.kept.start, self.kept.end].map(|position| {
                (own(position) - own(start)).clamp(0, frame.samples() as i64) as usize
            });
            if first < end {
                resampler.push(frame, own(start), first..end, output)?;
            }
            start += frame.length_at(rate);
        }
        Ok(())
    }
}
