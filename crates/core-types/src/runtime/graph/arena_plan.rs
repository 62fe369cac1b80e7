//! Placing the intermediates of a graph, so that those whose lifetimes do not overlap share memory.

use std::cmp::Reverse;
use std::ops::Range;

use crate::data::range::ranges_overlap;

/// An alignment that is enough for every GPU.
const SLOT_ALIGNMENT: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Intermediate {
    pub(crate) bytes: usize,
    /// Its lifetime, from the first step that uses it to the last.
    pub(crate) steps: Range<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) arena: usize,
    pub(crate) offset: usize,
}

/// Returns a slot for each intermediate, and the size of each arena, which is at most `limit`.
/// Intermediates are placed largest first, each in the lowest gap that holds it.
pub(crate) fn plan(intermediates: &[Intermediate], limit: usize) -> (Vec<Slot>, Vec<usize>) {
    let mut order: Vec<usize> = (0..intermediates.len()).collect();
    order.sort_by_key(|&at| Reverse(intermediates[at].bytes));
    let (mut slots, mut sizes) = (vec![Slot::default(); order.len()], Vec::new());
    for (done, &at) in order.iter().enumerate() {
        let Intermediate { bytes, steps } = &intermediates[at];
        let mut rivals: Vec<(Slot, usize)> = (order[..done].iter())
            .filter(|&&other| ranges_overlap(steps, &intermediates[other].steps))
            .map(|&other| (slots[other], intermediates[other].bytes))
            .collect();
        rivals.sort_by_key(|(slot, _)| slot.offset);
        let lowest_gap = |arena| {
            let mut offset = 0;
            for (slot, size) in rivals.iter().filter(|(slot, _)| slot.arena == arena) {
                if offset + bytes > slot.offset {
                    offset = offset.max((slot.offset + size).next_multiple_of(SLOT_ALIGNMENT));
                }
            }
            (offset + bytes <= limit).then_some(Slot { arena, offset })
        };
        let fresh = Slot { arena: sizes.len(), offset: 0 };
        let slot = (0..sizes.len()).find_map(lowest_gap).unwrap_or(fresh);
        sizes.resize(sizes.len().max(slot.arena + 1), 0);
        sizes[slot.arena] = (slot.offset + bytes).max(sizes[slot.arena]);
        slots[at] = slot;
    }
    (slots, sizes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_any_length_needs_room_for_two() {
        let chain: Vec<_> =
            (0..50).map(|step| Intermediate { bytes: 1024, steps: step..step + 2 }).collect();
        assert_eq!(plan(&chain, usize::MAX).1, [2048]);
        assert_eq!(plan(&chain, 2000).1, [1024, 1024]);
    }

    #[test]
    fn intermediates_that_live_together_never_share_a_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let make = |_| {
                let first = random.usize(..20);
                let steps = first..first + random.usize(1..8);
                Intermediate { bytes: random.usize(1..3000), steps }
            };
            let all: Vec<_> = (0..30).map(make).collect();
            let (slots, sizes) = plan(&all, 8000);
            let bytes = |at: usize| slots[at].offset..slots[at].offset + all[at].bytes;
            for at in 0..all.len() {
                assert!(bytes(at).end <= sizes[slots[at].arena].min(8000));
                let collides = |other: usize| {
                    slots[at].arena == slots[other].arena
                        && ranges_overlap(&bytes(at), &bytes(other))
                        && ranges_overlap(&all[at].steps, &all[other].steps)
                };
                assert!(!(0..at).any(collides));
            }
        }
    }
}
