//! How a GPU computes a pass, and a count of the work, by which the planner chooses between Rader's
//! and Bluestein's methods. The unit is one instruction for one point.

use super::factors::{cheapest, is_smooth};
use crate::butterflies::RADICES;
use crate::operand::Dims;

/// A trip through shared memory: the stores, the loads, their indices and a twiddle factor.
const EXCHANGE: usize = 12;
/// Rader's method adds a trip before its transforms and one after them. Their order comes from a
/// table and is irregular, which costs about as much again in bank conflicts.
const PERMUTATION: usize = 2 * EXCHANGE;

/// The radices of the fewest stages, widest first. `None` if `length` has a prime factor above
/// `largest_prime`.
pub(crate) fn radices(length: usize, largest_prime: usize) -> Option<Dims<usize>> {
    let primes = (17..=largest_prime).filter(|&number| is_prime(number));
    let (_, mut radices) =
        cheapest(length, RADICES.into_iter().chain(primes), |radix| 100 + radix)?;
    // The first stage has no twiddles, so it has the most registers to spare.
    radices.sort_unstable_by(|a, b| b.cmp(a));
    Some(radices)
}

fn is_prime(number: usize) -> bool {
    number > 1 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
}

/// Whether one pass can transform `length` points with no padding: by butterflies alone, or by
/// Rader's method, which turns a prime length into a convolution of one point fewer.
pub(super) fn needs_no_padding(length: usize, largest_prime: usize) -> bool {
    is_smooth(length, largest_prime) || is_smooth(length - 1, largest_prime) && is_prime(length)
}

/// The number of passes, and their work for one line, of a transform of `factors`' product.
pub(super) fn of_transform(factors: &[usize], largest_prime: usize) -> (usize, usize) {
    let stages = |length| {
        let each = |radix| EXCHANGE + butterfly(radix);
        Some(radices(length, largest_prime)?.into_iter().map(each).sum::<usize>())
    };
    let of_pass = |&length: &usize| {
        let by_rader = || Some(2 * (stages(length - 1)? + PERMUTATION));
        stages(length).or_else(by_rader).expect("the factor needs no padding")
    };
    let per_point: usize = factors.iter().map(of_pass).sum();
    (factors.len(), per_point.saturating_mul(factors.iter().product()))
}

/// The same for Bluestein's method, whose two transforms of the padded length share a pass.
pub(super) fn of_bluestein(factors: &[usize], largest_prime: usize) -> (usize, usize) {
    let (passes, work) = of_transform(factors, largest_prime);
    (2 * passes - 1, work.saturating_mul(2))
}

/// The additions and fused multiply-adds for each point of a butterfly, roughly.
fn butterfly(radix: usize) -> usize {
    let (mut work, mut rest) = (0, radix);
    for prime in 2..=radix {
        while rest.is_multiple_of(prime) {
            work += if prime == 2 { 2 } else { prime + 1 };
            rest /= prime;
        }
    }
    work
}
