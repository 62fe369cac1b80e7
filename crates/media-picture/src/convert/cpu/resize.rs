//! Resizing a band of one plane.
//!
//! Filtering down the columns is naturally vectorised. Filtering along the rows is not, so the band
//! is transposed, which puts one row in each lane of a vector, and is transposed back afterwards.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Sample;
use crate::convert::filter::Filter;
use crate::picture::Picture;

const MAX_LANES: usize = 16;
/// Source rows that are summed in one pass over the result.
const TAPS_AT_ONCE: usize = 4;

/// Works on as many rows as a vector has lanes.
pub(super) struct Resizer<'a, S: Simd> {
    simd: S,
    /// The band after the vertical filter, by rows, and the same by columns.
    vertical_rows: &'a mut [f32],
    vertical_columns: &'a mut [f32],
    /// The band of each plane after both filters, by rows.
    resized: &'a mut [f32],
    source_pitch: usize,
    pitch: usize,
}

impl<'a, S: Simd> Resizer<'a, S> {
    const LANES: usize = S::f32s::LEN;

    #[inline(always)]
    pub(super) fn new(
        simd: S,
        scratch: &'a mut Vec<f32>,
        source_width: usize,
        width: usize,
    ) -> Self {
        // A pitch of an odd number of vectors keeps the rows of a band from mapping to the same
        // cache set.
        let [source_pitch, pitch] =
            [source_width, width].map(|width| (width.div_ceil(Self::LANES) | 1) * Self::LANES);
        let needed = (2 * source_pitch + 3 * pitch) * Self::LANES + MAX_LANES;
        scratch.resize(scratch.len().max(needed), 0.0);
        let to_boundary = scratch.as_ptr().addr().wrapping_neg() % size_of::<[f32; MAX_LANES]>()
            / size_of::<f32>();
        let (vertical_rows, rest) = scratch[to_boundary..].split_at_mut(source_pitch * Self::LANES);
        let (vertical_columns, resized) = rest.split_at_mut(source_pitch * Self::LANES);
        Self { simd, vertical_rows, vertical_columns, resized, source_pitch, pitch }
    }

    pub(super) fn rows(&self) -> usize {
        Self::LANES
    }

    /// One row of the last band that was resized, with padding at its end.
    #[inline(always)]
    pub(super) fn row(&self, plane: usize, row: usize) -> &[f32] {
        &self.resized[(plane * Self::LANES + row) * self.pitch..][..self.pitch]
    }

    /// Resizes a band of one plane. Lanes and columns beyond the band hold stale values, which
    /// affect no result.
    #[inline(always)]
    pub(super) fn resize<T: Sample>(
        &mut self,
        picture: &Picture<'_>,
        plane: usize,
        [horizontal, vertical]: &[Filter; 2],
        band: Range<usize>,
    ) {
        let (simd, lanes) = (self.simd, Self::LANES);
        let (first, source_width) = (horizontal.span().start, horizontal.span().len());
        for (y, sums) in band.zip(self.vertical_rows.chunks_exact_mut(self.source_pitch)) {
            let (top, weights) = vertical.window(y);
            filter_vertically::<T>(
                picture,
                plane,
                [first, top],
                weights,
                &mut sums[..source_width],
            );
        }

        let mut block = [S::f32s::splat(simd, 0.0); MAX_LANES];
        let column_blocks = self.vertical_columns.chunks_exact_mut(lanes * lanes);
        for (left, columns) in (0..source_width).step_by(lanes).zip(column_blocks) {
            for (row, vector) in block[..lanes].iter_mut().enumerate() {
                *vector = S::f32s::from_slice(
                    simd,
                    &self.vertical_rows[row * self.source_pitch + left..][..lanes],
                );
            }
            for (vector, column) in
                transpose::<S>(block).iter().zip(columns.chunks_exact_mut(lanes))
            {
                vector.store_slice(column);
            }
        }

        let resized = &mut self.resized[plane * lanes * self.pitch..];
        let mut windows = horizontal.windows();
        for left in (0..windows.len()).step_by(lanes) {
            for (sum, (start, weights)) in block[..lanes].iter_mut().zip(&mut windows) {
                let mut total = S::f32s::splat(simd, 0.0);
                for (column, &weight) in self.vertical_columns[(start - first) * lanes..]
                    .chunks_exact(lanes)
                    .zip(weights)
                {
                    total += S::f32s::from_slice(simd, column) * weight;
                }
                *sum = total;
            }
            for (row, vector) in transpose::<S>(block)[..lanes].iter().enumerate() {
                vector.store_slice(&mut resized[row * self.pitch + left..][..lanes]);
            }
        }
    }
}

#[inline(always)]
fn filter_vertically<T: Sample>(
    picture: &Picture<'_>,
    plane: usize,
    [left, top]: [usize; 2],
    weights: &[f32],
    sums: &mut [f32],
) {
    sums.fill(0.0);
    let (groups, rest) = weights.as_chunks::<TAPS_AT_ONCE>();
    for (group, &weights) in groups.iter().enumerate() {
        add_rows::<T, TAPS_AT_ONCE>(
            picture,
            plane,
            [left, top + group * TAPS_AT_ONCE],
            weights,
            sums,
        );
    }
    let corner = [left, top + groups.len() * TAPS_AT_ONCE];
    match *rest {
        [a] => add_rows::<T, 1>(picture, plane, corner, [a], sums),
        [a, b] => add_rows::<T, 2>(picture, plane, corner, [a, b], sums),
        [a, b, c] => add_rows::<T, 3>(picture, plane, corner, [a, b, c], sums),
        _ => {}
    }
}

#[inline(always)]
fn add_rows<T: Sample, const ROWS: usize>(
    picture: &Picture<'_>,
    plane: usize,
    [left, top]: [usize; 2],
    weights: [f32; ROWS],
    sums: &mut [f32],
) {
    let mut rows: [&[T]; ROWS] = [&[]; ROWS];
    for (at, row) in rows.iter_mut().enumerate() {
        *row = &picture.row(plane, top + at)[left..][..sums.len()];
    }
    for (x, sum) in sums.iter_mut().enumerate() {
        for at in 0..ROWS {
            *sum += weights[at] * rows[at][x].into();
        }
    }
}

/// Transposes the square in the first vectors. Each round moves one bit of an element's row number
/// into its column number.
#[inline(always)]
fn transpose<S: Simd>(mut block: [S::f32s; MAX_LANES]) -> [S::f32s; MAX_LANES] {
    let half = S::f32s::LEN / 2;
    for _ in 0..S::f32s::LEN.ilog2() {
        let before = block;
        for at in 0..half {
            (block[2 * at], block[2 * at + 1]) = before[at].interleave(before[at + half]);
        }
    }
    block
}
