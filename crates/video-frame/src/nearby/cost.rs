//! What the frames of a group of pictures cost to decode, alone and together.
//!
//! The trunk is the set of pictures that the group's last picture depends on. Every other picture
//! is on a branch, which leaves the trunk at some point. Frames that are decoded together pay for
//! the trunk only once.

use crate::bitstream::references::{Picture, closure};
use crate::decode::picture_cost;
use crate::index::PacketEntry;

/// The cost of one frame, in the unit of [`picture_cost`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    /// The cost of the part of the trunk that the frame needs.
    pub(super) trunk: u64,
    pub(super) branch: u64,
}

/// The cost of each packet's frame. The first picture is a key frame, whose size is taken to be
/// `key_bytes`.
pub(super) fn of_packets(pictures: &[Picture], key_bytes: usize, pixels: usize) -> Vec<Cost> {
    let last = pictures.last().map(|picture| picture.packet);
    let is_trunk = closure(pictures, |picture| picture.is_shown && Some(picture.packet) == last);
    let (mut costs, mut trunk) = (Vec::<Cost>::with_capacity(pictures.len()), 0);
    for (at, picture) in pictures.iter().enumerate() {
        let own = match if at == 0 { key_bytes } else { picture.bytes } {
            0 => 0,
            bytes => picture_cost(bytes as u64, pixels),
        };
        let most = |part: fn(&Cost) -> u64| picture.needs.iter().map(|&of| part(&costs[of])).max();
        costs.push(if at == 0 || is_trunk[at] {
            trunk += own;
            Cost { trunk, branch: 0 }
        } else {
            // In a hierarchy, the costliest reference already depends on the others.
            let branch = most(|cost| cost.branch).unwrap_or(0) + own;
            Cost { trunk: most(|cost| cost.trunk).unwrap_or(costs[0].trunk), branch }
        });
    }
    pictures.iter().zip(costs).filter(|(picture, _)| picture.is_shown).map(|pair| pair.1).collect()
}

/// Guesses the references without reading headers. Each picture is assumed to need its nearest
/// neighbours in display order, among the pictures that are decoded before it.
pub(super) fn guess_pictures(packets: &[PacketEntry]) -> Vec<Picture> {
    let mut decoded = std::collections::BTreeMap::new();
    let guess = |(packet, entry): (usize, &PacketEntry)| {
        let order = entry.order.or_else(|| decoded.keys().next_back().copied()).unwrap_or(0);
        let neighbours = [decoded.range(..=order).next_back(), decoded.range(order..).next()];
        let needs = neighbours.into_iter().flatten().map(|(_, &picture)| picture).collect();
        decoded.insert(order, packet);
        Picture { packet, needs, bytes: entry.size as usize, is_shown: true }
    };
    packets.iter().enumerate().map(guess).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::index;

    #[test]
    fn a_b_picture_costs_the_trunk_up_to_its_later_reference_and_its_own_branch() {
        let pictures = guess_pictures(index("K0 4 2 1 3 8 6 5 7 9").packets());
        let [key, other] = [1000, 100].map(|bytes| picture_cost(bytes, 0));
        let in_pictures = |cost: &Cost| ((cost.trunk - key) / other, cost.branch / other);
        assert_eq!(
            Vec::from_iter(of_packets(&pictures, 1000, 0).iter().map(in_pictures)),
            [(0, 0), (1, 0), (1, 1), (1, 2), (1, 2), (2, 0), (2, 1), (2, 2), (2, 2), (3, 0)]
        );
    }
}
