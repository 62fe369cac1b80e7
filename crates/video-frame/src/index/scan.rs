//! Reading every packet once, and decoding none.

use super::losses::Gap;
use super::{PacketEntry, hash};
use crate::bitstream::{Contents, is_shown_vp8, is_shown_vp9};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Demuxer, HeaderParser, Headers, PictureType, entry_of};
use crate::progress::{Stage, Watcher};

/// The three lists have an entry for each packet.
#[derive(Debug, Default)]
pub(super) struct Scan {
    /// As yet with no order.
    pub(super) packets: Vec<PacketEntry>,
    pub(super) headers: Vec<Headers>,
    pub(super) contents: Vec<Contents>,
    /// The packets that the demuxer flagged as corrupt.
    pub(super) flagged: Vec<usize>,
    /// The packets before which the demuxer skipped bytes.
    pub(super) after_skips: Vec<usize>,
    /// Where the pictures' own counts show that some are missing.
    pub(super) uncounted: Vec<Gap>,
    /// Whether there is a sign that the file was cut short.
    pub(super) ends_early: bool,
    /// The time that the header gives to data which the demuxer could not get to.
    pub(super) seconds_unread: f64,
}

impl Scan {
    pub(super) fn read(demuxer: &mut Demuxer) -> Result<Self, Fault> {
        let (mut scan, watcher, codec) =
            (Self::default(), Watcher::current(), demuxer.info().codec);
        let is_parsed = demuxer.syntax().is_some();
        let mut parser = HeaderParser::new(demuxer).ok();
        let mut position = 0;
        let soundness = demuxer.scan(|demuxer, packet| {
            position = position.max(packet.position());
            watcher.report(Stage::Indexing, position as u64, demuxer.info().file_size)?;
            let data = packet.data().unwrap_or_default();
            let is_shown = match codec {
                CodecId::VP8 => is_shown_vp8(data),
                CodecId::VP9 => is_shown_vp9(data),
                _ => !data.is_empty(),
            };
            scan.contents.push(match demuxer.syntax() {
                Some(syntax) => syntax.contents(data),
                None => Contents {
                    picture_units: is_shown.into(),
                    is_well_formed: true,
                    ..Contents::default()
                },
            });
            // Of the other codecs' headers, only the first picture's size is of use.
            let parser = parser.as_mut().filter(|_| is_parsed || scan.packets.is_empty());
            scan.headers.push(parser.map(|parser| parser.parse(packet)).unwrap_or_default());
            if packet.is_corrupt() {
                scan.flagged.push(scan.packets.len());
            }
            let hash = Some(hash(packet));
            scan.packets.push(PacketEntry { hash, order: None, ..entry_of(packet) });
            Ok(())
        })?;
        (scan.after_skips, scan.ends_early) = (soundness.after_skips, soundness.ends_early);
        scan.seconds_unread = soundness.seconds_unread;
        if is_parsed {
            scan.demote_false_keys();
        }
        Ok(scan)
    }

    pub(super) fn has_picture(&self, packet: usize) -> bool {
        self.contents[packet].picture_units > 0
    }

    /// Containers also call these keys: the start of an intra refresh, which is predicted; and a
    /// picture that relies on parameters that changed earlier in the stream.
    fn demote_false_keys(&mut self) {
        let original = self.contents.iter().find_map(|contents| contents.parameters);
        let mut has_changed = false;
        for ((packet, headers), contents) in
            self.packets.iter_mut().zip(&self.headers).zip(&self.contents)
        {
            has_changed |= contents.parameters.is_some() && contents.parameters != original;
            packet.is_key &= headers.kind.is_none_or(|kind| kind == PictureType::Intra)
                && (!has_changed || contents.parameters.is_some());
        }
    }
}
