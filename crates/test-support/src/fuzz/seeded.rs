//! Seeded mutations without coverage feedback, for ordinary test runs.

use std::fs;
use std::panic::{self, AssertUnwindSafe};

use fastrand::Rng;

use super::rounds;

const QUICK_ROUNDS: u64 = 500;
const MAX_CORPUS_LEN: usize = 256;
const BOUNDARY_VALUES: [u64; 8] =
    [0, 1, 0x7f, 0x80, 0x7fff_ffff, 0xffff_ffff, i64::MAX as u64, u64::MAX];

/// An input that `parse` accepts joins the corpus, and is mutated further.
pub(super) fn fuzz(samples: &[Vec<u8>], mut parse: impl FnMut(&[u8]) -> bool) {
    let (mut random, mut corpus, mut counts) = (Rng::with_seed(0), samples.to_vec(), [0_u64; 2]);
    for round in rounds(QUICK_ROUNDS) {
        let from = if random.bool() { samples } else { &corpus };
        let mut input = from[random.usize(..from.len())].clone();
        (0..random.usize(1..4)).for_each(|_| mutate(&mut input, &mut random));
        let is_accepted =
            panic::catch_unwind(AssertUnwindSafe(|| parse(&input))).unwrap_or_else(|_| {
                let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
                fs::write(&path, &input).unwrap();
                panic!("round {round} failed; its input is in {}", path.display())
            });
        counts[usize::from(is_accepted)] += 1;
        if is_accepted {
            if corpus.len() == MAX_CORPUS_LEN {
                corpus.swap_remove(random.usize(..MAX_CORPUS_LEN));
            }
            corpus.push(input);
        }
    }
    println!("{} inputs were refused, and {} taken", counts[0], counts[1]);
    assert!(!counts.contains(&0), "the mutations must reach both outcomes");
}

fn mutate(input: &mut Vec<u8>, random: &mut Rng) {
    if input.is_empty() {
        return input.push(random.u8(..));
    }
    let at = random.usize(..input.len());
    let place = at..input.len().min(at + (1 << random.u32(..4)));
    let edge = BOUNDARY_VALUES[random.usize(..BOUNDARY_VALUES.len())];
    match random.u32(..16) {
        0 => input.truncate(at),
        1 => drop(input.drain(place)),
        2 => drop(input.splice(at..at, input[place].to_vec())),
        // A variable-length integer of the maximum length.
        3 => drop(input.splice(at..=at, [0xff; 8].into_iter().chain([random.u8(..), 1]))),
        4..6 => input[place.clone()].copy_from_slice(&edge.to_le_bytes()[..place.len()]),
        6..9 => input[place.clone()].copy_from_slice(&edge.to_be_bytes()[8 - place.len()..]),
        9..12 => input[at] = random.u8(..),
        _ => input[at] ^= 1 << random.u32(..8),
    }
}
