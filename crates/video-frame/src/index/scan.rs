//! Scanning a stream: reading every packet once, without decoding.

use super::cadence::Gap;
use super::{PacketEntry, framing, hash};
use crate::bitstream::{
    Contents, ParameterLog, Syntax, is_shown_vp8, is_shown_vp9, is_well_formed_av1,
    is_well_formed_vp9, starts_with_av1_key,
};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Crc, Demuxer, HeaderParser, Headers, Packet, PictureType, entry_of};
use crate::progress::{Stage, Watcher};
use crate::source::Media;

/// The initial CRC value of an FFV1 slice, before and since version 4. The CRC of an intact slice
/// equals that value.
const FFV1_CHECKSUMS: [u32; 2] = [0, 0x7a8c_4079];

/// The result of a scan. `packets`, `headers` and `contents` have one entry for each packet.
#[derive(Debug, Default)]
pub(super) struct Scan {
    /// Their `order` is not assigned yet.
    pub(super) packets: Vec<PacketEntry>,
    pub(super) headers: Vec<Headers>,
    pub(super) contents: Vec<Contents>,
    /// The packets that the demuxer flagged as corrupt.
    pub(super) flagged: Vec<usize>,
    /// The packets before which the demuxer skipped damaged bytes.
    pub(super) after_skips: Vec<usize>,
    /// For a container whose framing cannot be checked: each packet before which the demuxer
    /// skipped bytes, and how many.
    pub(super) overheads: Vec<(usize, u64)>,
    /// The packets before which the container lists a picture that the parser has merged into
    /// another packet.
    pub(super) merged: Vec<usize>,
    /// The packets that held a picture, but are too damaged to give its display order.
    pub(super) discarded: Vec<usize>,
    pub(super) parameters: ParameterLog,
    /// The gaps in the picture counts, where pictures are missing.
    pub(super) count_gaps: Vec<Gap>,
    /// Whether there is a sign that the file is truncated.
    pub(super) ends_early: bool,
    /// How many seconds of the header's stated duration the demuxer could not reach.
    pub(super) seconds_unread: f64,
}

/// Builds a [`Scan`] from packets that are added in file order.
pub(super) struct Scanner {
    scan: Scan,
    codec: CodecId,
    has_picture_counts: bool,
    syntax: Option<Syntax>,
    parser: Option<HeaderParser>,
}

impl Scanner {
    pub(super) fn new(demuxer: &Demuxer) -> Self {
        Self {
            scan: Scan::default(),
            codec: demuxer.info().codec,
            has_picture_counts: demuxer.info().has_picture_counts(),
            syntax: demuxer.syntax(),
            parser: HeaderParser::new(demuxer).ok(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.scan.packets.len()
    }

    /// Adds the next packet. Only the headers in `packet` are read, and all other facts come from
    /// `entry`.
    pub(super) fn add(&mut self, packet: &Packet, mut entry: PacketEntry) {
        let (scan, data) = (&mut self.scan, packet.data().unwrap_or_default());
        // Muxers flag an AV1 key frame only if it is displayed at once. Frames are counted from the
        // first key frame, so an unflagged one at the start must be recognised here.
        entry.is_key |=
            scan.packets.is_empty() && self.codec == CodecId::AV1 && starts_with_av1_key(data);
        let is_shown = match self.codec {
            CodecId::VP8 => is_shown_vp8(data),
            CodecId::VP9 => is_shown_vp9(data),
            _ => !data.is_empty(),
        };
        let contents = match self.syntax {
            Some(syntax) => syntax.contents(data),
            None => Contents {
                picture_units: is_shown.into(),
                is_well_formed: match self.codec {
                    CodecId::VP9 => is_well_formed_vp9(data),
                    CodecId::AV1 => is_well_formed_av1(data),
                    _ => true,
                },
                ..Contents::default()
            },
        };
        // For the other codecs, the only useful header field is the first picture's size.
        let parser =
            self.parser.as_mut().filter(|_| self.syntax.is_some() || scan.packets.is_empty());
        scan.headers.push(parser.map(|parser| parser.parse(packet)).unwrap_or_default());
        if packet.is_corrupt() {
            scan.flagged.push(scan.packets.len());
        }
        if entry.changes_configuration {
            scan.parameters.record_configuration(scan.packets.len());
        }
        // This condition avoids parsing nearly all packets a second time.
        if let Some(syntax) = self.syntax.filter(|_| contents.parameters.is_some() || entry.is_key)
        {
            scan.parameters.record(scan.packets.len(), syntax, data);
        }
        scan.contents.push(contents);
        scan.packets.push(entry);
    }

    pub(super) fn finish(mut self) -> Scan {
        if self.syntax.is_some() {
            self.scan.demote_false_keys(self.has_picture_counts);
        }
        self.scan
    }
}

impl Scan {
    pub(super) fn read(media: &Media, demuxer: &mut Demuxer) -> Result<Self, Fault> {
        let (mut scanner, watcher) = (Scanner::new(demuxer), Watcher::current());
        let is_parsed = demuxer.syntax().is_some();
        let (mut position, mut has_valid_checksum) = (0, Vec::new());
        let integrity = demuxer.scan(|demuxer, packet| {
            position = position.max(packet.position());
            watcher.report(Stage::Indexing, position as u64, demuxer.info().file_size)?;
            if scanner.codec == CodecId::FFV1 {
                let data = packet.data().unwrap_or_default();
                let is_valid = |&state: &u32| Crc::Bits32.of(state, &[data]) == state;
                let is_blank = data.iter().all(|&byte| byte == 0);
                has_valid_checksum.push(!is_blank && FFV1_CHECKSUMS.iter().any(is_valid));
            }
            // The container can change the configuration with any packet.
            scanner.syntax = demuxer.syntax();
            let entry = PacketEntry { hash: Some(hash(packet)), order: None, ..entry_of(packet) };
            scanner.add(packet, entry);
            Ok(())
        })?;
        let mut scan = scanner.finish();
        (scan.ends_early, scan.seconds_unread) = (integrity.ends_early, integrity.seconds_unread);
        if is_parsed && demuxer.info().format == "avi" {
            scan.merged = demuxer.merged_chunks(&scan.packets)?;
        }
        let info = demuxer.info();
        if !info.is_audited() {
            scan.overheads = integrity.skips;
        } else if !integrity.skips.is_empty() {
            let damage = framing::first_break(media, info, &scan.packets, u64::MAX)?;
            scan.keep_skips_from(damage, &integrity.skips);
        }
        // FFmpeg verifies these checksums too, but conceals a bad slice without flagging the
        // picture.
        if has_valid_checksum.contains(&true) {
            for (packet, is_valid) in scan.packets.iter_mut().zip(has_valid_checksum) {
                packet.is_damaged |= !is_valid && packet.size > 0;
            }
        }
        Ok(scan)
    }

    /// Records the skips from the first `damage` in the framing onwards. Earlier skips were only
    /// padding, an index or the like.
    fn keep_skips_from(&mut self, damage: Option<u64>, skips: &[(usize, u64)]) {
        let Some(damage) = damage else { return };
        let count = self.packets.len();
        let first = self.packets.iter().position(|packet| packet.position as u64 > damage);
        let first = first.unwrap_or(count);
        self.after_skips =
            skips.iter().map(|skip| skip.0).filter(|&at| at > first && at < count).collect();
        self.after_skips.insert(0, first);
        self.after_skips.dedup();
        self.ends_early |= first == count;
    }

    /// Marks the picture of a packet as lost.
    pub(super) fn discard_picture(&mut self, packet: usize) {
        self.contents[packet].picture_units = 0;
        (self.packets[packet].is_damaged, self.packets[packet].is_key) = (true, false);
        self.discarded.push(packet);
    }

    /// Whether neither the demuxer nor the packets' syntax shows a loss.
    pub(super) fn seems_whole(&self) -> bool {
        self.flagged.is_empty() && self.after_skips.is_empty() && self.discarded.is_empty()
    }

    /// The packet that most likely follows the pictures missing from `gap`: the one after the
    /// longest nearby step in the decoding timestamps.
    pub(super) fn first_after_loss(&self, gap: &Gap) -> usize {
        let step = |&at: &usize| {
            let [from, to] = [at - 1, at].map(|at| self.packets[at].decode_timestamp);
            to?.checked_sub(from?)
        };
        let (earlier, later) = (gap.before.min(gap.after), gap.before.max(gap.after));
        let nearby = earlier.saturating_sub(3).max(1)..self.packets.len().min(later + 4);
        nearby.rev().max_by_key(step).unwrap_or(later)
    }

    pub(super) fn has_picture(&self, packet: usize) -> bool {
        self.contents[packet].picture_units > 0
    }

    /// Clears the key flag of packets where decoding cannot start, though containers flag them.
    /// These are the start of an intra refresh, which is a predicted picture, and a picture that
    /// relies on parameters which changed earlier, unless those can be sent again.
    fn demote_false_keys(&mut self, can_restate: bool) {
        let original = self.contents.iter().find_map(|contents| contents.parameters);
        let mut has_changed = false;
        for ((packet, headers), contents) in
            self.packets.iter_mut().zip(&self.headers).zip(&self.contents)
        {
            has_changed |= contents.parameters.is_some() && contents.parameters != original;
            packet.is_key &= headers.kind.is_none_or(|kind| kind == PictureType::Intra)
                && (can_restate || !has_changed || contents.parameters.is_some());
        }
    }
}
