//! Which packet holds each frame, and where decoding can start.

use serde::{Deserialize, Serialize};

use super::parameters::Parameters;
use crate::bitstream::ParameterLog;

/// One packet of the stream. Packets are numbered in file order, which is also decoding order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PacketEntry {
    /// The byte offset in the file; negative if unknown.
    pub(crate) position: i64,
    pub(crate) timestamp: Option<i64>,
    pub(crate) decode_timestamp: Option<i64>,
    /// In ticks; zero if unknown.
    pub(crate) duration: u32,
    pub(crate) size: u32,
    /// A hash of the packet's bytes, if indexing read all of them.
    pub(crate) hash: Option<u32>,
    /// A checksum of the packet's picture, if indexing decoded it.
    pub(crate) checksum: Option<u64>,
    /// The sort key for display order; `None` if the packet has no picture.
    pub(crate) order: Option<i64>,
    /// How many frames are missing from the file just before this picture, in display order.
    pub(crate) lost_before: u32,
    pub(crate) is_key: bool,
    /// Whether the picture is decoded but not displayed, for example because of an edit list.
    pub(crate) is_hidden: bool,
    pub(crate) is_damaged: bool,
    /// Whether packets are missing between the previous packet and this one.
    pub(crate) follows_loss: bool,
    /// Whether an unknown number of earlier frames may be missing, so that this frame's true index
    /// is unknown.
    pub(crate) is_unnumbered: bool,
    /// Whether the container gives the codec a new configuration with this packet.
    pub(crate) changes_configuration: bool,
}

#[derive(Debug)]
pub(crate) struct FrameIndex {
    packets: Vec<PacketEntry>,
    /// The packet of each frame; `None` for a lost frame.
    frames: Vec<Option<usize>>,
    /// The key packets that have a picture, in ascending order.
    keys: Vec<usize>,
    /// The packets that are damaged or follow a loss, in ascending order.
    flaws: Vec<usize>,
    parameters: Parameters,
    reorders: bool,
}

/// The packets whose pictures are displayed, in display order.
pub(super) fn shown(packets: &[PacketEntry]) -> Vec<usize> {
    let is_shown = |&at: &usize| packets[at].order.is_some() && !packets[at].is_hidden;
    let mut shown: Vec<usize> = (0..packets.len()).filter(is_shown).collect();
    shown.sort_by_key(|&packet| packets[packet].order);
    shown
}

impl FrameIndex {
    pub(crate) fn new(packets: Vec<PacketEntry>, parameters: ParameterLog) -> Self {
        let with_lost = |packet: usize| {
            std::iter::repeat_n(None, packets[packet].lost_before as usize).chain([Some(packet)])
        };
        let those = |test: fn(&PacketEntry) -> bool| {
            (0..packets.len()).filter(|&packet| test(&packets[packet])).collect()
        };
        let shown = shown(&packets);
        Self {
            reorders: !shown.is_sorted(),
            parameters: Parameters::new(parameters),
            frames: shown.into_iter().flat_map(with_lost).collect(),
            keys: those(|packet| packet.is_key && packet.order.is_some()),
            flaws: those(|packet| packet.is_damaged || packet.follows_loss),
            packets,
        }
    }

    /// An index in which every frame is a key frame, as in a sequence of images.
    pub(crate) fn of_keys(frames: usize) -> Self {
        let key = |at: usize| PacketEntry {
            order: Some(at as i64),
            is_key: true,
            ..PacketEntry::default()
        };
        Self::new((0..frames).map(key).collect(), ParameterLog::default())
    }

    pub(crate) fn packets(&self) -> &[PacketEntry] {
        &self.packets
    }

    pub(crate) fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Whether any picture is shown before one that is decoded earlier.
    pub(crate) fn reorders(&self) -> bool {
        self.reorders
    }

    /// The packet of each frame; `None` for a lost frame.
    pub(crate) fn frames(&self) -> &[Option<usize>] {
        &self.frames
    }

    /// The indices of the key frames, in ascending order.
    pub(crate) fn key_frames(&self) -> impl Iterator<Item = usize> {
        let is_key = |&frame: &usize| self.frames[frame].is_some_and(|at| self.packets[at].is_key);
        (0..self.frames.len()).filter(is_key)
    }

    /// Whether a decoder that has output frame `last` should simply continue to `next`, because
    /// there is no key frame between them that it could seek to.
    pub(crate) fn continues(&self, last: usize, next: usize) -> bool {
        let key_of = |frame: usize| self.key_for(self.frames[frame]?);
        last <= next && (next - last <= 1 || key_of(last) == key_of(next))
    }

    /// The packet of `frame`, or the reason why the frame is known to be undecodable.
    pub(crate) fn decodable_packet(&self, frame: usize) -> Result<usize, &'static str> {
        let packet = self.frames[frame].ok_or("its data is missing from the file")?;
        if self.packets[packet].is_unnumbered {
            return Err("damage before it has taken an unknown number of frames");
        }
        let key = self.key_for(packet);
        let since_key = &self.flaws[self.flaws.partition_point(|&flaw| Some(flaw) < key)..];
        for &flaw in since_key.iter().take_while(|&&flaw| flaw <= packet) {
            let entry = &self.packets[flaw];
            if entry.is_damaged && flaw == packet {
                return Err("the picture is damaged");
            } else if entry.is_damaged
                && key.is_none_or(|key| entry.order.is_none() || !self.leads(flaw, key))
            {
                return Err("a picture before it is damaged");
            } else if entry.follows_loss && Some(flaw) != key {
                return Err("a picture before it is missing from the file");
            }
        }
        Ok(packet)
    }

    /// The latest key packet from which `packet` can be decoded.
    pub(crate) fn key_for(&self, packet: usize) -> Option<usize> {
        let earlier = &self.keys[..self.keys.partition_point(|&key| key <= packet)];
        earlier.iter().copied().rfind(|&key| !self.leads(packet, key))
    }

    /// Whether `packet` is displayed before `key`. In an open GOP, such a leading picture comes
    /// after the key frame in the file, but depends on the previous GOP.
    pub(crate) fn leads(&self, packet: usize, key: usize) -> bool {
        self.packets[packet].order < self.packets[key].order
    }

    /// The key packet that is `count` key frames before `key`.
    pub(crate) fn earlier_key(&self, key: usize, count: usize) -> Option<usize> {
        let at = self.keys.partition_point(|&other| other < key).checked_sub(count)?;
        self.keys.get(at).copied()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Builds an index from text such as `K0 3 1 2`. Each word is a packet's display order, with
    /// the prefix `K` if it is a key frame, `-` if hidden, `!` if damaged and `|` if it follows a
    /// loss.
    pub(crate) fn index(packets: &str) -> FrameIndex {
        let entry = |word: &str| PacketEntry {
            size: 100,
            order: word.trim_start_matches(['K', '-', '!', '|']).parse().ok(),
            is_key: word.contains('K'),
            is_hidden: word.contains('-'),
            is_damaged: word.contains('!'),
            follows_loss: word.contains('|'),
            ..PacketEntry::default()
        };
        FrameIndex::new(packets.split(' ').map(entry).collect(), ParameterLog::default())
    }

    #[test]
    fn frames_are_the_shown_pictures_in_presentation_order() {
        assert_eq!(index("K-0 3 -1 2 none 4").frames(), [3, 1, 5].map(Some));
    }

    #[test]
    fn a_picture_that_leads_a_key_starts_from_the_key_before() {
        let open_groups = index("K0 2 1 K5 3 4 7 6");
        let keys: Vec<_> = (0..8).map(|packet| open_groups.key_for(packet).unwrap()).collect();
        assert_eq!(keys, [0, 0, 0, 3, 0, 0, 3, 3]);
        assert_eq!(index("0 K2 1").key_for(2), None);
    }

    #[test]
    fn a_flaw_spoils_what_is_decoded_from_it() {
        let affected = |packets| {
            let index = index(packets);
            Vec::from_iter((0..8).filter(|&frame| index.decodable_packet(frame).is_err()))
        };
        assert_eq!(affected("K0 2 !1 K5 3 4 7 6"), [1, 3, 4]);
        assert_eq!(affected("K0 2 1 K5 !3 4 7 6"), [3, 4]);
        assert_eq!(affected("K0 2 1 K|5 3 4 7 6"), [3, 4]);
        assert_eq!(affected("K0 2 1 K5 3 4 |7 6"), [6, 7]);
    }
}
