//! The extra step of a real transform of even length, which mixes points `k` and `half - k`.

use std::ops::Range;

use core_types::Result;
use fearless_simd::{Level, dispatch};

use super::Engine;
use super::access::{Access, Run};
use super::prefetch::Prefetcher;
use crate::arithmetic::{Point, Real};
use crate::butterflies::mix_pair;
use crate::planner::{Coding, Pass};
use crate::twiddles::{Roots, pair_twiddle};

/// The pairs that are mixed at a time.
const CHUNK: usize = 256;

/// Applies [`mix_pair`] to a line, for [`Coding::Paired`].
pub(super) struct Mixer<T> {
    roots: Roots<T>,
    /// The twiddle factors of the first chunk. Those of a later chunk are these times one root.
    twiddles: Vec<Point<T>>,
    is_to_spectrum: bool,
}

impl<T: Real> Mixer<T> {
    pub(super) fn new(pass: &Pass) -> Self {
        let (signal, is_to_spectrum) = (pass.sizes.signal, pass.codings[1] == Coding::Paired);
        let twiddles =
            (0..CHUNK.min(signal)).map(|k| Point::of(pair_twiddle(k, signal, is_to_spectrum)));
        Self { roots: Roots::new(signal), twiddles: twiddles.collect(), is_to_spectrum }
    }

    /// Mixes the points from `first` on, in `lower`, with their partners `half - k`, which `upper`
    /// holds in reverse order. The spectrum of packed reals has no point `half`, since it equals
    /// point 0.
    fn mix(&self, first: usize, lower: &mut [Point<T>], upper: &mut [Point<T>]) {
        let last = upper.len() - 1;
        match (first, self.is_to_spectrum) {
            (0, true) => upper[last] = lower[0],
            (0, false) => (lower[0].im, upper[last].im) = Default::default(),
            _ => {}
        }
        let (start, scale) =
            (self.roots.get(first), T::of(if self.is_to_spectrum { 0.5 } else { 1.0 }));
        dispatch!(Level::new(), _simd => {
            let (upper, twiddles) = (&mut upper[..lower.len()], &self.twiddles[..lower.len()]);
            for (at, a) in lower.iter_mut().enumerate() {
                let b = &mut upper[twiddles.len() - 1 - at];
                [*a, *b] = mix_pair([*a, *b], start * twiddles[at], scale);
            }
        });
    }

    pub(super) fn mix_row(&self, row: &mut [Point<T>]) {
        let pairs = row.len() / 2;
        let (lower, rest) = row.split_at_mut(pairs);
        let (middle, upper) = rest.split_at_mut(rest.len() - pairs);
        for (chunk, (lower, upper)) in
            lower.chunks_mut(CHUNK).zip(upper.rchunks_mut(CHUNK)).enumerate()
        {
            self.mix(chunk * CHUNK, lower, upper);
        }
        if let [point] = middle {
            let mut partner = [*point];
            self.mix(pairs, middle, &mut partner);
        }
    }
}

/// A pass of [`Core::Pairs`](crate::planner::Core::Pairs), whose lines are the pairs.
pub(super) struct Pairs<T>(Mixer<T>);

impl<T: Real> Pairs<T> {
    pub(super) fn new(pass: &Pass) -> Self {
        Self(Mixer::new(pass))
    }
}

impl<T: Real> Engine<T> for Pairs<T> {
    unsafe fn run(
        &self,
        pass: &Pass,
        [from, to]: &[Access<'_, T>; 2],
        lines: Range<usize>,
        _: &mut Prefetcher,
    ) -> Result<()> {
        let (half, along) = (pass.sizes.complex, pass.loops[0]);
        let (mut line, mut lower, mut upper) =
            (lines.start, [Point::default(); CHUNK], [Point::default(); CHUNK]);
        while line < lines.end {
            let k = pass.start(line, 0)[pass.axis];
            // The first and the middle pair each lack a partner, so they are processed singly.
            let is_alone = along.axis != pass.axis || k == 0 || 2 * k == half;
            let count =
                if is_alone { 1 } else { CHUNK.min(lines.end - line).min(half.div_ceil(2) - k) };
            let (lower, upper) = (&mut lower[..count], &mut upper[..count]);
            let runs = |side: &Access<'_, T>| {
                let (run, mut mirrored): (Run, Run) = (side.line(line), side.line(line));
                mirrored.first[pass.axis] = half - k - (count - 1);
                let has_both =
                    2 * k != half && (k != 0 || pass.codings[side.side] == Coding::Paired);
                (run, has_both.then_some(mirrored))
            };
            // SAFETY: the pairs are this thread's, and each run is within its side.
            unsafe {
                let (run, mirrored) = runs(from);
                from.read(run, lower);
                match mirrored {
                    Some(run) => from.read(run, upper),
                    None => upper[0] = lower[0],
                }
                from.scale(lower);
                from.scale(upper);
                self.0.mix(k, lower, upper);
                to.scale(lower);
                to.scale(upper);
                let (run, mirrored) = runs(to);
                to.write(run, lower);
                mirrored.into_iter().for_each(|run| to.write(run, upper));
            }
            line += count;
        }
        Ok(())
    }

    fn method(&self) -> String {
        "a chunk at a time".into()
    }

    fn table_bytes(&self) -> usize {
        0
    }
}
