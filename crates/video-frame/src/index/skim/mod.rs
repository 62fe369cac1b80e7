//! Skimming a Matroska file: a fast scan that reads only the header of each block and of its
//! picture, on several threads.
//!
//! The result equals that of [`Scan::read`], except that only the first packet has a hash. Anything
//! unusual causes a [`Fault::Content`] here, and the file then gets the full scan, which alone
//! diagnoses damage.

mod clusters;
mod cues;
mod header;
mod heads;
mod reader;
#[cfg(test)]
mod tests;

use std::ops::Range;

use core_types::internal::for_each;

use self::clusters::{Block, Stretch, Target};
use self::header::Header;
use self::heads::Abridgement;
use self::reader::Reader;
use super::scan::{Scan, Scanner};
use super::{PacketEntry, ebml, hash, suspects};
use crate::error::{Fault, damage_or_end};
use crate::ffmpeg::{CodecId, Demuxer, Packet, StreamInfo, entry_of};
use crate::limits::check_frames;
use crate::progress::{Stage, Watcher};
use crate::source::Media;

/// A thread reads about this much of the file at a time.
pub(super) const STRETCH_BYTES: u64 = 8 << 20;
/// The headers are parsed in order on one thread, which cannot keep up with more readers than this.
const MAX_STRETCHES_AT_ONCE: usize = 8;

/// Skims the file, and applies [`suspects::examine`] to the result. Returns `None` if the file
/// needs a full scan; `demuxer` is then still at the start.
pub(super) fn scan(
    media: &Media,
    demuxer: &mut Demuxer,
    threads: usize,
    stretch_bytes: u64,
) -> Result<Option<Scan>, Fault> {
    // A block's position is known only from the previous block's header, so a remote file would
    // need one request for each block. A caller's own reader may be remote too.
    let is_local = media.as_path().is_some() || media.as_bytes().is_some();
    let is_suitable = is_local && demuxer.info().format_name() == "matroska";
    let (Some(abridgement), Some(size), true) =
        (Abridgement::of(demuxer), demuxer.info().file_size, is_suitable)
    else {
        return Ok(None);
    };
    let watcher = Watcher::current();
    let report = || watcher.report(Stage::Indexing, 0, Some(size));
    let mut reader = Reader::new(media.connect()?, 0, &report);
    let Some(header) = unless_in_doubt(Header::read(&mut reader, size))? else { return Ok(None) };
    let skimmed = Skimming::start(demuxer, &mut reader, &header).and_then(|mut skimming| {
        let target = Target { header: &header, track: skimming.track, abridgement };
        // The first stretch is read alone, so cues help only if there are at least three stretches.
        let has_use_for_cues = threads > 1 && size > 2 * stretch_bytes;
        let cues = if has_use_for_cues { demuxer.cued_clusters()? } else { Vec::new() };
        skimming.read_all(media, &target, cues, threads, stretch_bytes)?;
        skimming.finish(demuxer)
    });
    let scan = unless_in_doubt(skimmed)?;
    if scan.is_none() {
        *demuxer = Demuxer::open(media, Some(demuxer.info().index))?;
    }
    Ok(scan)
}

fn unless_in_doubt<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    let note = |doubt: &Fault| tracing::debug!(%doubt, "every packet is read");
    Ok(damage_or_end(outcome)?.inspect_err(note).ok())
}

/// A scan in progress, to which stretches are added in order.
struct Skimming {
    scanner: Scanner,
    info: StreamInfo,
    /// The first packet, as the demuxer returns it. The first block must match it.
    first: Packet,
    track: u64,
    /// In ticks.
    default_duration: u64,
    /// For each cluster that has a key frame: its position, and the timestamp of its first key
    /// frame.
    seek_targets: Vec<(u64, i64)>,
    /// The end of the last block of any track, and a lower bound for the time at which the tracks
    /// end.
    last_byte: u64,
    latest: i64,
}

impl Skimming {
    fn start(
        demuxer: &mut Demuxer,
        reader: &mut Reader<'_>,
        header: &Header,
    ) -> Result<Self, Fault> {
        let first = demuxer.read()?.filter(|packet| packet.position() >= 0);
        let first = first.ok_or_else(|| Fault::content("there is no packet"))?;
        let number = ebml::number(reader.bytes(first.position() as u64)?).map(|number| number.0);
        let track = (header.tracks.iter().find(|track| Some(track.number) == number))
            .filter(|track| !track.is_transformed)
            .ok_or_else(|| Fault::content("its blocks are not its packets"))?;
        let info = demuxer.info().clone();
        let [numerator, denominator] = info.time_base.map(|part| part as u128);
        let ticks = u128::from(track.default_duration) * denominator / (numerator * 1_000_000_000);
        Ok(Self {
            scanner: Scanner::new(demuxer),
            info,
            first,
            track: track.number,
            default_duration: ticks.try_into().unwrap_or(0),
            seek_targets: Vec::new(),
            last_byte: 0,
            latest: 0,
        })
    }

    /// Reads all stretches. Each step reads several in parallel, while it adds those of the
    /// previous step to the scan.
    fn read_all(
        &mut self,
        media: &Media,
        target: &Target<'_>,
        mut cues: Vec<u64>,
        threads: usize,
        stretch_bytes: u64,
    ) -> Result<(), Fault> {
        let (watcher, size) = (Watcher::current(), target.header.end);
        let (mut position, mut ready) = (target.header.first_cluster, Vec::<Stretch>::new());
        while position < size {
            // A second reader slows down a disk that is being read sequentially.
            let is_cached = ready.iter().any(|stretch| !stretch.was_read_through);
            let count = if is_cached && threads > 1 { MAX_STRETCHES_AT_ONCE } else { 1 };
            let places = cues::divide(position..size, &cues, stretch_bytes, count);
            let report = || watcher.report(Stage::Indexing, position, Some(size));
            let read = |bytes: &Range<u64>| {
                let mut reader = Reader::new(media.connect()?, bytes.start, &report);
                Stretch::read(&mut reader, target, bytes.clone())
            };

            let (mut added, mut outcomes) = (Ok(()), Vec::from_iter(places.iter().map(|_| None)));
            let mut tasks: Vec<Box<dyn FnOnce() + Send>> = Vec::new();
            if !ready.is_empty() {
                tasks.push(Box::new(|| added = ready.drain(..).try_for_each(|of| self.add(&of))));
            }
            for (bytes, outcome) in places.iter().zip(&mut outcomes) {
                tasks.push(Box::new(|| *outcome = Some(read(bytes))));
            }
            match threads {
                1 => tasks.into_iter().for_each(|task| task()),
                _ => for_each(tasks, |task| task()),
            }
            added?;

            for (bytes, outcome) in places.iter().zip(outcomes.into_iter().flatten()) {
                if bytes.start != position {
                    tracing::debug!(position, "the cues are wrong");
                    cues.clear();
                    break;
                }
                let stretch = outcome?;
                position = stretch.end;
                ready.push(stretch);
            }
        }
        ready.iter().try_for_each(|stretch| self.add(stretch))
    }

    fn add(&mut self, stretch: &Stretch) -> Result<(), Fault> {
        self.last_byte = self.last_byte.max(stretch.last_byte);
        self.latest = self.latest.max(stretch.latest);
        for block in &stretch.blocks {
            let head = &stretch.heads[block.head.clone()];
            let entry = self.entry_of(block, head)?;
            self.latest = self.latest.max(block.timestamp + i64::from(entry.duration));
            if block.is_key && self.seek_targets.last().is_none_or(|last| last.0 != block.cluster) {
                self.seek_targets.push((block.cluster, block.timestamp));
            }
            if self.scanner.len() > 0 {
                self.scanner.add(&Packet::copy(head), entry);
            } else if entry == (PacketEntry { order: None, ..entry_of(&self.first) }) {
                self.scanner
                    .add(&self.first, PacketEntry { hash: Some(hash(&self.first)), ..entry });
            } else {
                return Err(Fault::content("the first block is not the first packet"));
            }
        }
        check_frames(self.scanner.len(), "video")
    }

    /// The index entry of the packet that the demuxer would return for `block`.
    fn entry_of(&self, block: &Block, head: &[u8]) -> Result<PacketEntry, Fault> {
        // For these codecs FFmpeg corrects the container's key flag, and fills in missing times.
        let is_key = match self.info.codec {
            CodecId::VP8 => head[0] & 1 == 0,
            _ => block.is_key || self.info.is_intra_only,
        };
        let is_filled_in = self.first.dts().is_some();
        let duration = if block.duration > 0 { block.duration } else { self.default_duration };
        if is_key != block.is_key || is_filled_in && duration == 0 {
            return Err(Fault::content("a block lacks its flag or its duration"));
        }
        Ok(PacketEntry {
            position: block.position as i64,
            timestamp: Some(block.timestamp),
            decode_timestamp: is_filled_in.then_some(block.timestamp),
            duration: duration.try_into().unwrap_or(0),
            size: block.size,
            is_key,
            ..PacketEntry::default()
        })
    }

    fn finish(self, demuxer: &mut Demuxer) -> Result<Scan, Fault> {
        if demuxer.may_end_early(self.last_byte, self.info.seconds(self.latest as f64))? {
            return Err(Fault::content("it is shorter than its header says"));
        }
        let mut scan = self.scanner.finish();
        suspects::examine(&mut scan, &self.info);
        // Timestamps near damage are discarded. Only a hash can identify a packet then, and
        // skimming computes no hashes.
        let is_valid = !scan.packets.is_empty()
            && scan.packets.iter().all(|packet| !packet.is_damaged)
            && scan.contents.iter().all(|of| of.is_well_formed && !of.has_lost_picture);
        if !is_valid {
            return Err(Fault::content("a packet is damaged"));
        }
        demuxer.learn_keys(&self.seek_targets);
        Ok(scan)
    }
}
