//! A lane is a demuxer paired with a decoder. It serves one run at a time, and is kept for the next
//! run.

use crate::bitstream::Role;
use crate::error::{Fault, unless_damaged};
use crate::ffmpeg::{CodecId, Decoder, Demuxer, Packet, SeekTarget, Threading, prepend};
use crate::index::{FrameIndex, PacketEntry, hash};
use crate::progress::{Stage, report};
use crate::source::Media;

/// For each attempt at a seek, how many key frames before the target it aims.
const SEEK_MARGINS: [usize; 4] = [0, 1, 2, 8];
/// Up to this far ahead, reading on is cheaper than seeking.
const PACKETS_WORTH_READING: usize = 4;
/// After a seek, one of the next this many packets must be identified in the index.
const PACKETS_TO_LAND: usize = 64;
/// A seek that lands more than this many packets before its target has failed.
const MAX_UNDERSHOOT: usize = 4096;

pub(crate) struct Lane {
    media: Media,
    demuxer: Demuxer,
    /// The number of the packet that `read` returns next, if it is known.
    next_packet: Option<usize>,
    /// The next packet, if it has already been taken from the demuxer.
    unread: Option<Packet>,
    /// The parameter sets and other units to prepend to the next packet, if it starts a run.
    preamble: Vec<u8>,
    decoder: Option<Decoder>,
    /// The threading that the decoder was opened with.
    threading: Threading,
    /// Whether the decoder may hold state that a reset does not clear, so that it must be reopened.
    must_reopen_decoder: bool,
}

impl Lane {
    pub(crate) fn new(media: &Media, demuxer: Demuxer, next_packet: Option<usize>) -> Self {
        Self {
            media: media.clone(),
            demuxer,
            next_packet,
            unread: None,
            preamble: Vec::new(),
            decoder: None,
            threading: Threading::NONE,
            must_reopen_decoder: false,
        }
    }

    /// Positions the lane so that it reads packet `start` next. If `is_careful`, earlier parameter
    /// sets are sent again even if that packet has some of its own.
    pub(crate) fn move_to(
        &mut self,
        index: &FrameIndex,
        start: usize,
        may_seek: bool,
        is_careful: bool,
    ) -> Result<(), Fault> {
        self.preamble.clear();
        let is_near = |next: usize| (next..=next + PACKETS_WORTH_READING).contains(&start);
        let is_ready =
            self.next_packet.is_some_and(is_near) || may_seek && self.seek_before(index, start)?;
        if !is_ready {
            // Reading from the start of the file always finds the right packet, and needs no
            // decoding.
            self.demuxer = Demuxer::open(&self.media, Some(self.demuxer.info().index))?;
            (self.next_packet, self.unread) = (Some(0), None);
        }
        while self.next_packet < Some(start) {
            report(Stage::Waiting, 0, None)?;
            self.read(index)?;
        }
        let mut first = self.read(index)?;
        self.demuxer.restate_configuration(&mut first)?;
        if let Some(syntax) = self.demuxer.syntax().filter(|syntax| syntax.has_parameter_sets()) {
            let with_sets =
                is_careful || !syntax.is_self_contained(first.data().unwrap_or_default());
            let (parameters, packets) = (index.parameters(), index.packets());
            self.preamble = parameters.preamble(&self.media, packets, syntax, start, with_sets)?;
        }
        (self.unread, self.next_packet) = (Some(first), Some(start));
        Ok(())
    }

    /// Tries to seek to an identifiable packet at or before `target`, and returns whether it
    /// succeeded.
    fn seek_before(&mut self, index: &FrameIndex, target: usize) -> Result<bool, Fault> {
        (self.next_packet, self.unread) = (None, None);
        let (packets, info) = (index.packets(), self.demuxer.info().clone());
        if target == 0 && packets[0].checksum.is_some() {
            // Some data, such as a palette, is delivered only once, and only a new demuxer is sure
            // to deliver it again.
            return Ok(false);
        }
        let aims =
            SEEK_MARGINS.iter().map(|&margin| index.earlier_key(target, margin).unwrap_or(0));
        for aim in aims {
            let entry = &packets[aim];
            let seek_targets = if info.is_broadcast || info.is_elementary {
                let position = packets[..=aim].iter().map(|p| p.position).rfind(|&at| at >= 0);
                [position.map(SeekTarget::Byte), None]
            } else {
                [entry.timestamp, entry.decode_timestamp]
                    .map(|ticks| ticks.map(SeekTarget::Timestamp))
            };
            for seek_target in seek_targets.into_iter().flatten() {
                let first = aim.saturating_sub(MAX_UNDERSHOOT);
                if unless_damaged(self.demuxer.seek(seek_target))?.is_some()
                    && let Some((offset, packet)) = self.land(&packets[first..], target - first)?
                {
                    (self.next_packet, self.unread) = (Some(first + offset), Some(packet));
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Reads until a packet matches exactly one entry of `packets`. Returns that entry's position
    /// and the packet, unless the position is after `last`.
    fn land(
        &mut self,
        packets: &[PacketEntry],
        last: usize,
    ) -> Result<Option<(usize, Packet)>, Fault> {
        let nearby = &packets[..packets.len().min(last + MAX_UNDERSHOOT)];
        for _ in 0..PACKETS_TO_LAND {
            let Some(packet) = unless_damaged(self.demuxer.read())?.flatten() else { break };
            let position = packet.position() as i64;
            let is_it =
                |&at: &usize| nearby[at].position == position && is_same(&nearby[at], &packet);
            let mut matches = (0..nearby.len()).filter(is_it);
            match (matches.next(), matches.next()) {
                (Some(at), None) if position >= 0 => {
                    return Ok((at <= last).then_some((at, packet)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// How a decoder that starts at the next packet can use up to `threads` threads.
    pub(crate) fn threading(&self, index: &FrameIndex, threads: usize) -> Threading {
        let first = self.unread.as_ref().and_then(Packet::data).unwrap_or_default();
        let (syntax, [width, _]) = (self.demuxer.syntax(), self.demuxer.info().size);
        // With threads, FFmpeg can lose the damage flag of a picture that is waiting to be
        // reordered. Counting the decoded rows detects such damage, unless a slice can end within a
        // row.
        let could_miss_damage =
            index.reorders() && syntax.is_some_and(|syntax| syntax.splits_a_row(first, width));
        if threads == 1 || could_miss_damage {
            return Threading::NONE;
        }
        Threading { threads, starts_at_idr: syntax.is_some_and(|of| of.is_h264_idr(first)) }
    }

    /// The demuxer, and the first packet of the run that the lane has just been moved to.
    pub(crate) fn peek(&self) -> (&Demuxer, Result<Packet, Fault>) {
        let first = self.unread.clone().expect("a lane is moved before a run starts");
        (&self.demuxer, prepend(&self.preamble, first))
    }

    /// Resets or reopens the decoder, so that it behaves exactly like a new one.
    pub(crate) fn restart_decoder(&mut self, threading: Threading) -> Result<(), Fault> {
        match &mut self.decoder {
            Some(decoder) if !self.must_reopen_decoder && self.threading == threading => {
                decoder.reset()
            }
            _ => {
                // The old decoder is freed first, so that two decoders' memory is never held at
                // once.
                self.decoder = None;
                self.decoder = Some(Decoder::for_runs(&self.demuxer, threading)?);
                self.threading = threading;
                let (codec, info) = (self.demuxer.info().codec, self.demuxer.info());
                // In these codecs a key frame replaces all decoder state except the parameter sets.
                self.must_reopen_decoder = !info.is_intra_only
                    && ![CodecId::H264, CodecId::HEVC, CodecId::VP8, CodecId::VP9, CodecId::AV1]
                        .contains(&codec);
            }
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
            Some(packet) => Some(packet),
            None => self.demuxer.read()?,
        };
        let packet = packet.ok_or_else(|| Fault::content("the file ends before its data"))?;
        let entry = &index.packets()[number];
        if entry.hash.is_none() && packet.is_corrupt() {
            return Err(Fault::content("its data is cut short"));
        }
        if !is_same(entry, &packet) {
            return Err(Fault::content("its data is not as the index has it"));
        }
        self.next_packet = Some(number + 1);
        prepend(&std::mem::take(&mut self.preamble), packet)
    }

    /// Whether no other picture depends on `packet`. Every packet of a run must pass through here,
    /// so that a change of parameter sets is noticed. In VP9 and AV1 even an unreferenced picture
    /// can pass state on through its headers, so this is always false for them.
    pub(crate) fn is_unreferenced(&mut self, packet: &Packet) -> bool {
        let Some(syntax) = self.demuxer.syntax() else { return false };
        let role = syntax.contents(packet.data().unwrap_or_default()).role;
        self.must_reopen_decoder |= role == Role::Parameters;
        role == Role::Unreferenced
    }

    pub(crate) fn decoder(&mut self) -> &mut Decoder {
        self.decoder.as_mut().expect("a lane is started before it decodes")
    }

    /// Whether the decoder is multithreaded.
    pub(crate) fn has_threads(&self) -> bool {
        self.decoder.as_ref().is_some_and(|decoder| decoder.threads() > 1)
    }

    /// Frees the decoder, and keeps the demuxer.
    pub(crate) fn close_decoder(&mut self) {
        self.decoder = None;
    }
}

/// Whether `packet` is the one that `entry` describes. The hash is preferred, because after a seek
/// a parser may give a packet other timestamps, but never other bytes.
fn is_same(entry: &PacketEntry, packet: &Packet) -> bool {
    entry.size as usize == packet.size()
        && match entry.hash {
            Some(expected) => expected == hash(packet),
            None => (entry.position, entry.timestamp) == (packet.position() as i64, packet.pts()),
        }
}
