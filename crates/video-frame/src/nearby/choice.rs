//! Choosing one candidate position for each frame or clip, so that they stay in order at the least
//! total cost. This is a dynamic programme over the lists of candidates.

use std::collections::HashMap;

/// A candidate position for a frame or a clip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Candidate {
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
    pub(super) shared_cost: u64,
}

/// The total cost of the choices so far, and their total distance, which breaks ties.
type Total = (u128, u64);

/// Returns the first frame of the candidate that is chosen from each list. Each list is sorted by
/// frame, and an ascending choice must exist. Time and memory are linear in the number of
/// candidates.
pub(super) fn cheapest(lists: impl Iterator<Item = Vec<Candidate>>) -> Vec<usize> {
    // Back pointers: for each list, each reachable candidate's frame, and its best predecessor in
    // the previous list.
    let mut back_pointers: Vec<Vec<(usize, usize)>> = Vec::new();
    let mut previous: Vec<(Candidate, Total)> = Vec::new();
    for candidates in lists {
        let (mut reached, mut pointers) = (Vec::new(), Vec::new());
        let mut best = back_pointers.is_empty().then_some((Total::default(), 0));
        let mut best_in_group = HashMap::<usize, (Total, usize)>::new();
        let mut before = previous.iter().enumerate().peekable();
        for candidate in candidates {
            while let Some((at, &(earlier, total))) =
                before.next_if(|(_, (earlier, _))| earlier.next_from <= candidate.frame)
            {
                best = best.into_iter().chain([(total, at)]).min();
                let saved = ((total.0.saturating_sub(earlier.shared_cost.into()), total.1), at);
                let known = best_in_group.entry(earlier.groups[1]).or_insert(saved);
                *known = saved.min(*known);
            }
            let ways = best.into_iter().chain(best_in_group.get(&candidate.groups[0]).copied());
            if let Some(((cost, distance), from)) = ways.min() {
                reached.push((
                    candidate,
                    (cost + u128::from(candidate.cost), distance + candidate.distance),
                ));
                pointers.push((candidate.frame, from));
            }
        }
        previous = reached;
        back_pointers.push(pointers);
    }
    let mut at = (0..previous.len()).min_by_key(|&at| previous[at].1).unwrap_or(0);
    let step_back = |pointers: &Vec<(usize, usize)>| {
        let frame;
        (frame, at) = pointers[at];
        frame
    };
    let mut frames = Vec::from_iter(back_pointers.iter().rev().map(step_back));
    frames.reverse();
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(candidates: &[Candidate]) -> (u64, u64) {
        let shares = candidates.windows(2).filter(|pair| pair[0].groups[1] == pair[1].groups[0]);
        let saved: u64 = shares.map(|pair| pair[0].shared_cost).sum();
        let sum = |part: fn(&Candidate) -> u64| candidates.iter().map(part).sum::<u64>();
        (sum(|candidate| candidate.cost) - saved, sum(|candidate| candidate.distance))
    }

    fn least_of_all(lists: &[Vec<Candidate>], taken: &mut Vec<Candidate>) -> Option<(u64, u64)> {
        let Some((list, rest)) = lists.split_first() else { return Some(total(taken)) };
        let after = taken.last().map(|last| last.frame);
        let with = |&candidate: &Candidate| {
            taken.push(candidate);
            let least = least_of_all(rest, taken);
            taken.pop();
            least
        };
        list.iter().filter(|candidate| Some(candidate.frame) > after).filter_map(with).min()
    }

    #[test]
    fn the_choice_is_the_least_of_all_that_rise() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..300 {
            let costs = Vec::from_iter((0..40).map(|_| [random.u64(..4), random.u64(..4)]));
            let (group_len, reach) = (random.usize(1..12), random.usize(..4));
            let mut asked = random.choose_multiple(0..30_usize, 4);
            asked.sort_unstable();
            let candidates = |&asked: &usize| {
                let candidate = |frame: usize| Candidate {
                    frame,
                    next_from: frame + 1,
                    distance: frame.abs_diff(asked) as u64,
                    cost: costs[frame][0] + costs[frame][1],
                    groups: [frame / group_len, (frame + 1) / group_len],
                    shared_cost: costs[frame][0],
                };
                Vec::from_iter((asked.saturating_sub(reach)..=asked + reach).map(candidate))
            };
            let lists = Vec::from_iter(asked.iter().map(candidates));
            let frames = cheapest(lists.iter().cloned());
            assert!(frames.is_sorted_by(|a, b| a < b));
            let find = |(list, &frame): (&Vec<Candidate>, &usize)| {
                *list.iter().find(|candidate| candidate.frame == frame).unwrap()
            };
            let chosen = Vec::from_iter(lists.iter().zip(&frames).map(find));
            assert_eq!(Some(total(&chosen)), least_of_all(&lists, &mut Vec::new()));
        }
        assert!(cheapest(std::iter::empty()).is_empty());
    }
}
