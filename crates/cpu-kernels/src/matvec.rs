//! A matrix by a vector. Each element of the matrix is used once, so it is read where it lies.

use std::ops::Range;
use std::slice;

use core_types::internal::{for_each, split_work};

use crate::vector::{MAX_LANES, Vector, Vectors, with_vector};

/// How many runs of the matrix are read side by side.
const STREAMS: usize = 8;
/// The most additions into one lane before it joins a total. Sums of such blocks have a smaller
/// rounding error.
const BLOCK_TERMS: usize = 256;
/// The most outputs whose sums are kept in the first cache together.
const BLOCK_OUTPUTS: usize = 2048;
/// The fewest elements of the matrix for which it is worth waking a thread.
const TASK_ELEMENTS: usize = 1 << 16;

/// `result[i] = sum(matrix[i, k] * vector[k])`. Each operand is its first element and its strides.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the formula describes them")]
pub struct Matvec {
    /// The numbers of outputs and of terms.
    pub size: [usize; 2],
    pub matrix: (*const f32, [isize; 2]),
    pub vector: (*const f32, isize),
    pub result: (*mut f32, isize),
}

// SAFETY: it only holds addresses, and the function that uses them is unsafe.
unsafe impl Sync for Matvec {}

impl Matvec {
    /// Whether [`run`](Self::run) takes these strides: the matrix is contiguous along the outputs, or
    /// both factors are along the terms.
    pub fn suits(matrix: [isize; 2], vector: isize) -> bool {
        matrix[0] == 1 || matrix[1] == 1 && vector == 1
    }

    /// Computes the result, on several threads.
    ///
    /// # Safety
    /// The strides [suit](Self::suits), no size is zero, and the operands are in bounds. The result
    /// overlaps neither itself nor a factor, and nothing else uses it during the call.
    pub unsafe fn run(&self, vectors: Vectors) {
        let is_by_rows = self.matrix.1[1] == 1 && self.vector.1 == 1;
        // A task of a few columns would read only a little of each page.
        let least = if is_by_rows { STREAMS } else { BLOCK_OUTPUTS / 4 };
        let tasks = split_work(self.size[0], least.max(TASK_ELEMENTS / self.size[1]), MAX_LANES);
        for_each(tasks, |outputs| {
            // SAFETY: the caller's promise; and no other task has these outputs.
            with_vector!(vectors, V => V::enable(
                #[inline(always)]
                || unsafe {
                    if is_by_rows { self.dot_rows::<V>(outputs) } else { self.add_columns::<V>(outputs) }
                },
            ));
        });
    }

    #[inline(always)]
    fn element(&self, output: usize, term: usize) -> *const f32 {
        let (first, strides) = self.matrix;
        first.wrapping_offset(output as isize * strides[0] + term as isize * strides[1])
    }

    #[inline(always)]
    unsafe fn dot_rows<V: Vector>(&self, outputs: Range<usize>) {
        // SAFETY: the caller's promise.
        let vector = unsafe { slice::from_raw_parts(self.vector.0, self.size[1]) };
        for first in outputs.clone().step_by(STREAMS) {
            // The last row stands in for any that are missing.
            let rows: [_; STREAMS] = std::array::from_fn(|row| (first + row).min(outputs.end - 1));
            let (mut totals, mut term) = ([V::zero(); STREAMS], 0);
            for block in vector.chunks(BLOCK_TERMS * V::LANES) {
                let mut sums = [V::zero(); STREAMS];
                for chunk in block.chunks(V::LANES) {
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        // SAFETY: the row is as long as the vector.
                        let part = unsafe {
                            slice::from_raw_parts(self.element(row, 0).add(term), chunk.len())
                        };
                        *sum = V::read(part).mul_add(V::read(chunk), *sum);
                    }
                    term += V::LANES;
                }
                for (total, sum) in totals.iter_mut().zip(sums) {
                    *total = *total + sum;
                }
            }
            for (total, row) in totals.into_iter().zip(rows) {
                // SAFETY: the caller's promise.
                unsafe { *self.result.0.offset(row as isize * self.result.1) = total.sum() };
            }
        }
    }

    #[inline(always)]
    unsafe fn add_columns<V: Vector>(&self, outputs: Range<usize>) {
        let (terms, mut scratch) = (self.size[1], [[0.0; BLOCK_OUTPUTS]; 2]);
        for first in outputs.clone().step_by(BLOCK_OUTPUTS) {
            let len = BLOCK_OUTPUTS.min(outputs.end - first);
            let [totals, sums] = scratch.each_mut().map(|it| &mut it[..len]);
            // SAFETY: the caller's promise.
            unsafe {
                for block in (0..terms).step_by(BLOCK_TERMS * STREAMS) {
                    let end = terms.min(block + BLOCK_TERMS * STREAMS);
                    for term in (block..end - end % STREAMS).step_by(STREAMS) {
                        self.add_terms::<V, STREAMS>(first, term, sums);
                    }
                    for term in end - end % STREAMS..end {
                        self.add_terms::<V, 1>(first, term, sums);
                    }
                    for (total, sum) in totals.iter_mut().zip(&mut *sums) {
                        *total += std::mem::take(sum);
                    }
                }
                for (output, total) in (first..).zip(totals) {
                    *self.result.0.offset(output as isize * self.result.1) = std::mem::take(total);
                }
            }
        }
    }

    /// Adds `COUNT` terms to the sums of the outputs from `first` on.
    #[inline(always)]
    unsafe fn add_terms<V: Vector, const COUNT: usize>(
        &self,
        first: usize,
        term: usize,
        sums: &mut [f32],
    ) {
        let mut columns = [(self.matrix.0, V::zero()); COUNT];
        // SAFETY: the caller's promise.
        unsafe {
            for (term, column) in (term..).zip(&mut columns) {
                let factor = *self.vector.0.offset(term as isize * self.vector.1);
                *column = (self.element(first, term), V::splat(factor));
            }
            for (at, sums) in sums.chunks_mut(V::LANES).enumerate() {
                let mut sum = V::zero();
                for (column, factor) in columns {
                    let part = slice::from_raw_parts(column.add(at * V::LANES), sums.len());
                    sum = V::read(part).mul_add(factor, sum);
                }
                (V::read(sums) + sum).write(sums);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_orders_of_the_matrix_match_naive_loops() {
        let mut random = fastrand::Rng::with_seed(1);
        for size @ [outputs, terms] in [[1, 1], [5, 3], [45, 230], [2100, 70], [19, 20_001]] {
            let [matrix, vector] = [outputs * terms, terms]
                .map(|len| Vec::from_iter((0..len).map(|_| 2.0 * random.f32() - 1.0)));
            for strides in [[terms, 1], [1, outputs]] {
                for vectors in Vectors::available() {
                    let mut result = vec![f32::NAN; 2 * outputs];
                    let matvec = Matvec {
                        size,
                        matrix: (matrix.as_ptr(), strides.map(|stride| stride as isize)),
                        vector: (vector.as_ptr(), 1),
                        result: (result.as_mut_ptr(), 2),
                    };
                    // SAFETY: each operand is an array of its own, with the right size.
                    unsafe { matvec.run(vectors) };
                    for (output, pair) in result.chunks(2).enumerate() {
                        let element = |term| matrix[output * strides[0] + term * strides[1]];
                        let product = |term| f64::from(element(term)) * f64::from(vector[term]);
                        let error = f64::from(pair[0]) - (0..terms).map(product).sum::<f64>();
                        // A block's errors add as a random walk, each in proportion to the sum so far.
                        let allowed = 8.0 * (terms as f64).sqrt() * f64::from(f32::EPSILON);
                        assert!(error.abs() <= allowed && pair[1].is_nan(), "{matvec:?}: {error}");
                    }
                }
            }
        }
    }
}
