//! Softmax and norms of contiguous rows. Each makes a few passes over a row while it is in the cache.

use std::ops::Range;

use crate::exp::exp;
use crate::vector::{Vector, Vectors, with_vector};

/// This many vectors have separate totals, which hides the latency of an addition.
const CHAINS: usize = 4;
/// A sum moves from `f32` to `f64` after this many vectors, so that a long one stays accurate.
const BLOCK_VECTORS: usize = 64;

/// Sets each row of `result` to the softmax of that row of `source`, or to its logarithm if
/// `is_log`. A row has `len` elements, and at least one.
pub fn softmax(vectors: Vectors, is_log: bool, len: usize, source: &[f32], result: &mut [f32]) {
    with_vector!(vectors, V => V::enable(#[inline(always)] || {
        for (row, result) in source.chunks_exact(len).zip(result.chunks_exact_mut(len)) {
            let shift = V::splat(greatest::<V>(row));
            let [total] = sums(len, #[inline(always)] |at| {
                let exponentials = exp(V::read(&row[at.clone()]) - shift);
                exponentials.write(&mut result[at]);
                [exponentials]
            });
            if is_log {
                let logarithm = V::splat(total.ln() as f32);
                each_vector::<V>(len, #[inline(always)] |at| {
                    (V::read(&row[at.clone()]) - shift - logarithm).write(&mut result[at]);
                });
            } else {
                multiply::<V>(result, total.recip() as f32);
            }
        }
    }));
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`.
#[derive(Clone, Copy, Debug)]
pub struct RowNorm<'a> {
    /// Without this, the mean is taken as zero, as in an RMS norm.
    pub is_centred: bool,
    /// What is added to the variance.
    pub epsilon: f64,
    /// How many consecutive elements share a weight and a bias. It divides a row's length.
    pub run: usize,
    /// An element for each run of a row.
    pub weight: Option<&'a [f32]>,
    /// Likewise.
    pub bias: Option<&'a [f32]>,
}

impl RowNorm<'_> {
    /// Sets each row of `result` to the norm of that row of `source`. A row has `len` elements, and
    /// at least one.
    ///
    /// # Panics
    /// If the weight or the bias is too short.
    pub fn apply(self, vectors: Vectors, len: usize, source: &[f32], result: &mut [f32]) {
        with_vector!(vectors, V => V::enable(#[inline(always)] || {
            for (row, result) in source.chunks_exact(len).zip(result.chunks_exact_mut(len)) {
                self.apply_to_row::<V>(row, result);
            }
        }));
    }

    #[inline(always)]
    #[rustfmt::skip]
    fn apply_to_row<V: Vector>(self, row: &[f32], result: &mut [f32]) {
        let Self { is_centred, epsilon, run, weight, bias } = self;
        let (len, share) = (row.len(), (row.len() as f64).recip());
        // The mean is in two parts: an estimate, and the mean of the distances from that. So its
        // rounding error does not matter, even if it is far larger than the deviations.
        let [total] =
            if is_centred { sums(len, #[inline(always)] |at| [V::read(&row[at])]) } else { [0.0] };
        let estimate = V::splat((total * share) as f32);
        let [distances, squares] = sums(len, #[inline(always)] |at| {
            let distance = V::read(&row[at]) - estimate;
            [distance, distance * distance]
        });
        let rest = if is_centred { distances * share } else { 0.0 };
        let variance = (squares * share - rest * rest).clamp(0.0, f64::INFINITY);
        let (rest, scale) = (V::splat(rest as f32), (variance + epsilon).sqrt().recip() as f32);

        if run == 1 {
            return each_vector::<V>(len, #[inline(always)] |at| {
                let mut value = (V::read(&row[at.clone()]) - estimate - rest) * V::splat(scale);
                if let Some(weight) = weight {
                    value = value * V::read(&weight[at.clone()]);
                }
                if let Some(bias) = bias {
                    value = value + V::read(&bias[at.clone()]);
                }
                value.write(&mut result[at]);
            });
        }
        let runs = row.chunks_exact(run).zip(result.chunks_exact_mut(run));
        for (number, (row, result)) in runs.enumerate() {
            let factor = V::splat(weight.map_or(scale, |weight| scale * weight[number]));
            let addend = V::splat(bias.map_or(0.0, |bias| bias[number]));
            each_vector::<V>(run, #[inline(always)] |at| {
                let distance = V::read(&row[at.clone()]) - estimate - rest;
                distance.mul_add(factor, addend).write(&mut result[at]);
            });
        }
    }
}

/// Calls `body` with the positions of each vector in a row of `len`. The last may have fewer.
#[inline(always)]
fn each_vector<V: Vector>(len: usize, mut body: impl FnMut(Range<usize>)) {
    let whole = len / V::LANES;
    for vector in 0..whole {
        body(vector * V::LANES..vector * V::LANES + V::LANES);
    }
    if whole * V::LANES < len {
        body(whole * V::LANES..len);
    }
}

#[inline(always)]
#[rustfmt::skip]
fn multiply<V: Vector>(row: &mut [f32], factor: f32) {
    each_vector::<V>(row.len(), #[inline(always)] |at| {
        (V::read(&row[at.clone()]) * V::splat(factor)).write(&mut row[at]);
    });
}

/// The greatest element that is not NaN, or minus infinity if there is none.
#[inline(always)]
#[rustfmt::skip]
pub(crate) fn greatest<V: Vector>(row: &[f32]) -> f32 {
    let [greatest] = fold(
        0..row.len(),
        V::splat(f32::NEG_INFINITY),
        #[inline(always)] |at| [V::read(&row[at])],
        #[inline(always)] |so_far, next| so_far.at_least(next),
    );
    greatest.reduce(|first, second| if first < second { second } else { first })
}

/// Several sums over a row of `len`. `terms` gives those of each vector's positions.
#[inline(always)]
#[rustfmt::skip]
pub(crate) fn sums<V: Vector, const SUMS: usize>(
    len: usize,
    mut terms: impl FnMut(Range<usize>) -> [V; SUMS],
) -> [f64; SUMS] {
    let (mut totals, mut start) = ([0.0; SUMS], 0);
    while start < len {
        let end = len.min(start + BLOCK_VECTORS * V::LANES);
        #[allow(clippy::redundant_closure, reason = "a call through a reference may not be inlined")]
        let block = fold(
            start..end,
            V::zero(),
            #[inline(always)] |at| terms(at),
            #[inline(always)] |so_far, next| so_far + next,
        );
        for (total, lanes) in totals.iter_mut().zip(block) {
            *total += f64::from(lanes.sum());
        }
        start = end;
    }
    totals
}

/// Joins the `terms` of all the vectors in `range`, lane by lane. `empty` stands for lanes beyond it.
#[inline(always)]
fn fold<V: Vector, const FOLDS: usize>(
    Range { start: mut at, end }: Range<usize>,
    empty: V,
    mut terms: impl FnMut(Range<usize>) -> [V; FOLDS],
    join: impl Fn(V, V) -> V,
) -> [V; FOLDS] {
    let mut chains = [[empty; FOLDS]; CHAINS];
    while end - at >= CHAINS * V::LANES {
        for chain in &mut chains {
            for (total, term) in chain.iter_mut().zip(terms(at..at + V::LANES)) {
                *total = join(*total, term);
            }
            at += V::LANES;
        }
    }
    let [mut totals, others @ ..] = chains;
    for other in others {
        for (total, term) in totals.iter_mut().zip(other) {
            *total = join(*total, term);
        }
    }
    while at < end {
        let count = V::LANES.min(end - at);
        for (total, term) in totals.iter_mut().zip(terms(at..at + count)) {
            *total = join(*total, V::indices().if_less(V::splat(count as f32), term, empty));
        }
        at += count;
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_agrees_with_the_formulas() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in (1..70).chain([2100]) {
            let row = Vec::from_iter((0..len).map(|_| 4.0 * random.f32() - 3.0));
            let exact = || row.iter().map(|&x| f64::from(x));
            let (total, mean) =
                (exact().map(f64::exp).sum::<f64>(), exact().sum::<f64>() / len as f64);
            let variance = exact().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64;
            let (weight, bias) = (Some(&row[..]), Some(&row[..]));
            let norm = RowNorm { is_centred: true, epsilon: 0.1, run: 1, weight, bias };
            for vectors in Vectors::available() {
                let [mut weights, mut logarithms, mut normed] = [(); 3].map(|()| vec![0.0; len]);
                softmax(vectors, false, len, &row, &mut weights);
                softmax(vectors, true, len, &row, &mut logarithms);
                norm.apply(vectors, len, &row, &mut normed);
                for (at, x) in exact().enumerate() {
                    let errors = [
                        f64::from(weights[at]) * total / x.exp() - 1.0,
                        f64::from(logarithms[at]) - (x - total.ln()),
                        f64::from(normed[at]) - ((x - mean) / (variance + 0.1).sqrt() * x + x),
                    ];
                    let is_near = |error: &f64| error.abs() < 32.0 * f64::from(f32::EPSILON);
                    assert!(errors.iter().all(is_near), "{vectors:?}, {at} of {len}: {errors:?}");
                }
            }
        }
    }
}
