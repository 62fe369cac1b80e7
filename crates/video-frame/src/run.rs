//! Carrying out one run of a decode plan.

use std::path::Path;

use crate::convert::Converter;
use crate::decode_plan::{Run, packet_cost};
use crate::error::{Error, Fault, Result};
use crate::evidence::{Evidence, Report};
use crate::frame_index::FrameIndex;
use crate::lane::{Lane, Lanes};
use crate::schedule::Task;

/// Opening a decoder costs about as much as decoding a few pictures.
const PACKETS_WORTH_A_PAUSE: usize = 4;
/// A decoder that fails this often without taking a packet is stuck.
const MOST_FAILURES_IN_A_ROW: usize = 64;

/// What the runs of one request share.
pub(crate) struct Request<'a> {
    pub(crate) path: &'a Path,
    pub(crate) index: &'a FrameIndex,
    pub(crate) lanes: &'a Lanes,
    pub(crate) pixels: usize,
    pub(crate) converter: &'a Converter,
}

/// A run that is under way, or waiting to start.
///
/// The first attempt takes every short cut. If it leaves any doubt, a careful one follows, on one
/// thread and skipping nothing, and only that can blame the file.
pub(crate) struct Decoding<'a> {
    request: &'a Request<'a>,
    run: Run,
    is_careful: bool,
    lane: Option<Lane>,
    next_packet: usize,
    remaining_cost: u64,
    evidence: Evidence,
}

impl<'a> Decoding<'a> {
    pub(crate) fn new(request: &'a Request<'a>, run: Run) -> Self {
        let (next_packet, remaining_cost) = (run.packets.start, run.cost);
        Self {
            request,
            run,
            is_careful: false,
            lane: None,
            next_packet,
            remaining_cost,
            evidence: Evidence::default(),
        }
    }

    fn start_lane(&self) -> Result<Lane, Fault> {
        let Request { lanes, index, .. } = self.request;
        let mut lane = if self.is_careful { lanes.open() } else { lanes.take() }?;
        lane.start(index, self.run.packets.start, self.run.codec_threads)?;
        Ok(lane)
    }

    /// Feeds the next packet to the decoder. A fault means that no more can be read.
    fn feed(&mut self) -> Result<(), Fault> {
        let (index, number) = (self.request.index, self.next_packet);
        let lane = match self.lane.take() {
            Some(lane) => lane,
            None => self.start_lane()?,
        };
        let lane = self.lane.insert(lane);
        let packet = lane.read(index)?;
        if lane.is_unreferenced(&packet) && !self.is_careful && self.run.wanted_at(number).is_none()
        {
            return Ok(());
        }
        self.evidence.sent(index, number);
        if let Err(fault) = lane.decoder().send(packet, number) {
            self.blame(&fault);
        }
        Ok(())
    }

    /// Threads report an error some packets late, so then it counts against the whole run.
    fn blame(&mut self, fault: &Fault) {
        let last = self.run.packets.end - 1;
        let packet = if self.run.codec_threads > 1 { last } else { self.next_packet.min(last) };
        self.evidence.failed(packet, fault.to_string());
    }

    /// Takes the pictures that the decoder has ready, and converts those that are wanted.
    fn collect(&mut self) -> Result<()> {
        let Request { index, converter, .. } = self.request;
        let mut failures = 0;
        while let Some(lane) = &mut self.lane {
            let frame = match lane.decoder().receive() {
                Ok(Some(frame)) => frame,
                Err(fault) if failures < MOST_FAILURES_IN_A_ROW => {
                    failures += 1;
                    self.blame(&fault);
                    continue;
                }
                Ok(None) | Err(_) => break,
            };
            let Some(packet) = frame.packet() else { continue };
            let report = Report { packet, is_key: frame.is_key(), is_damaged: frame.is_damaged() };
            if self.evidence.received(index, report)
                && let Some(wanted) = self.run.wanted_at(packet)
            {
                let picture = frame.picture().map_err(|reason| self.error(wanted.frame, reason))?;
                converter.convert(&picture, &wanted.slots)?;
            }
        }
        Ok(())
    }

    /// Drains the decoder, and either accepts the run, starts it again, or fails.
    fn conclude(&mut self) -> Result<()> {
        if let Some(Err(fault)) = self.lane.as_mut().map(|lane| lane.decoder().finish()) {
            self.blame(&fault);
        }
        self.collect()?;
        let Some(doubt) = self.evidence.doubt(self.request.index, &self.run) else {
            self.lane.take().into_iter().for_each(|lane| self.request.lanes.give_back(lane));
            self.remaining_cost = 0;
            return Ok(());
        };
        if self.is_careful && !doubt.needs_earlier_start {
            return Err(self.error(doubt.frame, doubt.reason));
        }
        tracing::debug!(doubt.frame, doubt.reason, "decoding again, with care");
        let start = if doubt.needs_earlier_start { 0 } else { self.run.packets.start };
        let run =
            Run { packets: start..self.run.packets.end, codec_threads: 1, ..self.run.clone() };
        *self = Self { is_careful: true, ..Self::new(self.request, run) };
        Ok(())
    }

    fn error(&self, index: usize, reason: String) -> Error {
        Error::Frame { path: self.request.path.into(), index, reason }
    }
}

impl Task for Decoding<'_> {
    type Error = Error;

    fn remaining(&self) -> u64 {
        self.remaining_cost
    }

    fn is_worth_pausing(&self) -> bool {
        self.run.packets.end - self.next_packet >= PACKETS_WORTH_A_PAUSE
    }

    fn step(&mut self) -> Result<()> {
        let _span = tracing::trace_span!("decode", packet = self.next_packet).entered();
        let Request { index, pixels, path, .. } = *self.request;
        match self.feed() {
            Ok(()) => {
                self.collect()?;
                let cost = packet_cost(&index.packets()[self.next_packet], pixels);
                self.remaining_cost = self.remaining_cost.saturating_sub(cost).max(1);
                self.next_packet += 1;
            }
            Err(fault @ Fault::Io(_)) => return Err(fault.in_file(path)),
            Err(fault) => {
                for wanted in
                    self.run.wanted.iter().filter(|wanted| wanted.packet >= self.next_packet)
                {
                    self.evidence.failed(wanted.packet, fault.to_string());
                }
                self.next_packet = self.run.packets.end;
            }
        }
        if self.next_packet == self.run.packets.end { self.conclude() } else { Ok(()) }
    }
}
