//! A demuxer and a decoder, which serve one run at a time and are kept for the next.

use std::fs::File;
use std::sync::{Arc, Mutex};

use core_types::internal::{ProcessLocal, lock};
use core_types::num_threads;

use crate::error::Fault;
use crate::ffmpeg::{CodecId, Decoder, Demuxer, Packet, entry_of};
use crate::frame_index::FrameIndex;
use crate::nal::Role;

/// How many key packets early each attempt at a seek aims.
const SEEK_MARGINS: [usize; 4] = [0, 1, 2, 8];
/// Up to this far ahead, reading on is cheaper than seeking.
const PACKETS_WORTH_READING: usize = 4;

/// The idle lanes of one video. A forked child abandons those that it inherits, whose threads it
/// lacks.
pub(crate) struct Lanes {
    file: Arc<File>,
    idle: ProcessLocal<Mutex<Vec<Lane>>>,
}

impl Lanes {
    /// Starts with the demuxer that built the index.
    pub(crate) fn new(file: Arc<File>, demuxer: Demuxer) -> Self {
        let lanes = Self { file, idle: ProcessLocal::new() };
        lanes.give_back(lanes.lane_with(demuxer, None));
        lanes
    }

    fn lane_with(&self, demuxer: Demuxer, next_packet: Option<usize>) -> Lane {
        Lane {
            file: self.file.clone(),
            demuxer,
            next_packet,
            unread: None,
            decoder: None,
            is_decoder_spent: false,
        }
    }

    pub(crate) fn take(&self) -> Result<Lane, Fault> {
        let idle = lock(self.idle.get()).pop();
        idle.map_or_else(|| self.open(), Ok)
    }

    /// A lane with no history.
    pub(crate) fn open(&self) -> Result<Lane, Fault> {
        Ok(self.lane_with(Demuxer::open(&self.file)?, Some(0)))
    }

    pub(crate) fn give_back(&self, lane: Lane) {
        let mut idle = lock(self.idle.get());
        if idle.len() <= num_threads() {
            idle.push(lane);
        }
    }
}

pub(crate) struct Lane {
    file: Arc<File>,
    demuxer: Demuxer,
    /// The number of the packet that `read` gives next, if that is known.
    next_packet: Option<usize>,
    /// That packet, if it has left the demuxer already.
    unread: Option<Packet>,
    decoder: Option<Decoder>,
    /// Whether the decoder may hold state that a reset leaves behind.
    is_decoder_spent: bool,
}

impl Lane {
    /// Gets ready to decode from packet `start`, exactly as a new decoder would.
    pub(crate) fn start(
        &mut self,
        index: &FrameIndex,
        start: usize,
        threads: usize,
    ) -> Result<(), Fault> {
        let is_near = |next: usize| (next..=next + PACKETS_WORTH_READING).contains(&start);
        if !self.next_packet.is_some_and(is_near) {
            self.move_before(index, start)?;
        }
        while self.next_packet < Some(start) {
            self.read(index)?;
        }
        let mut first = self.read(index)?;
        self.demuxer.restate_configuration(&mut first)?;
        (self.unread, self.next_packet) = (Some(first), Some(start));

        match &mut self.decoder {
            Some(decoder) if !self.is_decoder_spent && decoder.threads() == threads => {
                decoder.reset()
            }
            _ => {
                // The old one goes first, so that the memory of both is never held.
                self.decoder = None;
                self.decoder = Some(Decoder::for_runs(&self.demuxer, threads)?);
                self.is_decoder_spent = false;
            }
        }
        Ok(())
    }

    /// Puts the demuxer at a known packet, at or before `target`.
    fn move_before(&mut self, index: &FrameIndex, target: usize) -> Result<(), Fault> {
        let packets = index.packets();
        if self.demuxer.info().is_well_framed {
            (self.next_packet, self.unread) = (None, None);
            for key in SEEK_MARGINS.iter().filter_map(|&margin| index.earlier_key(target, margin)) {
                if let Some(timestamp) = packets[key].timestamp
                    && let Ok(Some(packet)) =
                        self.demuxer.seek(timestamp).and_then(|()| self.demuxer.read())
                    && let found = entry_of(&packet)
                    && let Some(number) =
                        packets[..=target].iter().rposition(|p| p.is_same_packet(&found))
                {
                    (self.next_packet, self.unread) = (Some(number), Some(packet));
                    return Ok(());
                }
            }
        }
        // Counting packets from the start is always right, and decodes nothing.
        if self.next_packet.is_none_or(|next| next > target) {
            self.demuxer = Demuxer::open(&self.file)?;
            (self.next_packet, self.unread) = (Some(0), None);
        }
        Ok(())
    }

    /// The next packet, which is checked against the index.
    pub(crate) fn read(&mut self, index: &FrameIndex) -> Result<Packet, Fault> {
        let number = self
            .next_packet
            .take()
            .ok_or_else(|| Fault::content("an earlier packet is missing"))?;
        let packet = match self.unread.take() {
            Some(packet) => packet,
            None => self
                .demuxer
                .read()?
                .ok_or_else(|| Fault::content("the file ends before its data"))?,
        };
        if !index.packets()[number].is_same_packet(&entry_of(&packet)) {
            return Err(Fault::content("its data is not where the index has it"));
        }
        self.next_packet = Some(number + 1);
        Ok(packet)
    }

    /// Whether no other picture depends on `packet`. Every packet of a run passes through here.
    pub(crate) fn is_unreferenced(&mut self, packet: &Packet) -> bool {
        let role = match self.demuxer.nal_syntax() {
            Some(syntax) => syntax.role(packet.data().unwrap_or_default()),
            // A key frame of these replaces all state. Their headers also let an unreferenced
            // picture pass state on, so none is skipped.
            None if matches!(self.demuxer.info().codec, CodecId::VP9 | CodecId::AV1) => {
                Role::Needed
            }
            None => Role::Parameters,
        };
        self.is_decoder_spent |= role == Role::Parameters;
        role == Role::Unreferenced
    }

    pub(crate) fn decoder(&mut self) -> &mut Decoder {
        self.decoder.as_mut().expect("a lane is started before it decodes")
    }
}
