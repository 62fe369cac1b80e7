//! Verifying that the pictures from a run are the right ones.
//!
//! Decoders conceal damage, and containers mislabel key frames. So a wanted picture is accepted
//! only if the decoder confirmed a key frame that it can be decoded from, and every packet from
//! that key frame to its own gave an undamaged picture, in the order that the index predicts. If
//! the index has the picture's checksum, the checksum decides instead.

use std::collections::{BTreeMap, BTreeSet};

use crate::bitstream::references::Flaw;
use crate::index::FrameIndex;

/// What a decoder reported about one picture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    pub(crate) packet: usize,
    pub(crate) is_key: bool,
    pub(crate) is_damaged: bool,
    pub(crate) checksum: Option<u64>,
}

/// The packets sent to a decoder and the pictures received from it, since it started.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// The first packet that was sent.
    start: usize,
    /// Packets that were sent, and whose picture has not come out.
    awaited: BTreeSet<usize>,
    confirmed_keys: BTreeSet<usize>,
    /// Packets whose picture's checksum differs from the one in the index.
    differing: BTreeSet<usize>,
    /// Packets whose headers show a flaw. A matching checksum proves nothing for these, because the
    /// index may hold the checksum of the concealed picture.
    flaws: BTreeMap<usize, Flaw>,
    faults: Vec<(usize, String)>,
    /// A fault that cannot be attributed to a particular packet.
    stray_fault: Option<String>,
    newest_order: Option<i64>,
}

/// Why a frame could not be verified.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// The run's first packet turned out not to be a valid starting point, so decoding must start
    /// earlier.
    LateStart,
    Fault(String),
}

impl Evidence {
    pub(crate) fn new(start: usize) -> Self {
        Self { start, ..Self::default() }
    }

    pub(crate) fn start(&self) -> usize {
        self.start
    }

    pub(crate) fn sent(&mut self, index: &FrameIndex, packet: usize) {
        if index.packets()[packet].order.is_some() {
            self.awaited.insert(packet);
        }
    }

    pub(crate) fn failed(&mut self, packet: Option<usize>, reason: String) {
        match packet {
            Some(packet) => self.faults.push((packet, reason)),
            None => self.stray_fault = Some(reason),
        }
    }

    pub(crate) fn flawed(&mut self, packet: usize, flaw: Flaw) {
        self.flaws.insert(packet, flaw);
    }

    pub(crate) fn stray_fault(&self) -> Option<&str> {
        self.stray_fault.as_deref()
    }

    /// Records a picture from the decoder, and returns whether it was awaited.
    pub(crate) fn received(&mut self, index: &FrameIndex, report: Report) -> bool {
        if !self.awaited.remove(&report.packet) {
            return false;
        }
        let (entry, packet) = (&index.packets()[report.packet], Some(report.packet));
        if report.is_damaged {
            self.failed(packet, "the picture is damaged".into());
        } else if report.is_key && entry.is_key {
            self.confirmed_keys.insert(report.packet);
        }
        if report.checksum != entry.checksum {
            self.differing.insert(report.packet);
        }
        if !entry.is_hidden {
            if entry.order < self.newest_order {
                self.failed(packet, "the timestamps contradict the order of the pictures".into());
            }
            self.newest_order = entry.order;
        }
        true
    }

    /// Whether `packet` was sent and its picture may still come out of the decoder.
    pub(crate) fn expects(&self, index: &FrameIndex, packet: usize) -> bool {
        self.awaited.contains(&packet) && index.packets()[packet].order >= self.newest_order
    }

    /// Whether the picture of any packet before `end` may still come out.
    pub(crate) fn expects_any_before(&self, index: &FrameIndex, end: usize) -> bool {
        self.awaited.range(..end).any(|&packet| self.expects(index, packet))
    }

    /// Returns why the picture of `wanted` cannot be accepted, or `None` if it can. Call this once
    /// the decoder has output the pictures of all earlier packets.
    pub(crate) fn doubt(&self, index: &FrameIndex, wanted: usize) -> Option<Doubt> {
        let has_checksum = index.packets()[wanted].checksum.is_some();
        let is_seen = !self.awaited.contains(&wanted) && !self.differing.contains(&wanted);
        let listed_key = index.key_for(wanted);
        let flaw = (self.flaws.range(listed_key.unwrap_or(0)..=wanted))
            .find(|&(&packet, _)| listed_key.is_none_or(|key| !index.leads(packet, key)));
        if let Some((_, flaw)) = flaw {
            let reason = match flaw {
                Flaw::MissingReference => "a picture that it is predicted from is not in the file",
                Flaw::DamagedHeader => "its header, or that of a picture before it, is damaged",
            };
            return Some(Doubt::Fault(reason.into()));
        } else if has_checksum && is_seen {
            return None;
        }
        let key =
            listed_key.and_then(|listed| self.confirmed_keys.range(..=listed).next_back().copied());
        if (has_checksum || key.is_none()) && self.start > 0 {
            return Some(Doubt::LateStart);
        }
        // A leading picture (decoded after the key frame, but displayed before it) is expected to
        // fail, and the pictures after the key frame do not refer to it.
        let basis = key.or(listed_key.filter(|&listed| listed == 0));
        let matters = |packet: usize| {
            (key.unwrap_or(0)..=wanted).contains(&packet)
                && index.packets()[packet].order.is_some()
                && basis.is_none_or(|key| !index.leads(packet, key))
        };
        let faults = self.faults.iter().map(|(packet, reason)| (*packet, reason.as_str()));
        let lost = self.awaited.iter().map(|&packet| (packet, "the decoder gave no picture"));
        let stray = self.stray_fault.as_deref().map(|reason| (wanted, reason));
        let (packet, reason) = (faults.chain(lost).chain(stray))
            .filter(|&(packet, _)| matters(packet))
            .min_by_key(|fault| fault.0)?;
        let prefix = if packet == wanted { "" } else { "a picture before it failed: " };
        Some(Doubt::Fault(format!("{prefix}{reason}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::{PacketEntry, index};

    /// Sends the packets for `frame`, and receives `pictures`. These are packet numbers, with the
    /// prefix `K` for a key frame and `!` for a damaged picture.
    fn judge(frame: usize, pictures: &str) -> Option<Doubt> {
        let index = index("K0 2 1 K4 3 6 5");
        let wanted = index.decodable_packet(frame).unwrap();
        let mut evidence = Evidence::new(index.key_for(wanted).unwrap());
        (evidence.start..=wanted).for_each(|packet| evidence.sent(&index, packet));
        for word in pictures.split(' ') {
            let packet = word.trim_start_matches(['K', '!']).parse().unwrap();
            let (is_key, is_damaged) = (word.contains('K'), word.contains('!'));
            assert!(
                evidence.received(&index, Report { packet, is_key, is_damaged, checksum: None })
            );
        }
        evidence.doubt(&index, wanted)
    }

    fn fault(reason: &str) -> Option<Doubt> {
        Some(Doubt::Fault(reason.into()))
    }

    #[test]
    fn leading_pictures_may_be_lost_or_damaged() {
        assert_eq!(judge(5, "K3 6 5"), None);
        assert_eq!(judge(5, "!4 K3 6 5"), None);
    }

    #[test]
    fn damage_counts_even_if_it_shows_after_the_wanted_picture() {
        assert_eq!(
            judge(5, "K3 6 !5"),
            fault("a picture before it failed: the picture is damaged")
        );
        assert_eq!(judge(5, "K3 5"), fault("the decoder gave no picture"));
    }

    #[test]
    fn a_key_that_the_decoder_does_not_confirm_needs_an_earlier_start() {
        assert_eq!(judge(5, "3 6 5"), Some(Doubt::LateStart));
        assert_eq!(judge(1, "0 2 1"), None, "the first packet is always a place to start");
    }

    #[test]
    fn pictures_in_another_order_than_the_timestamps_are_refused() {
        assert_eq!(
            judge(1, "K0 1 2"),
            fault("the timestamps contradict the order of the pictures")
        );
    }

    #[test]
    fn a_checksum_outweighs_what_the_decoder_says_of_a_key() {
        let with_checksum = |&packet| PacketEntry { checksum: Some(7), ..packet };
        let packets = index("K0 K1").packets().iter().map(with_checksum).collect();
        let index = FrameIndex::new(packets, Default::default());
        for (is_key, checksum, doubt) in [(false, 7, None), (true, 8, Some(Doubt::LateStart))] {
            let mut evidence = Evidence::new(1);
            evidence.sent(&index, 1);
            let checksum = Some(checksum);
            evidence.received(&index, Report { packet: 1, is_key, is_damaged: false, checksum });
            assert_eq!(evidence.doubt(&index, 1), doubt);
        }
    }
}
