//! Feeding a parser with seeded mutations of sound inputs.

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};
use std::{env, fs};

use fastrand::Rng;

const QUICK_ROUNDS: u64 = 500;
const MOST_KEPT: usize = 256;
const EDGES: [u64; 8] = [0, 1, 0x7f, 0x80, 0x7fff_ffff, 0xffff_ffff, i64::MAX as u64, u64::MAX];

/// Round numbers: `quick` of them, or as many as fit in `FRAMESTRIDE_TEST_SECONDS` if that is set.
pub fn rounds(quick: u64) -> impl Iterator<Item = u64> {
    let seconds = env::var("FRAMESTRIDE_TEST_SECONDS").ok();
    let end = seconds.map(|text| Instant::now() + Duration::from_secs(text.parse().unwrap()));
    (0..).take_while(move |&round| end.map_or(round < quick, |end| Instant::now() < end))
}

/// `parse` must not panic. It says whether it took its input, which is then mutated further.
pub fn fuzz(samples: &[Vec<u8>], mut parse: impl FnMut(&[u8]) -> bool) {
    assert!(samples.iter().all(|sample| parse(sample)), "the samples must be sound");
    let (mut random, mut kept, mut counts) = (Rng::with_seed(0), samples.to_vec(), [0_u64; 2]);
    for round in rounds(QUICK_ROUNDS) {
        let from = if random.bool() { samples } else { &kept };
        let mut input = from[random.usize(..from.len())].clone();
        (0..random.usize(1..4)).for_each(|_| mutate(&mut input, &mut random));
        let is_taken =
            panic::catch_unwind(AssertUnwindSafe(|| parse(&input))).unwrap_or_else(|_| {
                let (_, path) = tempfile::NamedTempFile::new().unwrap().keep().unwrap();
                fs::write(&path, &input).unwrap();
                panic!("round {round} failed; its input is in {}", path.display())
            });
        counts[usize::from(is_taken)] += 1;
        if is_taken {
            if kept.len() == MOST_KEPT {
                kept.swap_remove(random.usize(..MOST_KEPT));
            }
            kept.push(input);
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
    let edge = EDGES[random.usize(..EDGES.len())];
    match random.u32(..16) {
        0 => input.truncate(at),
        1 => drop(input.drain(place)),
        2 => drop(input.splice(at..at, input[place].to_vec())),
        // A number of the greatest length, in the variable-length encodings.
        3 => drop(input.splice(at..=at, [0xff; 8].into_iter().chain([random.u8(..), 1]))),
        4..6 => input[place.clone()].copy_from_slice(&edge.to_le_bytes()[..place.len()]),
        6..9 => input[place.clone()].copy_from_slice(&edge.to_be_bytes()[8 - place.len()..]),
        9..12 => input[at] = random.u8(..),
        _ => input[at] ^= 1 << random.u32(..8),
    }
}
