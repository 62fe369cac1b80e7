//! Reading a run's packets before they are decoded, in order to drop the pictures that no wanted
//! frame depends on.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use super::lane::Lane;
use super::plan::Run;
use crate::bitstream::references::{self, Edit, Headers, Picture};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Packet, with_data};
use crate::index::{FrameIndex, PacketEntry};
use crate::progress::{Stage, report};

/// A larger run is decoded in full without reading ahead, which bounds memory use.
const MAX_BYTES: u64 = 64 << 20;
/// The approximate overhead of a packet and its parsed headers, in addition to its data.
const BYTES_PER_PACKET: u64 = 2048;

/// Consecutive packets in memory, starting at a key frame.
pub(super) struct ReadAhead {
    codec: CodecId,
    configuration: Vec<u8>,
    numbers: Range<usize>,
    /// The packets not yet taken; `None` stands for a dropped packet.
    packets: VecDeque<Option<Packet>>,
    /// The error that ended reading early, if any.
    fault: Option<Fault>,
    /// For each of `numbers`, whether the packet still outputs its picture; `None` if nothing was
    /// dropped.
    gives: Option<Vec<bool>>,
}

impl ReadAhead {
    /// Reads the packets `numbers`, at the first of which `lane` must be positioned. Returns `None`
    /// without reading if their references cannot be parsed or they are too large.
    pub(super) fn read(
        lane: &mut Lane,
        index: &FrameIndex,
        numbers: Range<usize>,
    ) -> Result<Option<Self>, Fault> {
        let (demuxer, entries) = (lane.peek().0, &index.packets()[numbers.clone()]);
        let codec = demuxer.info().codec;
        let is_one_picture = |of: &PacketEntry| of.order.is_some() && of.checksum.is_none();
        let bytes: u64 = entries.iter().map(|of| u64::from(of.size) + BYTES_PER_PACKET).sum();
        if !references::can_read(codec)
            || bytes > MAX_BYTES
            || !entries.iter().all(is_one_picture)
            || entries.iter().skip(1).any(|entry| entry.changes_configuration)
        {
            return Ok(None);
        }
        let configuration = demuxer.configuration().to_vec();
        let (mut packets, mut fault) = (VecDeque::new(), None);
        while packets.len() < numbers.len() && fault.is_none() {
            report(Stage::Waiting, 0, None)?;
            match lane.read(index) {
                Ok(packet) => packets.push_back(Some(packet)),
                Err(content @ Fault::Content(_)) => fault = Some(content),
                Err(other) => return Err(other),
            }
        }
        Ok(Some(Self { codec, configuration, numbers, packets, fault, gives: None }))
    }

    /// The packets of a run that is starting on `lane`, without the pictures that it does not need.
    pub(super) fn for_run(
        lane: &mut Lane,
        index: &FrameIndex,
        run: &Run,
    ) -> Result<Option<Self>, Fault> {
        let Some(later) = run.later_packets() else { return Ok(None) };
        let end = later.iter().fold(run.packets.end, |end, &packet| end.max(packet + 1));
        let numbers = run.packets.start..end;
        if run.is_careful || run.wanted.len() + later.len() >= numbers.len() {
            return Ok(None);
        }
        let Some(mut ahead) = Self::read(lane, index, numbers.clone())? else { return Ok(None) };
        // Key frames are always kept, because verifying a frame needs the decoder to confirm its
        // key frame.
        let mut is_wanted = Vec::from_iter(numbers.map(|packet| index.packets()[packet].is_key));
        for packet in run.wanted.iter().map(|wanted| wanted.packet).chain(later.iter().copied()) {
            is_wanted[packet - run.packets.start] = true;
        }
        if let Some((edits, gives)) = ahead.headers().and_then(|of| thin(&*of, &is_wanted)) {
            for (packet, edit) in ahead.packets.iter_mut().zip(edits) {
                *packet = match (packet.take(), edit) {
                    (Some(original), Edit::Replace(data)) => Some(with_data(&original, &data)?),
                    (original, edit) => original.filter(|_| edit == Edit::Keep),
                };
            }
            ahead.gives = Some(gives);
        }
        Ok(Some(ahead))
    }

    fn headers(&self) -> Option<Box<dyn Headers + '_>> {
        let data = self.packets.iter().flatten().map(|packet| packet.data().unwrap_or_default());
        let data = self.fault.is_none().then(|| Vec::from_iter(data))?;
        references::read(self.codec, &self.configuration, &data)
    }

    /// The references of each picture, if the headers determine them.
    pub(super) fn pictures(&self) -> Option<Vec<Picture>> {
        Some(self.headers()?.pictures().into())
    }

    /// The next packet; the inner `None` is a dropped packet. The outer `None` means that the
    /// buffer is empty, and the next packet must be read from the lane.
    pub(super) fn take(&mut self) -> Option<Result<Option<Packet>, Fault>> {
        self.packets.pop_front().map(Ok).or_else(|| self.fault.take().map(Err))
    }

    /// If pictures were dropped, the first packet after the buffered ones. The decoder cannot
    /// continue there, because that packet may refer to dropped pictures.
    pub(super) fn dead_end(&self) -> Option<usize> {
        self.gives.as_ref().map(|_| self.numbers.end)
    }

    /// Whether a decoder that is sent these packets can output the picture of `packet`.
    pub(super) fn gives(&self, packet: usize) -> bool {
        let at = packet.wrapping_sub(self.numbers.start);
        self.gives.as_ref().is_none_or(|gives| gives.get(at) == Some(&true))
    }
}

/// Drops the pictures that no wanted packet needs. Returns each packet's edit, and whether the
/// packet still outputs its picture; `None` if all pictures are needed.
fn thin(headers: &dyn Headers, is_wanted: &[bool]) -> Option<(Vec<Edit>, Vec<bool>)> {
    let pictures = headers.pictures();
    let kept = references::closure(pictures, |of| of.is_shown && is_wanted[of.packet]);
    let edits = headers.thin(&kept).filter(|_| kept.contains(&false))?;
    let coded = || pictures.iter().zip(&kept).filter(|(picture, _)| picture.bytes > 0);
    let needed = coded().filter(|(_, is_kept)| **is_kept).count();
    tracing::debug!(pictures = coded().count(), needed, "following references");
    let shown = pictures.iter().zip(&kept).filter(|(picture, _)| picture.is_shown);
    Some((edits, shown.map(|(_, &is_kept)| is_kept).collect()))
}
