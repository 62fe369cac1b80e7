//! Any other container, through FFmpeg's demuxer.

use std::mem;
use std::sync::Arc;

use super::audit::{self, ByteCount};
use super::clock_jumps::ClockJumps;
use super::counter::{Counter, states_exact_lengths};
use super::mp4::Limits;
use super::{Ending, Extent, Fingerprint, Location, Loss, Record, Scanner, Step, Tail};
use crate::audio::bytes::Bytes;
use crate::audio::opening::Opening;
use crate::error::{Fault, damage_or_end};
use crate::ffmpeg::sound::{SoundDemuxer, is_hidden, new_extradata, padding};
use crate::ffmpeg::{CodecId, Packet};

/// A timestamp that is off by more than this many seconds is worth a look at the bytes before it.
const LEAST_SUSPECT_STEP: f64 = 0.002;
/// How many seconds the packets may end before the length that the header gives.
const MOST_SHORTFALL: f64 = 0.01;

pub(super) struct Demuxed {
    opening: Arc<Opening>,
    demuxer: SoundDemuxer,
    /// The packets that were read to open the stream.
    ahead: std::vec::IntoIter<Packet>,
    bytes: Bytes,
    counter: Counter,
    limits: Limits,
    is_cut: bool,
    /// Whether one timestamp serves a run of packets, and FFmpeg counts on from it.
    is_packetized: bool,
    byte_count: Option<ByteCount>,
    jumps: ClockJumps,
    /// How many of the stream's packets have been read.
    count: u64,
    /// The byte of the last packet that had one, and the packets listed from that one on.
    run: (i64, usize),
    /// The time at which the last listed packet ends, in seconds.
    due: Option<f64>,
    /// The latest time in any stream.
    latest: f64,
    /// What is left of the encoder's delay.
    delay: Option<f64>,
    /// It waits for the next packet.
    loss: Option<Loss>,
    ending: Option<Ending>,
}

impl Demuxed {
    pub(super) fn new(
        opening: &Arc<Opening>,
        mut demuxer: SoundDemuxer,
        ahead: Vec<Packet>,
        bytes: Bytes,
        limits: Limits,
        is_cut: bool,
    ) -> Result<Self, Fault> {
        let format = opening.info.format.as_str();
        let byte_count = ByteCount::suits(format).then(ByteCount::default);
        if byte_count.is_none() && !opening.info.is_broadcast {
            demuxer.skip_other_streams();
        }
        Ok(Self {
            opening: Arc::clone(opening),
            demuxer,
            ahead: ahead.into_iter(),
            bytes,
            counter: Counter::new(opening)?,
            limits,
            is_cut,
            is_packetized: ["mpegts", "mpeg"].contains(&format),
            byte_count,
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

    fn lose(&mut self, spoiled: usize) {
        let spoiled = spoiled.max(self.loss.map_or(0, |loss| loss.spoiled));
        self.loss = Some(Loss { extent: Extent::UntilStamp, spoiled });
    }

    /// The next packet of our stream, or how the stream ends.
    fn read(&mut self) -> Result<Result<Packet, Ending>, Fault> {
        loop {
            let packet = match self.ahead.next() {
                Some(packet) => packet,
                None => match damage_or_end(self.demuxer.read_any())? {
                    Ok(Some(packet)) => packet,
                    outcome => return self.ending(outcome.is_err()).map(Err),
                },
            };
            if self.byte_count.as_mut().is_some_and(|count| count.skips_to(&packet)) {
                self.loss.get_or_insert(Loss { extent: Extent::Suspected, spoiled: 1 });
            }
            self.latest = self.latest.max(self.demuxer.end_of(&packet).unwrap_or(0.0));
            if self.demuxer.is_ours(&packet) {
                self.count += 1;
                return Ok(Ok(packet));
            }
            self.jumps.see_picture(&packet, &self.opening.info);
        }
    }

    fn ending(&mut self, has_failed: bool) -> Result<Ending, Fault> {
        let info = &self.opening.info;
        let is_early =
            info.file_seconds.is_some_and(|seconds| seconds > self.latest + MOST_SHORTFALL);
        let has_unread_bytes = match &self.byte_count {
            Some(count) if is_early && info.format != "nut" => {
                count.has_unread_bytes(&mut self.bytes, info.first_byte)?
            }
            _ => false,
        };
        // These formats have no end of their own, so a broken last packet means a cut.
        let is_endless = info.is_broadcast || info.is_bare;
        Ok(
            if self.is_cut
                || is_endless && self.is_lost()
                || is_early && states_exact_lengths(&info.format)
            {
                Ending::Cut
            } else if has_failed || has_unread_bytes || self.is_lost() {
                Ending::Lost(1)
            } else {
                Ending::Whole
            },
        )
    }

    /// The time of a packet in seconds, if the file gives it one, and whether the clock jumped.
    fn stamp(&mut self, packet: &Packet) -> Result<(Option<f64>, bool), Fault> {
        let (opening, position) = (Arc::clone(&self.opening), packet.position() as i64);
        let info = &opening.info;
        let is_made_up = self.is_packetized && (position < 0 || position == self.run.0);
        let stamp = packet.pts().filter(|_| !is_made_up).map(|ticks| ticks as f64 * info.tick);
        let (Some(stamp), Some(due)) = (stamp, self.due) else { return Ok((stamp, false)) };
        let (stamp, jumps) = self.jumps.correct(stamp, due, info, self.loss.is_some());
        if jumps && !self.is_lost() {
            self.loss = None;
        } else if self.is_packetized && self.run.0 >= 0 && stamp - due > LEAST_SUSPECT_STEP {
            let span = info.first_byte + self.run.0 as u64..info.first_byte + position as u64;
            if !audit::is_intact(&mut self.bytes, &info.format, info.id, span)? {
                self.lose(self.run.1);
            }
        }
        Ok((Some(stamp), jumps))
    }

    /// `None` for a packet that cannot be used.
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
        // A recording that starts within a packet has nothing before it to lose.
        if self.count <= opening.undecodable && (info.is_broadcast || info.is_bare) {
            return Ok(None);
        }
        let (stamp, jumps) = self.stamp(packet)?;
        if jumps || self.is_lost() {
            self.counter.restart();
        }
        let length = self.counter.length(packet)?.filter(|_| !packet.is_corrupt());
        let is_placed = !self.is_lost() || stamp.is_some() && !info.is_bare;
        let Some(length) = length.filter(|_| is_placed) else {
            if info.is_bare && length.is_some() {
                self.ending = Some(Ending::Lost(1));
            }
            // A parser joins the bytes on both sides of a hole, so a run is spoiled as a whole.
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
        let location = Location::Demuxed(Fingerprint::new(packet, self.count - 1, self.run.0));

        let [skip, trim] = padding(packet).map(f64::from);
        let delay = match self.delay {
            None => {
                stamp.and_then(|stamp| self.limits.delay(stamp * rate)).unwrap_or(opening.delay)
            }
            Some(_) if jumps && !info.is_broadcast => opening.delay,
            Some(delay) => delay.max(skip),
        };
        self.delay = Some((delay - length).max(0.0));
        self.due = stamp.or(self.due).map(|start| start + length / rate);
        let mut record = Record {
            stamp: stamp.map(|stamp| stamp * rate),
            skip: if is_hidden(packet) { length } else { delay.min(length) },
            trim: if trim <= length { trim } else { 0.0 },
            restarts: restarts || jumps,
            loss: self.loss.take(),
            ..Record::new(location, self.counter.setup(), length)
        };
        self.limits.trim(&mut record, self.count == self.demuxer.table_len() as u64);
        Ok(Some(record))
    }

    /// Holds the place of a first packet that is damaged, so that the stream keeps its start.
    fn empty_start(&mut self, stamp: f64) -> Record {
        let start = stamp * f64::from(self.opening.rate);
        let start = start + self.limits.delay(start).unwrap_or(self.opening.delay);
        (self.due, self.delay) = (Some(stamp), Some(0.0));
        let loss = Some(Loss { extent: Extent::Known(0.0), spoiled: 0 });
        Record {
            stamp: Some(start),
            loss,
            ..Record::new(Location::Drain, self.counter.setup(), 0.0)
        }
    }
}

impl Scanner for Demuxed {
    fn next(&mut self) -> Result<Step, Fault> {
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
            if let Some(record) = record {
                return Ok(Step::Packet(record));
            }
        }
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        Ok(match self.is_cut {
            true => Tail::Cut,
            false if states_exact_lengths(&self.opening.info.format) => Tail::Doubtful,
            false => Tail::Whole,
        })
    }
}
