//! Factorising a length.

use std::collections::HashMap;

use crate::operand::Dims;

/// The factorisation of `length` into `candidates` that has the least total cost, after that cost.
pub(crate) fn cheapest(
    length: usize,
    candidates: impl IntoIterator<Item = usize>,
    cost: impl Fn(usize) -> usize,
) -> Option<(usize, Dims<usize>)> {
    type Best = Option<(usize, Dims<usize>)>;
    fn search(length: usize, priced: &[(usize, usize)], known: &mut HashMap<usize, Best>) -> Best {
        if let Some(best) = known.get(&length) {
            return best.clone();
        }
        let options = priced.iter().filter(|(factor, _)| length.is_multiple_of(*factor));
        let options = options.filter_map(|&(factor, cost)| {
            let (rest, mut factors) = search(length / factor, priced, known)?;
            factors.push(factor);
            Some((rest + cost, factors))
        });
        let best = options.min();
        known.entry(length).or_insert(best).clone()
    }
    let divisors =
        candidates.into_iter().filter(|&factor| factor > 1 && length.is_multiple_of(factor));
    let priced: Vec<_> = divisors.map(|factor| (factor, cost(factor))).collect();
    search(length, &priced, &mut HashMap::from([(1, Some((0, Dims::new())))]))
}

pub(crate) fn is_smooth(mut length: usize, largest_prime: usize) -> bool {
    for factor in 2..=largest_prime {
        while length.is_multiple_of(factor) {
            length /= factor;
        }
    }
    length == 1
}

/// The lengths whose prime factors are at most 7, from `least` up to the next power of two, in
/// ascending order.
pub(crate) fn smooth_lengths(least: usize) -> Vec<usize> {
    let mut lengths = vec![1_usize];
    let most = least.checked_next_power_of_two().unwrap_or(least);
    for prime in [7, 5, 3, 2] {
        let powers = |&start: &usize| {
            std::iter::successors(Some(start), move |n| n.checked_mul(prime).filter(|&n| n <= most))
        };
        lengths = lengths.iter().flat_map(powers).collect();
    }
    lengths.retain(|&length| length >= least);
    lengths.sort_unstable();
    lengths
}

/// The smallest length that is at least `least` and has no prime factor above 7. Such lengths are
/// the fastest.
pub fn next_fast_len(least: usize) -> usize {
    smooth_lengths(least).first().copied().unwrap_or(least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_fast_length_is_the_first_smooth_one() {
        for least in 1..3000 {
            assert_eq!(Some(next_fast_len(least)), (least..).find(|&n| is_smooth(n, 7)));
        }
        assert_eq!([0, usize::MAX].map(next_fast_len), [1, usize::MAX]);
    }
}
