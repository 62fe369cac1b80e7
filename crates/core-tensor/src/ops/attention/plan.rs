//! Attention as a walk over its batch, and the sizes and strides of one head.

use core_graph::Attention;
use core_types::{DType, Result};

use crate::Tensor;
use crate::walk::{Axis, Walk, broadcast_stride};

/// What the fused kernels are given. Its operands are the result, the query, the key, the value and
/// the mask. No size is zero.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) attention: Attention,
    pub(super) batch: Walk<5>,
    /// L, S, D and E.
    pub(super) queries: usize,
    pub(super) keys: usize,
    pub(super) depth: usize,
    pub(super) columns: usize,
    /// Between each operand's rows, and between its columns.
    pub(super) strides: [[isize; 2]; 5],
    pub(super) mask_dtype: Option<DType>,
}

impl Plan {
    /// Also returns the operands, trimmed. The query stands in for an absent mask.
    pub(super) fn new(
        attention: Attention,
        [query, key, value]: [&Tensor; 3],
        mask: Option<&Tensor>,
        result: &Tensor,
    ) -> Result<(Self, [Tensor; 5])> {
        let [written, query, key, value, masking] =
            [result, query, key, value, mask.unwrap_or(query)].map(Tensor::trimmed);
        let tensors = [written?, query?, key?, value?, masking?];
        let layouts = tensors.each_ref().map(Tensor::layout);
        let batch = result.shape().iter().rev().enumerate().skip(2).map(|(from_end, &size)| Axis {
            size,
            strides: layouts.map(|layout| broadcast_stride(layout, from_end)),
        });
        let [[queries, columns], [keys, depth]] =
            [0, 2].map(|operand| *layouts[operand].shape().last_chunk().expect("it has matrices"));
        let plan = Self {
            attention,
            batch: Walk::new(batch, layouts.map(|layout| layout.offset() as isize)),
            queries,
            keys,
            depth,
            columns,
            strides: layouts
                .map(|layout| [1, 0].map(|from_end| broadcast_stride(layout, from_end))),
            mask_dtype: mask.map(Tensor::dtype),
        };
        tracing::trace!(?plan, "attention");
        Ok((plan, tensors))
    }
}
