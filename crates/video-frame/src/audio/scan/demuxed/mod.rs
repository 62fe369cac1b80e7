//! Scanning any container that has no scanner of its own, through FFmpeg's demuxer.

mod damage;

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::audit::{self, ByteCount};
use super::clock_jumps::ClockJumps;
use super::counter::{Counter, states_exact_lengths};
use super::mp4::Limits;
use super::{Ending, Extent, Fingerprint, Location, Loss, Record, Scanner, Step, Tail};
use super::{avi, mpeg, mxf};
use crate::audio::bytes::Bytes;
use crate::audio::opening::Opening;
use crate::error::{Fault, damage_or_end, unless_damaged};
use crate::ffmpeg::sound::SoundDemuxer;
use crate::ffmpeg::{CodecId, Container, Packet, is_hidden, new_extradata, padding};

/// If a timestamp is off by more than this many seconds, the bytes before its packet are checked
/// for damage.
const MIN_SUSPECT_STEP: f64 = 0.002;

/// The kind of discontinuity between a packet and the previous one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Discontinuity {
    None,
    /// The clock restarts with another transport stream, which may continue the same encoding.
    Segment,
    /// Any other jump of the clock.
    Jump,
}

pub(super) struct Demuxed {
    /// The opening of the current file, if several files were concatenated.
    opening: Arc<Opening>,
    /// The rate of the first file.
    rate: f64,
    /// Whether the next packet is the first of a concatenated file.
    starts_file: bool,
    demuxer: SoundDemuxer,
    /// The packets that were read to open the stream.
    ahead: std::vec::IntoIter<Packet>,
    bytes: Bytes,
    counter: Counter,
    limits: Limits,
    is_truncated: bool,
    /// Whether one timestamp covers a run of packets, for which FFmpeg extrapolates the others.
    is_packetized: bool,
    byte_count: Option<ByteCount>,
    /// The position up to which the chain of AVI chunks or MP4 boxes has been checked.
    chain: u64,
    /// The position in an AVI from which packets may be missing.
    displaced: Option<u64>,
    mxf_items: Option<mxf::Items>,
    /// The timestamp and the length of the last packet that was listed.
    last_packet: (Option<i64>, f64),
    jumps: ClockJumps,
    /// How many of the stream's packets have been read.
    count: u64,
    /// The last known packet position, and the number of packets that were listed since, including
    /// that one.
    run: (i64, usize),
    /// The time at which the last listed packet ends, in seconds.
    due: Option<f64>,
    /// The latest time seen in any stream.
    latest: f64,
    /// The encoder delay that remains to be skipped.
    delay: Option<f64>,
    /// A loss to attach to the next packet.
    loss: Option<Loss>,
    ending: Option<Ending>,
}

impl Demuxed {
    pub(super) fn new(
        opening: &Arc<Opening>,
        mut demuxer: SoundDemuxer,
        ahead: Vec<Packet>,
        mut bytes: Bytes,
        limits: Limits,
        is_truncated: bool,
    ) -> Result<Self, Fault> {
        let format = opening.info.format.as_str();
        let byte_count = ByteCount::suits(format).then(ByteCount::default);
        if byte_count.is_none() && !opening.info.is_broadcast {
            demuxer.skip_other_streams();
        }
        let displaced = if is_truncated && format == "avi" {
            avi::first_displaced_chunk(&mut bytes)?
        } else {
            None
        };
        let mxf_items = if format == "mxf" { mxf::Items::new(&mut bytes)? } else { None };
        Ok(Self {
            opening: Arc::clone(opening),
            rate: opening.rate.into(),
            starts_file: false,
            demuxer,
            ahead: ahead.into_iter(),
            bytes,
            counter: Counter::new(opening)?,
            limits,
            is_truncated,
            is_packetized: ["mpegts", "mpeg"].contains(&format),
            byte_count,
            chain: opening.info.first_byte,
            displaced,
            mxf_items,
            last_packet: (None, 0.0),
            jumps: ClockJumps::default(),
            count: 0,
            run: (-1, 0),
            due: None,
            latest: 0.0,
            delay: None,
            loss: None,
            ending: None,
        })
    }

    fn is_lost(&self) -> bool {
        self.loss.is_some_and(|loss| loss.extent != Extent::Suspected)
    }

    fn lose(&mut self, affected: usize) {
        let affected = affected.max(self.loss.map_or(0, |loss| loss.affected));
        self.loss = Some(Loss { extent: Extent::UntilStamp, affected });
    }

    /// The next packet of our stream, or how the stream ends.
    fn read(&mut self) -> Result<Result<Packet, Ending>, Fault> {
        loop {
            let outcome = match self.ahead.next() {
                Some(packet) => Ok(Some(packet)),
                None => damage_or_end(self.demuxer.read_any())?,
            };
            let packet = outcome.as_ref().ok().and_then(Option::as_ref);
            let last_end = self.byte_count.as_ref().and_then(ByteCount::end);
            let skips = self
                .byte_count
                .as_mut()
                .zip(packet)
                .is_some_and(|(count, packet)| count.skips_to(packet));
            if let Some(start) = last_end.filter(|_| skips || packet.is_none()) {
                let end = packet.map_or(u64::MAX, |packet| packet.position() as u64);
                match unless_damaged(self.enter_next_file(start..end))? {
                    Some(true) => continue,
                    Some(false) => {}
                    None => return Ok(Err(Ending::Lost(0))),
                }
            }
            let Ok(Some(packet)) = outcome else { return self.ending(outcome.is_err()).map(Err) };
            if skips {
                self.loss.get_or_insert(Loss { extent: Extent::Suspected, affected: 1 });
            }
            // A time far beyond the header's duration is damaged, and does not prove that the file
            // was read to its end.
            let most = self
                .opening
                .info
                .file_seconds
                .map_or(f64::INFINITY, |seconds| 2.0 * seconds + 10.0);
            let end =
                self.demuxer.end_of(&packet).filter(|&end| end < most && !packet.is_corrupt());
            self.latest = self.latest.max(end.unwrap_or(0.0));
            if self.demuxer.is_ours(&packet) {
                self.count += 1;
                return Ok(Ok(packet));
            }
            self.jumps.see_picture(&packet, &self.opening.info);
        }
    }

    /// Switches to a concatenated Matroska file that starts within `skipped`, and returns whether
    /// there is one. FFmpeg would stop there, or continue with the first file's codec parameters.
    fn enter_next_file(&mut self, skipped: Range<u64>) -> Result<bool, Fault> {
        let Opening { media, info, .. } = &*Arc::clone(&self.opening);
        if !info.format.starts_with("matroska,") {
            return Ok(false);
        }
        let span = info.first_byte + skipped.start..info.first_byte.saturating_add(skipped.end);
        let Some(start) = audit::next_matroska_file(&mut self.bytes, span)? else {
            return Ok(false);
        };
        if self.is_lost() || self.ends_in_unread_bytes()? {
            return Err(Fault::content("a file ends in damage"));
        }
        let (opening, demuxer, ahead) =
            Opening::of(media, Container::open_at(media, start)?, Some(info.stream.index))?;
        (self.counter, self.byte_count) = (Counter::new(&opening)?, Some(ByteCount::default()));
        (self.opening, self.demuxer, self.ahead) = (opening, demuxer, ahead.into_iter());
        (self.count, self.latest, self.delay, self.loss) = (0, 0.0, None, None);
        self.starts_file = true;
        Ok(true)
    }

    /// The time of a packet in seconds, if the file has one for it, and the kind of discontinuity
    /// before it.
    fn stamp(&mut self, packet: &Packet) -> Result<(Option<f64>, Discontinuity), Fault> {
        let (opening, position) = (Arc::clone(&self.opening), packet.position() as i64);
        let info = &opening.info;
        let is_made_up = self.is_packetized && (position < 0 || position == self.run.0);
        let stamp = packet.pts().filter(|_| !is_made_up).map(|ticks| ticks as f64 * info.tick);
        let (Some(stamp), Some(due)) = (stamp, self.due) else {
            return Ok((stamp, Discontinuity::None));
        };
        let starts_file = mem::take(&mut self.starts_file);
        // The encoder delay of a concatenated file overlaps the end of the previous file.
        let due = if starts_file { due - opening.delay / f64::from(opening.rate) } else { due };
        let span = (0..position)
            .contains(&self.run.0)
            .then(|| info.first_byte + self.run.0 as u64..info.first_byte + position as u64);
        // A join breaks the continuity counters just as a loss does, but only a join turns the
        // clock back.
        let step = self.jumps.step(stamp, due);
        let is_join = match span.clone() {
            Some(span) if info.format == "mpegts" && step < -MIN_SUSPECT_STEP => {
                mpeg::has_join(&mut self.bytes, info.id, span)?
            }
            _ => false,
        };
        let is_new_clock = starts_file || is_join && self.jumps.restarts_at_join(step);
        let (stamp, jumps) = self.jumps.correct(stamp, due, info, is_new_clock);
        if jumps && !self.is_lost() {
            self.loss = None;
        } else if !jumps
            && !is_join
            && (stamp - due).abs() > MIN_SUSPECT_STEP
            && let Some(span) = span
        {
            self.audit(span, stamp - due)?;
        }
        let discontinuity = match (jumps, is_join) {
            (false, _) => Discontinuity::None,
            (true, true) => Discontinuity::Segment,
            (true, false) => Discontinuity::Jump,
        };
        Ok((Some(stamp), discontinuity))
    }

    /// Builds the record of a packet, or returns `None` if the packet cannot be used.
    fn record(&mut self, packet: &Packet) -> Result<Option<Record>, Fault> {
        let (opening, mut restarts) = (Arc::clone(&self.opening), false);
        let (info, rate) = (&opening.info, f64::from(opening.rate));
        if let Some(record) = new_extradata(packet)
            && record != self.counter.setup().extradata()
            && opening.setup.codec() != CodecId::FLAC
        {
            self.counter =
                Counter::by_decoding(Arc::new(opening.setup.with_extradata(&record)?), rate)?;
            restarts = true;
        }
        if let Ok(position) = u64::try_from(packet.position())
            && self.follows_uncounted_loss(position)?
        {
            self.ending = Some(Ending::Lost(1));
            return Ok(None);
        }
        // A recording may start in the middle of a packet, and that partial packet is not a loss.
        if self.count <= opening.undecodable && (info.is_broadcast || info.lacks_timestamps) {
            return Ok(None);
        }
        let (stamp, discontinuity) = self.stamp(packet)?;
        if discontinuity == Discontinuity::Jump || self.is_lost() {
            self.counter.restart();
        }
        let length = self.counter.length(packet)?.filter(|_| !packet.is_corrupt());
        let is_placed = !self.is_lost() || stamp.is_some() && !info.lacks_timestamps;
        let Some(length) = length.filter(|_| is_placed) else {
            if info.lacks_timestamps && length.is_some() {
                self.ending = Some(Ending::Lost(1));
            }
            // A parser joins the bytes on both sides of a hole, so the whole run of packets is
            // affected.
            self.lose(if self.is_packetized { self.run.1 } else { 0 });
            if let (None, Some(stamp)) = (self.due, stamp) {
                return Ok(Some(self.empty_start(stamp)));
            }
            return Ok(None);
        };
        let position = packet.position() as i64;
        self.run = if position < 0 || position == self.run.0 {
            (self.run.0, self.run.1 + 1)
        } else {
            (position, 1)
        };
        let location = Location::Demuxed(Fingerprint::new(
            packet,
            info.first_byte,
            self.count - 1,
            self.run.0,
        ));

        let [skip, trim] = padding(packet).map(f64::from);
        let delay = match self.delay {
            None => {
                stamp.and_then(|stamp| self.limits.delay(stamp * rate)).unwrap_or(opening.delay)
            }

            Some(delay) => delay.max(skip),
        };
        self.delay = Some((delay - length).max(0.0));
        let trim = if trim <= length { trim } else { 0.0 };
        self.due = stamp.or(self.due).map(|start| start + (length - trim) / rate);
        let (last_timestamp, last_length) =
            mem::replace(&mut self.last_packet, (packet.pts(), length));
        // FFmpeg also hides a packet whose fragment repeats the previous timestamp. That is mere
        // jitter if the later timestamps leave room for the packet, which `Clock` decides.
        let is_repeat = self.limits.is_fragmented && last_timestamp == packet.pts();
        // The decoder continues across segments, unless a different packet length shows a new
        // encoding.
        restarts |= discontinuity == Discontinuity::Jump
            || discontinuity == Discontinuity::Segment && length != last_length;
        let mut record = Record {
            stamp: stamp.map(|stamp| stamp * rate),
            skip: if is_hidden(packet) && !is_repeat { length } else { delay.min(length) },
            trim,
            restarts,
            loss: self.loss.take(),
            ..Record::new(location, self.counter.setup(), length)
        };
        self.limits.trim(&mut record, self.count == self.demuxer.table_len() as u64);
        Ok(Some(record))
    }

    /// An empty record that stands in for a damaged first packet, so that the stream keeps its
    /// start time.
    fn empty_start(&mut self, stamp: f64) -> Record {
        let start = stamp * f64::from(self.opening.rate);
        let start = start + self.limits.delay(start).unwrap_or(self.opening.delay);
        (self.due, self.delay) = (Some(stamp), Some(0.0));
        let loss = Some(Loss { extent: Extent::Known(0.0), affected: 0 });
        Record {
            stamp: Some(start),
            loss,
            ..Record::new(Location::Drain, self.counter.setup(), 0.0)
        }
    }
}

impl Scanner for Demuxed {
    fn next(&mut self) -> Result<Step, Fault> {
        if self.due.is_none() && self.count == 0 && self.has_lost_its_start()? {
            self.lose(0);
            return Ok(Step::Packet(self.empty_start(-self.opening.delay / self.rate)));
        }
        if self.count == 0 && self.has_damage_before_the_sound()? {
            self.lose(0);
        }
        loop {
            if let Some(ending) = self.ending {
                return Ok(Step::End(ending));
            }
            let record = match self.read()? {
                Ok(packet) => self.record(&packet)?,
                Err(ending) => {
                    self.ending = Some(ending);
                    let length = if ending == Ending::Whole { self.counter.drain()? } else { 0.0 };
                    let skip = mem::take(&mut self.delay).unwrap_or(0.0).min(length);
                    (length > 0.0).then(|| Record {
                        skip,
                        ..Record::new(Location::Drain, self.counter.setup(), length)
                    })
                }
            };
            if let Some(mut record) = record {
                let scale = self.rate / f64::from(self.opening.rate);
                let lengths = [&mut record.length, &mut record.skip, &mut record.trim];
                lengths.into_iter().chain(&mut record.stamp).for_each(|value| *value *= scale);
                return Ok(Step::Packet(record));
            }
        }
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        Ok(match self.is_truncated {
            true => Tail::Truncated,
            false if states_exact_lengths(&self.opening.info.format) => Tail::Doubtful,
            false => Tail::Whole,
        })
    }
}
