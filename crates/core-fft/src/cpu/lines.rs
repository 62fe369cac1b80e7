//! The engine that transforms one line at a time, with `rustfft`.

use std::ops::Range;
use std::sync::Arc;

use rustfft::algorithm::BluesteinsAlgorithm;
use rustfft::{Fft, FftDirection, FftPlanner};

use core_types::Result;
use core_types::internal::with_scratch;

use super::Engine;
use super::access::Access;
use super::pairs::Mixer;
use super::prefetch::Prefetcher;
use super::rows::row_points;
use super::vector::Vector;
use crate::arithmetic::{Point, Real};
use crate::planner::factors::is_smooth;
use crate::planner::{Coding, Pass, next_fast_len};
use crate::twiddles::Roots;

/// Strided lines are processed a few at a time, so that each cache line is fetched only once.
const BLOCK_LINES: usize = 8;
const BLOCK_POINTS: usize = 1 << 16;

/// In `f64`, the roots of `rustfft` have a bias that its version of Rader's method adds up. The error
/// grows with the prime and with the signal's mean, and it is within our bound up to this prime.
const LARGEST_RADER_PRIME: usize = 500;

/// A plan of `rustfft` that keeps our error bound.
pub(super) fn library_plan<T: Real>(length: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    let mut planner = FftPlanner::new();
    if size_of::<T>() == 4 || is_smooth(length, LARGEST_RADER_PRIME) {
        return planner.plan_fft(length, direction);
    }
    let padded = next_fast_len((2 * length).div_ceil(16)) * 16;
    Arc::new(BluesteinsAlgorithm::new(length, planner.plan_fft(padded, direction)))
}

pub(super) struct ByLine<V: Vector> {
    transform: Arc<dyn Fft<V::Scalar>>,
    twiddles: Option<Roots<V::Scalar>>,
    mixer: Option<Mixer<V>>,
}

impl<T: Real, V: Vector<Scalar = T>> ByLine<V> {
    pub(super) fn new(zero: V, pass: &Pass) -> Self {
        Self {
            transform: library_plan(pass.length, FftDirection::Forward),
            twiddles: pass.twiddle.map(|side| Roots::new(pass.length * pass.steps[side])),
            mixer: pass.codings.contains(&Coding::Paired).then(|| Mixer::new(zero, pass)),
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
                let line = row[..=pass.length].as_mut_ptr().cast();
                // SAFETY: the row has every point of the half spectrum.
                unsafe { mixer.mix_line(None, [line; 2], [[T::of(1.0); 2]; 2]) };
            }
        }
    }
}

impl<T: Real, V: Vector<Scalar = T>> Engine<T> for ByLine<V> {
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
        table_bytes(&*self.transform)
    }
}

/// `rustfft` does not report the size of its tables. This is the worst case, Bluestein's algorithm.
pub(super) fn table_bytes<T: Real>(transform: &dyn Fft<T>) -> usize {
    7 * transform.len() * size_of::<Point<T>>()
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
