//! Attention for one query at a time, as in decoding. The lanes run along the keys' and the values'
//! rows, since too few queries would leave most lanes of a tile empty.

use super::{AttentionKernel, Head, Mask, Term, transposed};
use crate::exp::exp;
use crate::rows::{greatest, sums};
use crate::vector::{MAX_LANES, Vector};

/// How many vectors of the result are summed together.
const WIDTH: usize = 4;
/// The values are summed in blocks of this many, which keeps a long sum accurate.
const KEYS: usize = 64;

pub(super) fn suits<V: Vector>(kernel: &AttentionKernel, head: &Head) -> bool {
    kernel.queries <= V::LANES / 4 && head.key.strides[1] == 1 && head.value.strides[1] == 1
}

pub(super) fn scratch_len(kernel: &AttentionKernel) -> usize {
    if kernel.queries <= MAX_LANES / 4 { kernel.keys } else { 0 }
}

/// # Safety
/// As for [`AttentionKernel::run`]. The query exists, and this kernel [`suits`] the head.
#[rustfmt::skip]
pub(super) unsafe fn run<V: Vector>(
    kernel: &AttentionKernel,
    head: &Head,
    query: usize,
    scratch: &mut [f32],
) {
    let scores = &mut scratch[..kernel.keys_seen(query + 1)];
    // SAFETY: the caller's promise; only keys and columns that exist are visited.
    V::enable(#[inline(always)] || unsafe {
        for (chunk, scores) in scores.chunks_mut(V::LANES).enumerate() {
            score::<V>(kernel, head, query, chunk * V::LANES, scores);
        }
        // If the query sees no key, any finite shift leaves its weights at zero.
        let shift = V::splat(greatest::<V>(scores).max(f32::MIN));
        let [total] = sums(scores.len(), #[inline(always)] |at| {
            let weights = exp(V::read(&scores[at.clone()]) - shift);
            weights.write(&mut scores[at]);
            [weights]
        });
        let factor = V::splat(if total == 0.0 { 0.0 } else { total.recip() as f32 });
        let mut column = 0;
        while kernel.columns - column >= WIDTH * V::LANES {
            mix::<V, WIDTH>(head, query, (column, V::LANES), scores, factor);
            column += WIDTH * V::LANES;
        }
        for column in (column..kernel.columns).step_by(V::LANES) {
            mix::<V, 1>(head, query, (column, V::LANES.min(kernel.columns - column)), scores, factor);
        }
    });
}

/// Computes the `scores` of up to a vector of keys.
///
/// # Safety
/// As for [`run`], and those keys exist.
#[inline(always)]
unsafe fn score<V: Vector>(
    kernel: &AttentionKernel,
    head: &Head,
    query: usize,
    first_key: usize,
    scores: &mut [f32],
) {
    let mut products = [V::zero(); MAX_LANES];
    // SAFETY: the caller's promise. The last key stands in for those beyond it.
    unsafe {
        for term in (0..kernel.depth).step_by(V::LANES) {
            let count = V::LANES.min(kernel.depth - term);
            let scaled = head.query.read::<V>(query, term, count) * V::splat(kernel.scale);
            // An infinite scale must not turn the lanes beyond the row into NaN.
            let scaled = V::indices().if_less(V::splat(count as f32), scaled, V::zero());
            for (at, product) in products[..V::LANES].iter_mut().enumerate() {
                let key = head.key.at(first_key + at.min(scores.len() - 1), term);
                *product = f32::load::<V>(key, count).mul_add(scaled, *product);
            }
        }
        let mut total = V::zero();
        for &part in &transposed(products)[..V::LANES] {
            total = total + part;
        }
        let added = match head.mask {
            Some(Mask::Additive(mask)) => mask.read(query, first_key, scores.len()),
            Some(Mask::Bool(mask)) => mask.read(query, first_key, scores.len()),
            None => V::zero(),
        };
        (total + added).write(scores);
    }
}

/// Stores `VECTORS` vectors of the weighted sum of the values, times `factor`. Each has `count`
/// columns.
///
/// # Safety
/// As for [`run`], and those columns exist.
#[inline(always)]
unsafe fn mix<V: Vector, const VECTORS: usize>(
    head: &Head,
    query: usize,
    (first_column, count): (usize, usize),
    weights: &[f32],
    factor: V,
) {
    let mut totals = [V::zero(); VECTORS];
    for (block, weights) in weights.chunks(KEYS).enumerate() {
        let mut sums = [V::zero(); VECTORS];
        for (key, &weight) in (block * KEYS..).zip(weights) {
            let row = head.value.at(key, first_column);
            for (at, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                let values = unsafe { f32::load::<V>(row.add(at * V::LANES), count) };
                *sum = values.mul_add(V::splat(weight), *sum);
            }
        }
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = *total + sum;
        }
    }
    for (at, total) in totals.into_iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { head.result.write(query, first_column + at * V::LANES, count, total * factor) };
    }
}
