//! Attention as matmuls and a softmax, for what the fused kernels do not take.

use std::ops::Range;

use core_graph::{Attention, Shape, compute_dtype};
use core_types::{DType, Layout, Queue, Result};

use super::widened;
use crate::{Axes, Tensor};

/// The queries are taken in blocks of about this many scores, which bounds the memory.
const BLOCK_SCORES: usize = 1 << 24;

/// The result is not empty, and there is at least one key.
pub(super) fn run(
    Attention { scale, is_causal }: Attention,
    [query, key, value]: [&Tensor; 3],
    mask: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    let (queue, dtype) = (result.queue(), compute_dtype(result.dtype()));
    let (batch, &[queries, _]) = result.shape().split_last_chunk().expect("it has matrices");
    let &[keys, depth] = key.shape().last_chunk().expect("it has matrices");
    let matrices = |size: [usize; 2]| Shape::from_iter(batch.iter().copied().chain(size));
    let query = widened(query)?.mul(scale)?.expand(&matrices([queries, depth]))?;
    let (key, value) = (widened(key)?.transpose(-1, -2)?, widened(value)?);
    let mask = mask.map(|mask| mask.expand(&matrices([queries, keys]))).transpose()?;

    let block = (BLOCK_SCORES / keys / batch.iter().product::<usize>()).max(1);
    for first in (0..queries).step_by(block) {
        let rows = first..queries.min(first + block);
        let rows_of = |tensor: &Tensor| tensor.slice(-2, rows.clone(), 1);
        let scores = rows_of(&query)?.matmul(&key)?;
        if let Some(mask) = &mask {
            scores.add_into(additive(&rows_of(mask)?, dtype)?, &scores)?;
        }
        if is_causal {
            visible(rows.clone(), keys, queue)?.where_cond_into(
                &scores,
                f64::NEG_INFINITY,
                &scores,
            )?;
        }
        let weights = scores.softmax(-1)?;
        let sees_nothing = scores.max(Axes::from(-1).keep_dims())?.eq(f64::NEG_INFINITY)?;
        sees_nothing.where_cond_into(0.0, &weights, &weights)?;
        if dtype == result.dtype() {
            weights.matmul_into(&value, &rows_of(result)?)?;
        } else {
            weights.matmul(&value)?.cast_into(&rows_of(result)?)?;
        }
    }
    Ok(())
}

/// What a mask adds to the scores, in `dtype`.
fn additive(mask: &Tensor, dtype: DType) -> Result<Tensor> {
    if mask.dtype() != DType::Bool {
        return widened(mask);
    }
    mask.where_cond(Tensor::full(&[], 0, dtype, mask.queue())?, f64::NEG_INFINITY)
}

/// Which keys each of these queries sees in causal attention. Each row is the one before it, moved
/// by one place, so all are views of one line.
fn visible(queries: Range<usize>, keys: usize, queue: &Queue) -> Result<Tensor> {
    let length = keys + queries.len() - 1;
    let line = Tensor::full(&[length], false, DType::Bool, queue)?;
    line.slice(0, ..queries.end.min(length), 1)?.fill(true)?;
    line.view(Layout::new(&[queries.len(), keys], &[-1, 1], queries.len() - 1)?)
}
