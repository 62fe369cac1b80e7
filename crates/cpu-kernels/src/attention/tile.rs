//! Attention for a block of queries, with a query in each lane.
//!
//! Both products then broadcast the elements of the keys and the values, which need no packing and
//! may have any strides, and the softmax never combines lanes. It is online: the weights are relative
//! to the greatest score so far, and the sums are rescaled whenever that rises.

use std::ops::Range;

use super::{AttentionKernel, Head, Mask, StridedMatrix, Term, transposed};
use crate::exp::exp;
use crate::microkernel::{TILE_ROWS, accumulate, with_constant};
use crate::vector::{MAX_LANES, Vector};

/// How many keys are taken at a time. Their scores stay in the first-level cache.
pub(super) const KEYS: usize = 11 * TILE_ROWS;

/// One number for each query of the block.
type Line<V, const WIDTH: usize> = [V; WIDTH];

/// # Safety
/// As for [`AttentionKernel::run`]. The queries fill `WIDTH` vectors, of which the last may be partial.
#[rustfmt::skip]
pub(super) unsafe fn run<V: Vector, const WIDTH: usize>(
    kernel: &AttentionKernel,
    head: &Head,
    queries: Range<usize>,
    scratch: &mut [f32],
) {
    let &AttentionKernel { depth, columns, scale, is_causal, .. } = kernel;
    // SAFETY: a vector is its lanes and nothing else, so any floats are a valid one.
    let ([], lines, _) = (unsafe { scratch.align_to_mut::<Line<V, WIDTH>>() }) else {
        panic!("the scratch is not aligned")
    };
    let (scaled, lines) = lines.split_at_mut(depth);
    let (sums, scores) = lines.split_at_mut(columns);
    // SAFETY: the caller's promise; only these queries, and keys that exist, are visited.
    V::enable(#[inline(always)] || unsafe {
        sums.fill([V::zero(); WIDTH]);
        scaled.fill([V::zero(); WIDTH]);
        add_columns(head.query, queries.clone(), 0, scale, scaled);
        let mut softmax = OnlineSoftmax {
            greatest: [V::splat(f32::NEG_INFINITY); WIDTH],
            totals: [V::zero(); WIDTH],
        };
        let keys = kernel.keys_seen(queries.end);
        for first in (0..keys).step_by(KEYS) {
            let scores = &mut scores[..KEYS.min(keys - first)];
            multiply(StridedMatrix { first: head.key.at(first, 0), ..head.key }, scaled, None, scores);
            match head.mask {
                Some(Mask::Additive(mask)) => add_columns(mask, queries.clone(), first, 1.0, scores),
                Some(Mask::Bool(mask)) => add_columns(mask, queries.clone(), first, 1.0, scores),
                None => {}
            }
            if is_causal {
                hide_later_keys(queries.start, first, scores);
            }
            let decay = softmax.weigh(scores);
            let [between_keys, between_columns] = head.value.strides;
            let values = StridedMatrix {
                first: head.value.at(first, 0),
                strides: [between_columns, between_keys],
            };
            multiply(values, scores, Some(&decay), sums);
        }
        store(head.result, queries, &softmax.factors(), sums);
    });
}

struct OnlineSoftmax<V, const WIDTH: usize> {
    /// It ignores NaN, which makes the totals NaN in any case.
    greatest: Line<V, WIDTH>,
    totals: Line<V, WIDTH>,
}

impl<V: Vector, const WIDTH: usize> OnlineSoftmax<V, WIDTH> {
    /// Turns scores into weights, and returns the factor by which the earlier weights shrink.
    #[inline(always)]
    fn weigh(&mut self, scores: &mut [Line<V, WIDTH>]) -> Line<V, WIDTH> {
        let (mut decay, mut shifts) = (self.greatest, self.greatest);
        for line in &*scores {
            for at in 0..WIDTH {
                shifts[at] = shifts[at].at_least(line[at]);
            }
        }
        self.greatest = shifts;
        for at in 0..WIDTH {
            // While a query has seen no key, any finite shift leaves its weights at zero.
            shifts[at] = shifts[at].at_least(V::splat(f32::MIN));
            decay[at] = exp(decay[at] - shifts[at]);
        }
        let mut added = [V::zero(); WIDTH];
        for line in scores {
            for at in 0..WIDTH {
                line[at] = exp(line[at] - shifts[at]);
                added[at] = added[at] + line[at];
            }
        }
        for at in 0..WIDTH {
            self.totals[at] = self.totals[at].mul_add(decay[at], added[at]);
        }
        decay
    }

    /// What makes the weights sum to 1. A total is below 1 only if all its weights are zero.
    #[inline(always)]
    fn factors(&self) -> Line<V, WIDTH> {
        let mut factors = self.totals;
        for factor in &mut factors {
            *factor = V::splat(1.0) / factor.at_least(V::splat(1.0));
        }
        factors
    }
}

/// Sets a key's scores to minus infinity for the queries that come before it.
#[inline(always)]
fn hide_later_keys<V: Vector, const WIDTH: usize>(
    first_query: usize,
    first_key: usize,
    scores: &mut [Line<V, WIDTH>],
) {
    for (key, line) in (first_key..).zip(scores).filter(|&(key, _)| key > first_query) {
        for (at, score) in line.iter_mut().enumerate() {
            let hidden = V::splat((key - first_query).saturating_sub(at * V::LANES) as f32);
            *score = V::indices().if_less(hidden, V::splat(f32::NEG_INFINITY), *score);
        }
    }
}

/// Sets `result` to `left * right`, plus its old value times `decay` if that is given.
///
/// # Safety
/// `left` has a row for each line of `result`, and a column for each line of `right`.
#[inline(always)]
#[rustfmt::skip]
unsafe fn multiply<V: Vector, const WIDTH: usize>(
    left: StridedMatrix<f32>,
    right: &[Line<V, WIDTH>],
    decay: Option<&Line<V, WIDTH>>,
    result: &mut [Line<V, WIDTH>],
) {
    V::enable(#[inline(always)] || {
        for (tile, lines) in result.chunks_mut(TILE_ROWS).enumerate() {
            with_constant!(lines.len(), ROWS in [1, 2, 3, 4, 5, 6] => {
                // SAFETY: the caller's promise.
                unsafe { multiply_tile::<V, ROWS, WIDTH>(left, tile * TILE_ROWS, right, decay, lines) }
            });
        }
    });
}

/// # Safety
/// As for [`multiply`], whose `ROWS` rows from `first_row` on this computes.
#[inline(always)]
unsafe fn multiply_tile<V: Vector, const ROWS: usize, const WIDTH: usize>(
    left: StridedMatrix<f32>,
    first_row: usize,
    right: &[Line<V, WIDTH>],
    decay: Option<&Line<V, WIDTH>>,
    result: &mut [Line<V, WIDTH>],
) {
    let mut sums = [[V::zero(); WIDTH]; ROWS];
    let rows: [_; ROWS] = std::array::from_fn(|row| left.at(first_row + row, 0).cast_const());
    for (term, line) in right.iter().enumerate() {
        let elements = rows.map(|row| row.wrapping_offset(term as isize * left.strides[1]));
        // SAFETY: the caller's promise, and a line is `WIDTH` vectors.
        unsafe { accumulate(&mut sums, elements, (line.as_ptr().cast(), 0), 1, || {}) };
    }
    let result = &mut result[..ROWS];
    for row in 0..ROWS {
        for at in 0..WIDTH {
            result[row][at] = match decay {
                Some(decay) => result[row][at].mul_add(decay[at], sums[row][at]),
                None => sums[row][at],
            };
        }
    }
}

/// Adds a column of `matrix`, times `factor`, to each of `lines`. The last query stands in for those
/// beyond it.
///
/// # Safety
/// The matrix has the rows `queries`, and as many columns from `first_column` on as there are lines.
#[inline(always)]
#[rustfmt::skip]
unsafe fn add_columns<V: Vector, const WIDTH: usize>(
    matrix: StridedMatrix<impl Term>,
    queries: Range<usize>,
    first_column: usize,
    factor: f32,
    lines: &mut [Line<V, WIDTH>],
) {
    V::enable(#[inline(always)] || {
        for (at, first_query) in queries.clone().step_by(V::LANES).enumerate() {
            for (chunk, lines) in lines.chunks_mut(V::LANES).enumerate() {
                let (mut square, column) = ([V::zero(); MAX_LANES], first_column + chunk * V::LANES);
                for (query, row) in (first_query..).zip(&mut square[..V::LANES]) {
                    // SAFETY: the caller's promise.
                    *row = unsafe { matrix.read(query.min(queries.end - 1), column, lines.len()) };
                }
                for (line, column) in lines.iter_mut().zip(&transposed(square)) {
                    line[at] = column.mul_add(V::splat(factor), line[at]);
                }
            }
        }
    });
}

/// Stores each of `sums`, times `factors`, as a column of `result`.
///
/// # Safety
/// The result has the rows `queries`, and a column for each line.
#[inline(always)]
unsafe fn store<V: Vector, const WIDTH: usize>(
    result: StridedMatrix<f32>,
    queries: Range<usize>,
    factors: &Line<V, WIDTH>,
    sums: &[Line<V, WIDTH>],
) {
    for (at, first_query) in queries.clone().step_by(V::LANES).enumerate() {
        for (chunk, lines) in sums.chunks(V::LANES).enumerate() {
            let mut square = [V::zero(); MAX_LANES];
            for (column, line) in square.iter_mut().zip(lines) {
                *column = line[at] * factors[at];
            }
            for (query, &row) in (first_query..queries.end).zip(&transposed(square)[..V::LANES]) {
                // SAFETY: the caller's promise.
                unsafe { result.write(query, chunk * V::LANES, lines.len(), row) };
            }
        }
    }
}
