//! Seeded random numbers. Each is a hash, so a seed gives the same numbers in every version and
//! process.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Draw `number` of the sequence that is used for `purpose`.
#[derive(Clone, Copy, Debug)]
pub struct Draw(u64);

impl Draw {
    /// Sequences for different purposes are independent, even under one seed.
    pub fn new(seed: u64, purpose: &str, number: usize) -> Self {
        let message = [purpose.as_bytes(), &(number as u64).to_le_bytes()].concat();
        Self(xxh3_64_with_seed(&message, seed))
    }

    /// An integer in `0..count`.
    pub fn below(self, count: usize) -> usize {
        ((u128::from(self.0) * count as u128) >> 64) as usize
    }

    /// A number in `0.0..1.0`.
    pub fn fraction(self) -> f64 {
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }
}
