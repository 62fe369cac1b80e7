//! Which packet holds each frame, and where decoding can start.

/// One packet of the stream. Packets are numbered in the order of the file, which is that of
/// decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PacketEntry {
    /// With `timestamp`, identifies the packet after a seek.
    pub(crate) position: i64,
    pub(crate) timestamp: Option<i64>,
    pub(crate) size: u32,
    /// Sorts its picture for presentation; `None` if it has no picture.
    pub(crate) order: Option<i64>,
    pub(crate) is_key: bool,
    /// Whether an edit list leaves its picture out.
    pub(crate) is_hidden: bool,
}

impl PacketEntry {
    pub(crate) fn is_same_packet(&self, other: &Self) -> bool {
        (self.position, self.timestamp) == (other.position, other.timestamp)
    }
}

#[derive(Debug)]
pub(crate) struct FrameIndex {
    packets: Vec<PacketEntry>,
    /// The packet of each frame.
    frames: Vec<usize>,
    /// The key packets that have a picture, rising.
    keys: Vec<usize>,
}

impl FrameIndex {
    pub(crate) fn new(packets: Vec<PacketEntry>) -> Self {
        let pictures = || (0..packets.len()).filter(|&packet| packets[packet].order.is_some());
        let mut frames: Vec<usize> =
            pictures().filter(|&packet| !packets[packet].is_hidden).collect();
        frames.sort_by_key(|&packet| packets[packet].order);
        let keys = pictures().filter(|&packet| packets[packet].is_key).collect();
        Self { packets, frames, keys }
    }

    /// Removes the last frames for as long as `is_missing`. Missing ones before a sound frame
    /// stay, so that it keeps its number.
    pub(crate) fn trim_end(&mut self, is_missing: impl Fn(&PacketEntry) -> bool) {
        while self.frames.pop_if(|&mut packet| is_missing(&self.packets[packet])).is_some() {}
    }

    pub(crate) fn packets(&self) -> &[PacketEntry] {
        &self.packets
    }

    /// The packet of each frame.
    pub(crate) fn frames(&self) -> &[usize] {
        &self.frames
    }

    /// The latest key packet from which `packet` can be decoded.
    pub(crate) fn key_for(&self, packet: usize) -> Option<usize> {
        let earlier = &self.keys[..self.keys.partition_point(|&key| key <= packet)];
        earlier.iter().copied().rfind(|&key| !self.leads(packet, key))
    }

    /// Whether `packet` is shown before `key`. In an open group of pictures, such a packet comes
    /// after the key, yet depends on the group before.
    pub(crate) fn leads(&self, packet: usize, key: usize) -> bool {
        self.packets[packet].order < self.packets[key].order
    }

    /// The key packet that is `count` keys before `key`.
    pub(crate) fn earlier_key(&self, key: usize, count: usize) -> Option<usize> {
        let at = self.keys.partition_point(|&other| other < key).checked_sub(count)?;
        self.keys.get(at).copied()
    }

    /// Whether any frame is shown before one that is decoded earlier.
    pub(crate) fn is_reordered(&self) -> bool {
        !self.frames.is_sorted()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// From words such as `K0 3 1 2`: each packet's order, after `K` if key and `-` if hidden.
    pub(crate) fn index(packets: &str) -> FrameIndex {
        let entry = |word: &str| PacketEntry {
            position: 0,
            timestamp: None,
            size: 100,
            order: word.trim_start_matches(['K', '-']).parse().ok(),
            is_key: word.contains('K'),
            is_hidden: word.contains('-'),
        };
        FrameIndex::new(packets.split(' ').map(entry).collect())
    }

    #[test]
    fn frames_are_the_shown_pictures_in_presentation_order() {
        assert_eq!(index("K-0 3 -1 2 none 4").frames(), [3, 1, 5]);
    }

    #[test]
    fn a_picture_that_leads_a_key_starts_from_the_key_before() {
        let open_groups = index("K0 2 1 K5 3 4 7 6");
        let keys: Vec<_> = (0..8).map(|packet| open_groups.key_for(packet).unwrap()).collect();
        assert_eq!(keys, [0, 0, 0, 3, 0, 0, 3, 3]);
        assert_eq!(index("0 K2 1").key_for(2), None);
    }

    #[test]
    fn trimming_keeps_the_numbers_of_sound_frames() {
        let mut cut = index("K0 3 1 2 5 4");
        cut.trim_end(|packet| [2, 4, 5].map(Some).contains(&packet.order));
        assert_eq!(cut.frames(), [0, 2, 3, 1]);
    }
}
