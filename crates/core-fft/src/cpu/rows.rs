//! Gathers lines of any coding and storage into contiguous rows of complex points, and scatters
//! them back.

use std::ops::Range;

use super::access::{Access, Run};
use crate::arithmetic::{Point, Real};
use crate::planner::{Coding, Pass};

/// Strided lines are copied in alternation, this many points at a time, so that the cache lines
/// that they share stay in the cache.
const SEGMENT_POINTS: usize = 64;
const CHUNK: usize = 256;

/// The number of points in a row, on the input or the output side.
pub(super) fn row_points(pass: &Pass, side: usize) -> usize {
    pass.length + usize::from(pass.codings[side] == Coding::Paired)
}

impl<T: Real> Access<'_, T> {
    /// Calls `visit` with each stored segment of each line, and the matching part of `rows`.
    fn each_part(
        &self,
        lines: Range<usize>,
        rows: &mut [Point<T>],
        mut visit: impl FnMut(Run, &mut [Point<T>]),
    ) {
        let (pass, pitch) = (self.pass, row_points(self.pass, self.side));
        let stored = if pass.codings[self.side] == Coding::Half { pitch / 2 + 1 } else { pitch };
        let segment = if pass.is_strided(self.side) { SEGMENT_POINTS } else { stored };
        for start in (0..stored).step_by(segment) {
            for (line, row) in lines.clone().zip(rows.chunks_mut(pitch)) {
                visit(self.line(line).skip(start), &mut row[start..stored.min(start + segment)]);
            }
        }
    }

    /// For reals that are packed in pairs into `points`: calls `visit` with each run of reals in
    /// memory, the matching scalars of `points`, and the step between those scalars.
    fn each_real(run: Run, points: &mut [Point<T>], mut visit: impl FnMut(Run, &mut [T], usize)) {
        for (number, chunk) in points.chunks_mut(CHUNK / 2).enumerate() {
            let mut reals = run.skip(number * CHUNK / 2);
            reals.first[run.axis] *= 2;
            let scalars: &mut [T] = bytemuck::cast_slice_mut(chunk);
            if run.step == 1 {
                visit(reals, scalars, 1);
                continue;
            }
            reals.step *= 2;
            visit(reals, scalars, 2);
            reals.first[run.axis] += 1;
            visit(reals, &mut scalars[1..], 2);
        }
    }

    /// Fills a row of [`row_points`] for each line.
    ///
    /// # Safety
    /// The lines are of the pass, and nothing is writing them.
    pub(super) unsafe fn read_rows(&self, lines: Range<usize>, rows: &mut [Point<T>]) {
        let (coding, pitch) = (self.pass.codings[0], row_points(self.pass, 0));
        let (rows, mut spread) = (&mut rows[..lines.len() * pitch], [Point::default(); CHUNK]);
        // SAFETY: the caller's promise.
        self.each_part(lines, rows, |run, points| unsafe {
            match coding {
                Coding::Packed => Self::each_real(run, points, |reals, scalars, step| {
                    let spread = &mut spread[..scalars.len().div_ceil(step)];
                    self.read(reals, spread);
                    scalars.chunks_mut(step).zip(spread).for_each(|(to, from)| to[0] = from.re);
                }),
                _ => self.read(run, points),
            }
        });
        self.scale(rows);
        for row in rows.chunks_mut(pitch) {
            match coding {
                Coding::Real => row.iter_mut().for_each(|point| point.im = T::default()),
                Coding::Half => {
                    row[0].im = T::default();
                    (1..=pitch / 2).for_each(|at| row[pitch - at] = row[at].conjugate());
                }
                _ => {}
            }
        }
    }

    /// The reverse of [`read_rows`](Self::read_rows). It modifies `rows`.
    ///
    /// # Safety
    /// The lines are of the pass, and nothing else is using them.
    pub(super) unsafe fn write_rows(&self, lines: Range<usize>, rows: &mut [Point<T>]) {
        let (coding, pitch) = (self.pass.codings[1], row_points(self.pass, 1));
        let (rows, mut spread) = (&mut rows[..lines.len() * pitch], [Point::default(); CHUNK]);
        self.scale(rows);
        match coding {
            Coding::Real => rows.iter_mut().for_each(|point| point.im = T::default()),
            Coding::Half => rows.chunks_mut(pitch).for_each(|row| row[0].im = T::default()),
            _ => {}
        }
        // SAFETY: the caller's promise.
        self.each_part(lines, rows, |run, points| unsafe {
            match coding {
                Coding::Packed => Self::each_real(run, points, |reals, scalars, step| {
                    let spread = &mut spread[..scalars.len().div_ceil(step)];
                    let pairs = scalars.chunks(step).zip(&mut *spread);
                    pairs.for_each(|(from, to)| *to = Point { re: from[0], im: T::default() });
                    self.write(reals, spread);
                }),
                _ => self.write(run, points),
            }
        });
    }
}
