//! The engines that work on one line at a time: `rustfft`, and the extra step of a real transform.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};
use rustfft::{Fft, FftPlanner};

use core_types::Result;
use core_types::internal::with_scratch;

use super::Engine;
use super::access::{Access, Run};
use super::prefetch::Prefetcher;
use super::rows::row_points;
use crate::arithmetic::{Point, Real};
use crate::butterflies::mix_pair;
use crate::planner::{Coding, Pass};
use crate::twiddles::{Roots, pair_twiddle};

/// Strided lines are processed a few at a time, so that each cache line is fetched only once.
const BLOCK_LINES: usize = 8;
const BLOCK_POINTS: usize = 1 << 16;

/// The pairs that are mixed at a time.
const CHUNK: usize = 256;

/// Applies [`mix_pair`] to a line, for [`Coding::Paired`].
struct Mixer<T> {
    roots: Roots<T>,
    /// The twiddle factors of the first chunk. Those of a later chunk are these times one root.
    twiddles: Vec<Point<T>>,
    is_to_spectrum: bool,
}

impl<T: Real> Mixer<T> {
    fn new(pass: &Pass) -> Self {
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

    fn mix_row(&self, row: &mut [Point<T>]) {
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

pub(super) struct ByLine<T: Real> {
    transform: Arc<dyn Fft<T>>,
    twiddles: Option<Roots<T>>,
    mixer: Option<Mixer<T>>,
}

impl<T: Real> ByLine<T> {
    pub(super) fn new(pass: &Pass) -> Self {
        Self {
            transform: FftPlanner::new().plan_fft_forward(pass.length),
            twiddles: pass.twiddle.map(|side| Roots::new(pass.length * pass.steps[side])),
            mixer: pass.codings.contains(&Coding::Paired).then(|| Mixer::new(pass)),
        }
    }

    /// `row` is long enough for both the input and the output of the line.
    fn transform(&self, pass: &Pass, line: usize, row: &mut [Point<T>], scratch: &mut [Point<T>]) {
        for side in 0..2 {
            if side == 1 {
                let (points, scratch) = (
                    bytemuck::cast_slice_mut(&mut row[..pass.length]),
                    bytemuck::cast_slice_mut(scratch),
                );
                self.transform.process_with_scratch(points, scratch);
            }
            if let Some(roots) = self.twiddles.as_ref().filter(|_| pass.twiddle == Some(side)) {
                let rest = pass.start(line, side)[pass.axis] % pass.steps[side];
                row.iter_mut()
                    .enumerate()
                    .for_each(|(at, point)| *point = *point * roots.get(at * rest));
            }
            if let Some(mixer) =
                self.mixer.as_ref().filter(|_| pass.codings[side] == Coding::Paired)
            {
                mixer.mix_row(row);
            }
        }
    }
}

impl<T: Real> Engine<T> for ByLine<T> {
    unsafe fn run(
        &self,
        pass: &Pass,
        [from, to]: &[Access<'_, T>; 2],
        lines: Range<usize>,
        _: &mut Prefetcher,
    ) -> Result<()> {
        let pitches = [0, 1].map(|side| row_points(pass, side));
        let (pitch, is_strided) =
            (pitches[0].max(pitches[1]), pass.is_strided(0) || pass.is_strided(1));
        let block = if is_strided { (BLOCK_POINTS / pitch).clamp(1, BLOCK_LINES) } else { 1 };
        let points = block * pitch + self.transform.get_inplace_scratch_len();
        with_scratch(points * size_of::<Point<T>>(), |bytes| {
            let (rows, scratch) = bytemuck::cast_slice_mut(bytes).split_at_mut(block * pitch);
            for first in lines.clone().step_by(block) {
                let some = first..lines.end.min(first + block);
                // SAFETY: the caller's promise.
                unsafe { from.read_rows(some.clone(), rows) };
                repitch(rows, some.len(), [pitches[0], pitch]);
                some.clone()
                    .zip(rows.chunks_mut(pitch))
                    .for_each(|(line, row)| self.transform(pass, line, row, scratch));
                repitch(rows, some.len(), [pitch, pitches[1]]);
                // SAFETY: the caller's promise.
                unsafe { to.write_rows(some, rows) };
            }
        })
    }

    fn method(&self) -> String {
        "rustfft".into()
    }

    fn table_bytes(&self) -> usize {
        // rustfft does not report the size of its tables. This is the worst case, Bluestein's
        // algorithm.
        7 * self.transform.len() * size_of::<Point<T>>()
    }
}

/// Moves rows to another pitch.
fn repitch<T: Copy>(rows: &mut [T], count: usize, [from, to]: [usize; 2]) {
    let mut shift = |row: usize| rows.copy_within(row * from..row * from + from.min(to), row * to);
    if from < to {
        (1..count).rev().for_each(shift);
    } else if from > to {
        (1..count).for_each(&mut shift);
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
