//! Feeding a parser with mutations of valid inputs.
//!
//! An ordinary test run tries a few hundred seeded mutations, which is quick and repeatable. With
//! the feature `libfuzzer`, which `cargo xtask stress` turns on, the same tests are
//! coverage-guided.

#[cfg(any(feature = "libfuzzer", clippy))]
#[cfg_attr(not(feature = "libfuzzer"), expect(dead_code, reason = "it is only linted"))]
mod libfuzzer;
#[cfg(not(feature = "libfuzzer"))]
mod seeded;

use std::env;
use std::time::{Duration, Instant};

/// The numbers of a test's iterations: `0..quick`, or as many as fit in `FRAMESTRIDE_TEST_SECONDS`
/// if that variable is set.
pub fn rounds(quick: u64) -> impl Iterator<Item = u64> {
    let seconds = env::var("FRAMESTRIDE_TEST_SECONDS").ok();
    let end = seconds.map(|text| Instant::now() + Duration::from_secs(text.parse().unwrap()));
    (0..).take_while(move |&round| end.map_or(round < quick, |end| Instant::now() < end))
}

/// Checks that `parse` never panics on mutations of `samples`. It returns whether it accepted its
/// input, and it must accept every sample.
pub fn fuzz(samples: &[Vec<u8>], mut parse: impl FnMut(&[u8]) -> bool) {
    assert!(samples.iter().all(|sample| parse(sample)), "the samples must be sound");
    #[cfg(feature = "libfuzzer")]
    libfuzzer::fuzz(samples, &mut parse);
    #[cfg(not(feature = "libfuzzer"))]
    seeded::fuzz(samples, parse);
}
