//! The engine that hands contiguous lines to `rustfft` where they are, many at a time.
//!
//! For the short lengths that it has a kernel for, a line goes from memory to memory in registers.
//! With only 16 registers that takes about half the instructions of a tile and its transposes.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use core_types::Result;
use core_types::internal::with_scratch;
use rustfft::{Fft, FftDirection};

use super::access::{self, Access};
use super::pairs::Mixer;
use super::prefetch::Prefetcher;
use super::vector::Vector;
use super::{Engine, both};
use crate::arithmetic::{Point, Real};
use crate::planner::{Coding, Pass};
use crate::problem::Problem;

/// Lines are taken in runs of about this many points, which are still in the cache for their scaling.
/// The processor prefetches such runs better by itself than with bursts of our hints.
const RUN_POINTS: usize = 2048;

pub(super) struct DenseLines<V: Vector> {
    zero: V,
    /// An inverse transform stands in for conjugating the input.
    transform: Arc<dyn Fft<V::Scalar>>,
    mixer: Option<Mixer<V>>,
    /// The most lines in a run. They must follow each other without gaps.
    run: usize,
}

/// Whether this engine can compute a pass.
pub(super) fn suits(problem: &Problem, pass: &Pass) -> bool {
    let is_contiguous = |side| {
        let stride = if pass.codings[side] == Coding::Packed { 2 } else { 1 };
        access::is_direct(problem, pass, side) && pass.point_stride(side) == stride
    };
    matches!(pass.codings, [Coding::Complex, Coding::Complex] | [Coding::Packed, Coding::Paired])
        && pass.twiddle.is_none()
        && (0..2).all(is_contiguous)
}

impl<T: Real, V: Vector<Scalar = T>> DenseLines<V> {
    pub(super) fn new(zero: V, problem: &Problem, pass: &Pass) -> Self {
        let conjugates = pass.factors(problem, 0)[1] < 0.0;
        let direction = if conjugates { FftDirection::Inverse } else { FftDirection::Forward };
        let follows = |side| {
            pass.loops.first().map(|each| pass.loop_stride(each, side))
                == Some(pass.length as isize)
        };
        let has_runs = pass.codings[0] == Coding::Complex && follows(0) && follows(1);
        Self {
            zero,
            transform: super::lines::library_plan(pass.length, direction),
            mixer: (pass.codings[1] == Coding::Paired).then(|| Mixer::new(zero, pass)),
            run: if has_runs { RUN_POINTS.div_ceil(pass.length) } else { 1 },
        }
    }

    /// Transforms `points` points, which are whole lines.
    unsafe fn run_lines(
        &self,
        [from, to]: [*mut T; 2],
        points: usize,
        factors: [T; 2],
        scratch: &mut [u8],
    ) {
        let (scratch, ones) = (bytemuck::cast_slice_mut(scratch), [T::of(1.0); 2]);
        // SAFETY: the caller guarantees the lines, which are either the same or do not overlap.
        unsafe {
            let output = slice::from_raw_parts_mut(to.cast(), points);
            if from == to {
                self.transform.process_with_scratch(output, scratch);
            } else {
                let input = slice::from_raw_parts(from.cast(), points);
                self.transform.process_immutable_with_scratch(input, output, scratch);
            }
            if let Some(mixer) = &self.mixer {
                mixer.mix_line(None, [to; 2], [ones, factors]);
            } else if factors != ones {
                let output: &mut [Point<T>] = bytemuck::cast_slice_mut(output);
                self.zero.enable(
                    #[inline(always)]
                    move || output.iter_mut().for_each(|point| *point = point.scaled(factors)),
                );
            }
        }
    }
}

impl<T: Real, V: Vector<Scalar = T>> Engine<T> for DenseLines<V> {
    unsafe fn run(
        &self,
        pass: &Pass,
        sides: &[Access<'_, T>; 2],
        lines: Range<usize>,
        _: &mut Prefetcher,
    ) -> Result<()> {
        let ([from, to], transform) = (sides, &self.transform);
        let factors = both(|part| from.factors[part] * to.factors[part]);
        let scratch =
            transform.get_inplace_scratch_len().max(transform.get_immutable_scratch_len());
        let (inner, strides) = pass.loops.first().map_or((1, [0; 2]), |each| {
            (each.size, both(|side| pass.loop_stride(each, side) * sides[side].unit()))
        });
        with_scratch(scratch * size_of::<Point<T>>(), |scratch| {
            let mut line = lines.start;
            while line < lines.end {
                let (count, starts) = (
                    (lines.end - line).min(inner - line % inner),
                    both(|side| sides[side].contiguous_line(line).expect("it suits")),
                );
                let at = |line: usize| {
                    both(|side| starts[side].wrapping_offset(line as isize * strides[side]))
                };
                for first in (0..count).step_by(self.run) {
                    let points = self.run.min(count - first) * pass.length;
                    // SAFETY: the caller's promise.
                    unsafe { self.run_lines(at(first), points, factors, scratch) };
                }
                line += count;
            }
        })
    }

    fn method(&self) -> String {
        "rustfft".into()
    }

    fn table_bytes(&self) -> usize {
        super::lines::table_bytes(&*self.transform)
    }
}
