//! Choosing one candidate position for each frame or clip, so that they stay in order at the least
//! total cost. This is a dynamic programme over the lists of candidates.

use std::collections::HashMap;

/// A candidate position for a frame or a clip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    /// Its first frame.
    pub(super) frame: usize,
    /// The earliest frame at which the next frame or clip may start. It increases with `frame`.
    pub(super) next_from: usize,
    /// The distance in frames from the requested position.
    pub(super) distance: u64,
    /// The cost of decoding this candidate alone.
    pub(super) cost: u64,
    /// The groups of pictures (GOPs) in which it starts and ends.
    pub(super) groups: [usize; 2],
    /// The part of `cost` that the next choice shares, if it starts in the GOP where this one ends.
    pub(super) spares: u64,
}

/// The total cost of the choices so far, and their total distance, which breaks ties.
type Total = (u128, u64);

/// Returns the first frame of the candidate that is chosen from each list. Each list is sorted by
/// frame, and an ascending choice must exist. Time and memory are linear in the number of
/// candidates.
pub(super) fn cheapest(lists: impl Iterator<Item = Vec<Place>>) -> Vec<usize> {
    // Back pointers: for each list, each reachable candidate's frame, and its best predecessor in
    // the previous list.
    let mut trails: Vec<Vec<(usize, usize)>> = Vec::new();
    let mut previous: Vec<(Place, Total)> = Vec::new();
    for places in lists {
        let (mut reached, mut trail) = (Vec::new(), Vec::new());
        let mut best = trails.is_empty().then_some((Total::default(), 0));
        let mut best_in_group = HashMap::<usize, (Total, usize)>::new();
        let mut before = previous.iter().enumerate().peekable();
        for place in places {
            while let Some((at, &(earlier, total))) =
                before.next_if(|(_, (earlier, _))| earlier.next_from <= place.frame)
            {
                best = best.into_iter().chain([(total, at)]).min();
                let spared = ((total.0.saturating_sub(earlier.spares.into()), total.1), at);
                let known = best_in_group.entry(earlier.groups[1]).or_insert(spared);
                *known = spared.min(*known);
            }
            let ways = best.into_iter().chain(best_in_group.get(&place.groups[0]).copied());
            if let Some(((cost, distance), from)) = ways.min() {
                reached.push((place, (cost + u128::from(place.cost), distance + place.distance)));
                trail.push((place.frame, from));
            }
        }
        previous = reached;
        trails.push(trail);
    }
    let mut at = (0..previous.len()).min_by_key(|&at| previous[at].1).unwrap_or(0);
    let step_back = |trail: &Vec<(usize, usize)>| {
        let frame;
        (frame, at) = trail[at];
        frame
    };
    let mut frames = Vec::from_iter(trails.iter().rev().map(step_back));
    frames.reverse();
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(places: &[Place]) -> (u64, u64) {
        let shares = places.windows(2).filter(|pair| pair[0].groups[1] == pair[1].groups[0]);
        let spared: u64 = shares.map(|pair| pair[0].spares).sum();
        let sum = |part: fn(&Place) -> u64| places.iter().map(part).sum::<u64>();
        (sum(|place| place.cost) - spared, sum(|place| place.distance))
    }

    fn least_of_all(lists: &[Vec<Place>], taken: &mut Vec<Place>) -> Option<(u64, u64)> {
        let Some((list, rest)) = lists.split_first() else { return Some(total(taken)) };
        let after = taken.last().map(|last| last.frame);
        let with = |&place: &Place| {
            taken.push(place);
            let least = least_of_all(rest, taken);
            taken.pop();
            least
        };
        list.iter().filter(|place| Some(place.frame) > after).filter_map(with).min()
    }

    #[test]
    fn the_choice_is_the_least_of_all_that_rise() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..300 {
            let costs = Vec::from_iter((0..40).map(|_| [random.u64(..4), random.u64(..4)]));
            let (group_len, reach) = (random.usize(1..12), random.usize(..4));
            let mut asked = random.choose_multiple(0..30_usize, 4);
            asked.sort_unstable();
            let places = |&asked: &usize| {
                let place = |frame: usize| Place {
                    frame,
                    next_from: frame + 1,
                    distance: frame.abs_diff(asked) as u64,
                    cost: costs[frame][0] + costs[frame][1],
                    groups: [frame / group_len, (frame + 1) / group_len],
                    spares: costs[frame][0],
                };
                Vec::from_iter((asked.saturating_sub(reach)..=asked + reach).map(place))
            };
            let lists = Vec::from_iter(asked.iter().map(places));
            let frames = cheapest(lists.iter().cloned());
            assert!(frames.is_sorted_by(|a, b| a < b));
            let find = |(list, &frame): (&Vec<Place>, &usize)| {
                *list.iter().find(|place| place.frame == frame).unwrap()
            };
            let chosen = Vec::from_iter(lists.iter().zip(&frames).map(find));
            assert_eq!(Some(total(&chosen)), least_of_all(&lists, &mut Vec::new()));
        }
        assert!(cheapest(std::iter::empty()).is_empty());
    }
}
