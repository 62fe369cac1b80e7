//! Executing one run of a decode plan.

use std::mem;
use std::sync::atomic::Ordering;

use core_types::internal::lock;

use super::evidence::{Doubt, Evidence, Report};
use super::plan::{Run, packet_cost};
use super::read_ahead::ReadAhead;
use super::schedule::Task;
use super::session::Session;
use super::{Request, Shared};
use crate::bitstream::references::continuity;
use crate::error::{Error, Fault, Result};
use crate::ffmpeg::Frame;
use crate::nvdec;
use crate::progress::Stage;

/// Opening a decoder costs about as much as decoding a few pictures.
const PACKETS_WORTH_A_PAUSE: usize = 4;
/// If the decoder still withholds a picture after this many extra packets, it is drained.
const MAX_EXTRA_PACKETS: usize = 64;

/// A run that is under way, or waiting to start.
pub(super) struct Decoding<'a> {
    shared: &'a Shared<'a>,
    request: &'a Request<'a>,
    run: Run,
    session: Option<Session>,
    remaining_cost: u64,
    /// The display order of the last wanted picture.
    last_order: Option<i64>,
    /// For each of the run's wanted frames, whether it has been passed to the sink.
    is_delivered: Vec<bool>,
    /// Why no more packets can be read.
    read_fault: Option<String>,
}

impl<'a> Decoding<'a> {
    pub(super) fn new(shared: &'a Shared<'a>, run: Run) -> Self {
        let order_of = |packet: usize| shared.request.index.packets()[packet].order;
        Self {
            shared,
            request: shared.request,
            session: None,
            remaining_cost: run.cost,
            last_order: run.wanted.iter().filter_map(|wanted| order_of(wanted.packet)).max(),
            is_delivered: vec![false; run.wanted.len()],
            read_fault: None,
            run,
        }
    }

    fn start(&self) -> Result<Session, Fault> {
        let (Request { pool, index, .. }, start) = (self.request, self.run.packets.start);
        let later_seconds = self.shared.backlog.start(self.request, &self.run);
        if !self.run.is_careful
            && let Some(session) = pool.resume(index, &self.run, |of| self.request.allows(of))
        {
            return Ok(session);
        }
        let mut lane = if self.run.is_careful { pool.open() } else { pool.take(start) }?;
        let may_seek = !self.run.wanted.iter().any(|wanted| wanted.distrusts_seeks);
        lane.move_to(index, start, may_seek, self.run.is_careful)?;
        let nvdec = self.request.claim_nvdec(&self.run, &lane, later_seconds)?;
        let is_slow_reader = self.run.stays_open && nvdec.is_none() && pool.is_read_slowly();
        let demuxer = lane.peek().0;
        let continuity = continuity(demuxer.info().codec, demuxer.configuration());
        let mut ahead = None;
        if nvdec.is_none() {
            let threads = if is_slow_reader { 1 } else { self.run.codec_threads };
            lane.restart_decoder(lane.threading(index, threads))?;
            ahead = ReadAhead::for_run(&mut lane, index, &self.run)?;
        }
        // If pictures were dropped, all references have been found already, so they need no further
        // check.
        let continuity =
            continuity.filter(|_| ahead.as_ref().is_none_or(|of| of.dead_end().is_none()));
        let (evidence, held) = (Evidence::new(start), Vec::new());
        Ok(Session {
            lane,
            nvdec,
            ahead,
            continuity,
            next_packet: start,
            evidence,
            held,
            is_slow_reader,
            is_stale: false,
        })
    }

    fn needs_packet(&self, session: &Session) -> bool {
        let (index, end) = (self.request.index, self.run.packets.end);
        // Draining would end a decoder that must stay open, so further packets are sent to push its
        // delayed pictures out.
        let last = session.dead_end().unwrap_or(index.packets().len().min(end + MAX_EXTRA_PACKETS));
        let pushes = || {
            self.run.stays_open
                && session.next_packet < last
                && session.evidence.expects_any_before(index, end)
        };
        let has_nvdec_failed = session.nvdec.is_some() && session.evidence.stray_fault().is_some();
        self.read_fault.is_none() && !has_nvdec_failed && (session.next_packet < end || pushes())
    }

    /// Feeds the next packet to the decoder. A fault means that no more can be read.
    fn feed(&mut self, session: &mut Session) -> Result<(), Fault> {
        let (index, number) = (self.request.index, session.next_packet);
        let packet = session.ahead.as_mut().and_then(ReadAhead::take);
        let packet = packet.unwrap_or_else(|| session.lane.read(index).map(Some))?;
        let entry = &index.packets()[number];
        session.next_packet += 1;
        let cost = packet_cost(entry, self.request.pixels);
        self.remaining_cost = self.remaining_cost.saturating_sub(cost).max(1);
        let Some(packet) = packet else { return Ok(()) };
        session.follow(index, number, &packet);
        // If packets do not map one to one to pictures, a packet may hold part of a needed picture.
        let is_one_picture = entry.order.is_some() && entry.checksum.is_none();
        let may_skip = is_one_picture && !self.run.is_careful && session.dead_end().is_none();
        let may_be_wanted = self.run.wanted_at(number).is_some()
            || self.run.stays_open && entry.order > self.last_order;
        if session.lane.is_unreferenced(&packet) && may_skip && !may_be_wanted {
            return Ok(());
        }
        if session.gives(number) {
            session.evidence.sent(index, number);
        }
        let outcome = match &mut session.nvdec {
            Some(nvdec) => nvdec.send(&packet, number, may_be_wanted),
            None => session.lane.decoder().send(packet, number),
        };
        outcome.or_else(|fault| blame(session, fault))
    }

    /// Takes the pictures that the decoder has ready.
    fn collect(&mut self, session: &mut Session) -> Result<()> {
        let index = self.request.index;
        let ready: Vec<_> = match &mut session.nvdec {
            Some(nvdec) => nvdec.ready().into_iter().map(Ok).collect(),
            None => session.lane.decoder().ready().collect(),
        };
        for frame in ready {
            let frame = match frame {
                Ok(frame) => frame,
                Err(fault) => {
                    blame(session, fault).map_err(|fault| self.error(fault))?;
                    continue;
                }
            };
            let Some(packet) = frame.packet().filter(|&packet| packet < index.packets().len())
            else {
                continue;
            };
            let checksum = index.packets()[packet].checksum.map(|_| frame.checksum());
            let report =
                Report { packet, is_key: frame.is_key(), is_damaged: frame.is_damaged(), checksum };
            if session.evidence.received(index, report) && frame.has_samples() {
                self.deliver(session, frame, packet)?;
            }
        }
        Ok(())
    }

    /// Passes a wanted picture to the sink, and keeps a picture that the next request may want.
    fn deliver(&mut self, session: &mut Session, frame: Frame, packet: usize) -> Result<()> {
        if let Some(at) = self.run.wanted_at(packet) {
            let wanted = &self.run.wanted[at];
            match (self.request.sink)(&frame, &wanted.slots) {
                Ok(()) => self.is_delivered[at] = true,
                Err(Fault::Content(reason)) => {
                    return Err(self.request.frame_error(wanted.frame, reason));
                }
                Err(fault) => return Err(self.error(fault)),
            }
            self.shared.frames_done.fetch_add(wanted.slots.len() as u64, Ordering::Relaxed);
        }
        if self.run.stays_open && self.request.index.packets()[packet].order >= self.last_order {
            session.held.push(frame);
        }
        Ok(())
    }

    /// Collects the last pictures and verifies the wanted frames. Frames that fail go to the next
    /// round; if none fails, the decoder is kept for reuse.
    fn conclude(&mut self, mut session: Session) -> Result<()> {
        let index = self.request.index;
        let must_drain = session.evidence.expects_any_before(index, self.run.packets.end);
        if must_drain {
            let outcome = match &mut session.nvdec {
                Some(_) if session.evidence.stray_fault().is_some() => Ok(()),
                Some(nvdec) => nvdec.finish(),
                None => session.lane.decoder().finish(),
            };
            outcome
                .or_else(|fault| blame(&mut session, fault))
                .map_err(|fault| self.error(fault))?;
            self.collect(&mut session)?;
        }
        let doubts =
            (self.run.wanted.iter().zip(&self.is_delivered)).map(|(wanted, is_delivered)| {
                let unread =
                    self.read_fault.clone().filter(|_| wanted.packet >= session.next_packet);
                (unread.map(Doubt::Fault).or_else(|| session.evidence.doubt(index, wanted.packet)))
                    .or_else(|| (!is_delivered).then(|| Doubt::Fault("it gave no picture".into())))
            });
        let doubts: Vec<_> = doubts.collect();
        if session.nvdec.is_some()
            && let Some(reason) = nvdec_failure(&session, &doubts)
        {
            self.request.nvdec.give_up(reason);
            // The CPU decodes the whole run again, and verifies it independently.
            self.remaining_cost = 0;
            lock(&self.shared.doubted).append(&mut self.run.wanted);
            return Ok(());
        }
        let last = session.dead_end().unwrap_or(index.packets().len());
        let can_continue = (!must_drain || session.next_packet == last)
            && session.nvdec.as_ref().is_none_or(nvdec::Decoder::may_be_kept);
        if doubts.iter().all(Option::is_none) && self.read_fault.is_none() {
            match self.run.stays_open && can_continue {
                true => self.request.pool.leave_open(session),
                false => self.request.pool.give_back(session.lane),
            }
        }
        self.pass_on(doubts)
    }

    /// Ends the run, and queues its unverified frames for the next round. `doubts` has one entry
    /// for each wanted frame.
    fn pass_on(&mut self, doubts: Vec<Option<Doubt>>) -> Result<()> {
        self.remaining_cost = 0;
        for (mut wanted, doubt) in mem::take(&mut self.run.wanted).into_iter().zip(doubts) {
            let Some(doubt) = doubt else { continue };
            tracing::debug!(wanted.frame, ?doubt, "decoding again");
            match doubt {
                Doubt::LateStart => wanted.late_starts += 1,
                // After a seek a parser can split the packets differently, and a demuxer can lose
                // its position.
                Doubt::Fault(reason)
                    if !wanted.distrusts_seeks && self.read_fault.as_ref() == Some(&reason) =>
                {
                    (wanted.needs_care, wanted.distrusts_seeks) = (true, true);
                }
                Doubt::Fault(reason) if self.run.is_careful => {
                    return Err(self.request.frame_error(wanted.frame, reason));
                }
                Doubt::Fault(_) => wanted.needs_care = true,
            }
            lock(&self.shared.doubted).push(wanted);
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        let Shared { watcher, frames_done, frames, .. } = self.shared;
        let done = frames_done.load(Ordering::Relaxed).min(*frames);
        watcher.report(Stage::Decoding, done, Some(*frames)).map_err(|fault| self.error(fault))?;
        let Some(mut session) = self.session.take() else {
            let mut session = match self.start() {
                Ok(session) => session,
                Err(Fault::Content(reason)) => {
                    self.read_fault = Some(reason.clone());
                    let doubt = |_| Some(Doubt::Fault(reason.clone()));
                    return self.pass_on(self.run.wanted.iter().map(doubt).collect());
                }
                Err(fault) => return Err(self.error(fault)),
            };
            self.request.note_cpu_choice(&self.run, &session);
            for frame in mem::take(&mut session.held) {
                let packet = frame.packet().expect("only frames with a packet are held");
                self.deliver(&mut session, frame, packet)?;
            }
            self.session = Some(session);
            return Ok(());
        };
        if !self.needs_packet(&session) {
            return self.conclude(session);
        }
        let _span = tracing::trace_span!("decode", packet = session.next_packet).entered();
        match self.feed(&mut session) {
            Ok(()) => self.collect(&mut session)?,
            Err(Fault::Content(reason)) => self.read_fault = Some(reason),
            Err(fault) => return Err(self.error(fault)),
        }
        self.session = Some(session);
        Ok(())
    }

    fn error(&self, fault: Fault) -> Error {
        fault.in_video(self.request.pool.media())
    }
}

/// Records a decoder error in the evidence. Multithreaded and hardware decoders report errors some
/// packets late, so their errors count against all packets. Running out of memory on the CPU is not
/// the file's fault, and is returned instead.
fn blame(session: &mut Session, fault: Fault) -> Result<(), Fault> {
    let is_on_cpu = session.nvdec.is_none();
    if is_on_cpu && !matches!(fault, Fault::Content(_)) {
        return Err(fault);
    }
    let is_prompt = is_on_cpu && !session.lane.has_threads();
    let packet = session.next_packet.checked_sub(1).filter(|_| is_prompt);
    session.evidence.failed(packet, fault.to_string());
    Ok(())
}

/// Why a run on NVDEC must be decoded again on the CPU, if it must.
fn nvdec_failure(session: &Session, doubts: &[Option<Doubt>]) -> Option<String> {
    let doubted = doubts.iter().flatten().find_map(|doubt| match doubt {
        Doubt::Fault(reason) => Some(format!("NVDEC could not vouch for a frame: {reason}")),
        Doubt::LateStart => None,
    });
    session.evidence.stray_fault().map(String::from).or(doubted)
}

impl Task for Decoding<'_> {
    type Error = Error;

    fn remaining(&self) -> u64 {
        self.remaining_cost
    }

    fn is_worth_pausing(&self) -> bool {
        let next = self.session.as_ref().map_or(self.run.packets.start, |at| at.next_packet);
        // Other threads may be waiting for its hardware decoder.
        let is_on_nvdec = self.session.as_ref().is_some_and(|session| session.nvdec.is_some());
        !is_on_nvdec && next + PACKETS_WORTH_A_PAUSE <= self.run.packets.end
    }

    fn step(&mut self) -> Result<()> {
        self.shared.watcher.enter(|| self.advance())
    }
}
