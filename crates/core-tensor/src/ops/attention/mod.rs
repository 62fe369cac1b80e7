//! Scaled dot-product attention.

mod composed;
mod cpu;
pub(super) mod gpu;
mod options;
mod plan;

use core_graph::Op;
use core_types::{DType, Result};
use smallvec::SmallVec;

pub use self::options::Attention;
use self::plan::Plan;
use crate::{Tensor, ops};

impl Tensor {
    /// `softmax(scale * self * keyᵀ + mask) * value`, as PyTorch's `scaled_dot_product_attention`.
    ///
    /// The query is `[.., L, D]`, the key `[.., S, D]`, the value `[.., S, E]` and the result
    /// `[.., L, E]`. The batch axes broadcast, so heads can share keys and values. The mask
    /// broadcasts to `[.., L, S]`. It is added to the scores, or else it is of `bool` and true for
    /// the keys that take part. A query that sees no key gives zeros.
    ///
    /// ```
    /// use core_tensor::{Attention, DType, Queue, Tensor};
    ///
    /// let tokens = Tensor::zeros(&[1, 50, 6, 64], DType::F32, &Queue::cpu())?;
    /// let heads = tokens.transpose(1, 2)?;
    /// let mixed = heads.attention(&heads, &heads, None, Attention::new().causal())?;
    /// assert_eq!(mixed.shape(), [1, 6, 50, 64]);
    /// # Ok::<(), core_tensor::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the operands do not fit each other or are not floats, or memory runs out.
    pub fn attention(
        &self,
        key: &Self,
        value: &Self,
        mask: Option<&Self>,
        options: Attention,
    ) -> Result<Self> {
        attend([self, key, value], mask, options, None)
    }

    /// As [`attention`](Self::attention), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn attention_into(
        &self,
        key: &Self,
        value: &Self,
        mask: Option<&Self>,
        options: Attention,
        destination: &Self,
    ) -> Result<()> {
        attend([self, key, value], mask, options, Some(destination)).map(drop)
    }
}

fn attend(
    operands: [&Tensor; 3],
    mask: Option<&Tensor>,
    Attention { scale, is_causal }: Attention,
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    let depth = operands[0].shape().last().map_or(1, |&depth| depth.max(1));
    let scale = scale.unwrap_or_else(|| (depth as f64).sqrt().recip());
    let inputs: SmallVec<[_; 4]> = operands.into_iter().chain(mask).collect();
    ops::apply(&Op::Attention(core_graph::Attention { scale, is_causal }), &inputs, destination)
}

pub(super) fn run(
    attention: core_graph::Attention,
    inputs: &[&Tensor],
    result: &Tensor,
) -> Result<()> {
    let (operands, mask) = ([inputs[0], inputs[1], inputs[2]], inputs.get(3).copied());
    if inputs[2].layout().is_empty() {
        return result.fill(0);
    }
    if result.dtype() != DType::F64 && !inputs[0].layout().is_empty() {
        if result.device().is_cpu() {
            return cpu::run(attention, operands, mask, result);
        }
        let (plan, tensors) = Plan::new(attention, operands, mask, result)?;
        if gpu::run_if_suited(&plan, &tensors)? {
            return Ok(());
        }
    }
    composed::run(attention, operands, mask, result)
}

/// `tensor`, or a copy in `f32` if it has floats of 16 bits. The copy repeats its elements along the
/// same axes, so that shared keys and masks are not expanded in memory.
fn widened(tensor: &Tensor) -> Result<Tensor> {
    if !matches!(tensor.dtype(), DType::F16 | DType::BF16) {
        return Ok(tensor.clone());
    }
    let mut distinct = tensor.clone();
    for (axis, (&size, &stride)) in (0..).zip(tensor.shape().iter().zip(tensor.strides())) {
        if stride == 0 && size > 1 {
            distinct = distinct.slice(axis, ..1, 1)?;
        }
    }
    distinct.cast(DType::F32)?.expand(tensor.shape())
}
