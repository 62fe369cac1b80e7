//! The position of every audio packet on the timeline. The index is built lazily, only as far as
//! requests need.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::clock::{Clock, LOOKAHEAD};
use super::opening::Opening;
use super::pre_roll::PreRoll;
use super::scan::{Ending, Extent, Location, Loss, Record, Scanner, Step};
use crate::error::Fault;
use crate::ffmpeg::sound::CodecSetup;
use crate::progress::{Stage, Watcher};

/// Damage may be detected up to this many packets after the first packet that it affects.
const MAX_AFFECTED_PACKETS: usize = 64;
const PACKETS_PER_REPORT: usize = 64;
/// The largest position allowed. `f64` counts samples exactly far beyond this, and no recording is
/// this long.
const FARTHEST_SAMPLE: f64 = (1_u64 << 44) as f64;

/// A packet and its position. Positions are in samples from time 0, at the stream's initial rate.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) location: Location,
    pub(super) setup: Arc<CodecSetup>,
    /// The position of the first sample that the packet decodes to.
    pub(super) start: f64,
    pub(super) length: f64,
    /// The part that remains after padding and overlap are trimmed. These ranges are in order, and
    /// may be empty.
    pub(super) kept: Range<f64>,
    /// The packet at which decoding must start for this packet to decode correctly.
    pub(super) first_needed: usize,
    /// How many earlier packets can affect this packet's samples if they are damaged.
    pub(super) memory: u32,
    pub(super) restarts: bool,
    pub(super) follows_loss: bool,
    pub(super) is_damaged: bool,
}

pub(super) struct Index {
    pub(super) entries: Vec<Entry>,
    /// The spans whose sound is lost.
    pub(super) losses: Vec<Range<f64>>,
    /// The range from the first sample to the end of the last indexed packet.
    pub(super) span: Range<f64>,
    /// The file's timestamp of time 0, in seconds.
    pub(super) zero_seconds: f64,
    /// Whether the sample rate may change: the stream has several encodings, or a packet whose
    /// length is not a whole number of samples.
    pub(super) may_change_rate: bool,
    rate: f64,
    /// The scanner, or how the stream ended once the scanner has finished.
    source: Result<Box<dyn Scanner>, Ending>,
    /// The packets that are scanned and not yet placed.
    waiting: VecDeque<Record>,
    clock: Clock,
    /// A loss whose length is unknown until a packet with a timestamp arrives.
    loss: Option<Loss>,
    /// The last gap that was treated as silence.
    last_gap: Option<Range<f64>>,
    /// The first packet of the current encoding, and its codec's pre-roll.
    part: (usize, PreRoll),
}

impl Index {
    /// `zero` is the file's timestamp of time 0 in seconds. With `None`, time 0 is the first
    /// sample.
    pub(super) fn new(
        opening: &Opening,
        mut scanner: Box<dyn Scanner>,
        zero: Option<f64>,
    ) -> Result<Self, Fault> {
        let (rate, mut waiting) = (f64::from(opening.rate), VecDeque::new());
        let mut padding = 0.0;
        let start = loop {
            let Step::Packet(record) = scanner.next()? else {
                return Err(Fault::content("its audio stream has no samples"));
            };
            let lost = match record.loss {
                Some(Loss { extent: Extent::Known(lost), .. }) => Some(lost),
                _ => None,
            };
            let start =
                record.stamp.map_or(padding, |stamp| stamp - lost.unwrap_or(0.0)) + record.skip;
            let is_first = record.kept() > 0.0 || lost.is_some();
            padding += record.length;
            waiting.push_back(record);
            if is_first {
                break start;
            }
        };
        let zero_seconds = zero.unwrap_or(start / rate);
        let clock = Clock::new(
            rate,
            opening.info.tick * rate,
            start,
            zero.map_or(start, |zero| zero * rate),
        );
        if clock.next.abs() > FARTHEST_SAMPLE {
            return Err(Fault::content("its sound and its video are years apart"));
        }
        // If the sound starts late and follows damage, its real start may be lost.
        let first_loss = waiting.iter().find_map(|record| record.loss);
        let has_lost_start =
            clock.next > 0.0 && first_loss.is_some_and(|loss| loss.extent != Extent::Suspected);
        Ok(Self {
            entries: Vec::new(),
            losses: Vec::from_iter(has_lost_start.then_some(0.0..clock.next)),
            span: clock.next..clock.next,
            zero_seconds,
            may_change_rate: false,
            rate,
            source: Ok(scanner),
            waiting,
            clock,
            loss: None,
            last_gap: None,
            part: (0, PreRoll::of(&opening.setup)),
        })
    }

    /// How the stream ends, once every packet is placed.
    pub(super) fn ending(&self) -> Option<Ending> {
        let ending = self.source.as_ref().err().copied().filter(|_| self.waiting.is_empty())?;
        let ends_in_loss = self.loss.is_some_and(|loss| loss.extent == Extent::UntilStamp);
        Some(if ends_in_loss && ending == Ending::Whole { Ending::Lost(0) } else { ending })
    }

    /// Indexes packets until the sound before `end` is fully known. After an error other than a
    /// cancellation, the index must not be used again.
    pub(super) fn extend_to(&mut self, end: f64, total: Option<u64>) -> Result<(), Fault> {
        let watcher = Watcher::current();
        while self
            .entries
            .iter()
            .nth_back(MAX_AFFECTED_PACKETS)
            .is_none_or(|entry| entry.kept.start < end)
        {
            if self.entries.len().is_multiple_of(PACKETS_PER_REPORT) {
                watcher.report(Stage::Indexing, self.span.end as u64, total)?;
            }
            while self.waiting.len() <= LOOKAHEAD
                && let Ok(scanner) = &mut self.source
            {
                match scanner.next()? {
                    Step::Packet(record) => self.waiting.push_back(record),
                    Step::End(ending) => self.source = Err(ending),
                }
            }
            let Some(record) = self.waiting.pop_front() else { break };
            self.entries
                .try_reserve(1)
                .map_err(|_| std::io::Error::from(std::io::ErrorKind::OutOfMemory))?;
            self.place(record);
            if let Some(Ending::Lost(affected)) = self.ending() {
                self.mark_damaged(affected);
            }
        }
        Ok(())
    }

    /// The packets that have samples within `span`. If `span` starts in a gap, the packet before
    /// the gap is included: if that packet is damaged, the gap may be a loss.
    pub(super) fn packets_in(&self, span: &Range<f64>) -> Range<usize> {
        let first = self.entries.partition_point(|entry| entry.kept.end <= span.start);
        let end = self.entries.partition_point(|entry| entry.kept.start < span.end).max(first);
        let starts_in_gap =
            self.entries.get(first).is_some_and(|entry| entry.kept.start > span.start + 1.0);
        first.saturating_sub(starts_in_gap.into())..end
    }

    fn mark_damaged(&mut self, count: usize) {
        let last = self.entries.iter_mut().rev().take(count.min(MAX_AFFECTED_PACKETS));
        last.for_each(|entry| entry.is_damaged = true);
    }

    /// The distance of `record` from the end of the previous packet, and the loss that explains it,
    /// if any.
    fn shift(&mut self, record: &mut Record) -> (f64, Option<Loss>) {
        let waiting = self.loss.take();
        let loss =
            waiting.filter(|loss| loss.extent == Extent::UntilStamp).or(record.loss).or(waiting);
        match loss.map(|loss| (loss.extent, self.clock.jumps_at(record))) {
            None | Some((Extent::Suspected, Some(false))) => {
                (self.clock.shift(record, self.waiting.iter()), None)
            }
            Some((Extent::Known(samples), _)) => (samples, loss),
            Some((Extent::Suspected, None)) => {
                self.loss = loss;
                (0.0, None)
            }
            Some(_) => {
                let amount = self.clock.amount_lost(record, self.waiting.iter());
                if amount.is_none() {
                    // A packet whose position is uncertain counts as lost too.
                    self.loss = Some(Loss { extent: Extent::UntilStamp, affected: 0 });
                    record.skip = record.length;
                }
                (amount.unwrap_or(0.0), loss)
            }
        }
    }

    fn place(&mut self, mut record: Record) {
        let (shift, loss) = self.shift(&mut record);
        let (place, end) = (self.clock.next + shift, self.span.end);
        if place.abs() > FARTHEST_SAMPLE {
            (self.source, self.waiting) = (Err(Ending::Lost(0)), VecDeque::new());
            return;
        }
        // If packets were dropped because their timestamps went back, their sound belongs in the
        // next gap, so that gap is a loss.
        let has_dropped = self.clock.next < end
            || self.entries.iter().rev().take(2).any(|entry| entry.follows_loss);
        if place > end && (loss.is_some() || has_dropped) {
            self.losses.push(end..place);
        } else if place > end {
            self.last_gap = Some(end..place);
        } else if let Some(gap) =
            self.last_gap.take_if(|gap| place + record.length < gap.end && shift < 0.0)
        {
            // The timestamps have returned to before the end of a gap, so the timestamps after that
            // gap were wrong.
            self.losses.push(gap.start..end);
        }
        self.mark_damaged(loss.map_or(0, |loss| loss.affected));

        let number = self.entries.len();
        let restarts = record.restarts
            || self.entries.last().is_none_or(|last| !Arc::ptr_eq(&last.setup, &record.setup));
        if restarts {
            self.part = (number, PreRoll::of(&record.setup));
        }
        self.may_change_rate |= restarts && number > 0 || record.length.fract() != 0.0;
        let (first, pre_roll) = self.part;
        let sizes = self.entries[first..].iter().rev().map(|entry| entry.location.size());
        let memory = pre_roll.packets(record.length / self.rate, sizes).min(number - first);
        self.clock.next = place + record.kept();
        self.span.end = end.max(self.clock.next);
        self.entries.push(Entry {
            start: place - record.skip,
            length: record.length,
            kept: place.max(end)..self.span.end,
            first_needed: pre_roll
                .lead(memory)
                .map_or(first, |lead| number.saturating_sub(lead).max(first)),
            memory: memory as u32,
            restarts,
            follows_loss: loss.is_some(),
            is_damaged: false,
            location: record.location,
            setup: record.setup,
        });
    }
}
