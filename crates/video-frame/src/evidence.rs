//! Deciding whether the pictures of a run are the right ones.
//!
//! Decoders hide damage, and containers mislabel key frames. So a wanted picture counts only if
//! the decoder confirmed a key picture for it, and every packet from there to its own gave a sound
//! picture, in the order that the index predicts.

use std::collections::BTreeSet;

use crate::decode_plan::{Run, Wanted};
use crate::frame_index::FrameIndex;

/// What a decoder reported of one picture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    pub(crate) packet: usize,
    pub(crate) is_key: bool,
    pub(crate) is_damaged: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// Packets that were sent, and whose picture has not come out.
    awaited: BTreeSet<usize>,
    confirmed_keys: BTreeSet<usize>,
    faults: Vec<(usize, String)>,
    newest_order: Option<i64>,
}

/// Why a frame cannot be vouched for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Doubt {
    pub(crate) frame: usize,
    pub(crate) reason: String,
    /// Whether the run's first packet proved to be no place to start.
    pub(crate) needs_earlier_start: bool,
}

impl Evidence {
    pub(crate) fn sent(&mut self, index: &FrameIndex, packet: usize) {
        if index.packets()[packet].order.is_some() {
            self.awaited.insert(packet);
        }
    }

    pub(crate) fn failed(&mut self, packet: usize, reason: String) {
        self.faults.push((packet, reason));
    }

    /// Returns whether this is a picture that was awaited.
    pub(crate) fn received(&mut self, index: &FrameIndex, report: Report) -> bool {
        if !self.awaited.remove(&report.packet) {
            return false;
        }
        let entry = &index.packets()[report.packet];
        if report.is_damaged {
            self.failed(report.packet, "the picture is damaged".into());
        } else if report.is_key {
            self.confirmed_keys.insert(report.packet);
        }
        if !entry.is_hidden {
            if entry.order < self.newest_order {
                self.failed(
                    report.packet,
                    "the timestamps contradict the order of the pictures".into(),
                );
            }
            self.newest_order = entry.order;
        }
        true
    }

    /// The earliest wanted frame that is in doubt, once the decoder has given all that it has.
    pub(crate) fn doubt(&self, index: &FrameIndex, run: &Run) -> Option<Doubt> {
        let doubts = run.wanted.iter().filter_map(|wanted| self.doubt_about(index, run, wanted));
        doubts.min_by_key(|doubt| (!doubt.needs_earlier_start, doubt.frame))
    }

    fn doubt_about(&self, index: &FrameIndex, run: &Run, wanted: &Wanted) -> Option<Doubt> {
        let doubt = |reason, needs_earlier_start| Doubt {
            frame: wanted.frame,
            reason,
            needs_earlier_start,
        };
        let listed_key = index.key_for(wanted.packet);
        let key =
            listed_key.and_then(|listed| self.confirmed_keys.range(..=listed).next_back().copied());
        if key.is_none() && run.packets.start > 0 {
            return Some(doubt("its key frame does not decode".into(), true));
        }
        // A picture that leads the key is expected to fail, and nothing after the key uses it.
        let basis = key.or(listed_key.filter(|&listed| listed == 0));
        let matters = |packet: usize| {
            (key.unwrap_or(0)..=wanted.packet).contains(&packet)
                && index.packets()[packet].order.is_some()
                && basis.is_none_or(|key| !index.leads(packet, key))
        };
        let faults = self.faults.iter().map(|(packet, reason)| (*packet, reason.as_str()));
        let lost = self.awaited.iter().map(|&packet| (packet, "the decoder gave no picture"));
        let (packet, reason) =
            faults.chain(lost).filter(|&(packet, _)| matters(packet)).min_by_key(|f| f.0)?;
        let prefix = if packet == wanted.packet { "" } else { "a picture before it failed: " };
        Some(doubt(format!("{prefix}{reason}"), false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode_plan::plan;
    use crate::frame_index::tests::index;

    /// Sends the run for `frame`, and receives `pictures`: packet numbers, after `K` if key and
    /// `!` if damaged.
    fn judge(frame: usize, pictures: &str) -> Option<(String, bool)> {
        let index = index("K0 2 1 K4 3 6 5");
        let run = plan(&index, &[frame], 0, 1).remove(0);
        let mut evidence = Evidence::default();
        run.packets.clone().for_each(|packet| evidence.sent(&index, packet));
        for word in pictures.split(' ') {
            let packet = word.trim_start_matches(['K', '!']).parse().unwrap();
            let report =
                Report { packet, is_key: word.contains('K'), is_damaged: word.contains('!') };
            assert!(evidence.received(&index, report));
        }
        evidence.doubt(&index, &run).map(|doubt| (doubt.reason, doubt.needs_earlier_start))
    }

    #[test]
    fn leading_pictures_may_be_lost_or_damaged() {
        assert_eq!(judge(5, "K3 6 5"), None);
        assert_eq!(judge(5, "!4 K3 6 5"), None);
    }

    #[test]
    fn damage_counts_even_if_it_shows_after_the_wanted_picture() {
        let reason = "a picture before it failed: the picture is damaged";
        assert_eq!(judge(5, "K3 6 !5"), Some((reason.into(), false)));
        assert_eq!(judge(5, "K3 5"), Some(("the decoder gave no picture".into(), false)));
    }

    #[test]
    fn a_key_that_the_decoder_does_not_confirm_needs_an_earlier_start() {
        assert!(judge(5, "3 6 5").unwrap().1);
        assert_eq!(judge(1, "0 2 1"), None, "the first packet is always a place to start");
    }

    #[test]
    fn pictures_in_another_order_than_the_timestamps_are_refused() {
        assert!(judge(1, "K0 1 2").unwrap().0.contains("timestamps contradict"));
    }
}
