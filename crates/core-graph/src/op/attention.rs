//! Scaled dot-product attention, and its shape rule.

use core_types::{DType, Error, Result};

use crate::shape::{broadcast, check_broadcasts_to, check_same_size};
use crate::{DTypeSet, Shape, TensorType, check_same_dtype};

/// `softmax(scale * query * keyᵀ + mask) * value`.
///
/// Its inputs are a query of `[.., L, D]`, a key of `[.., S, D]` and a value of `[.., S, E]`, whose
/// batch axes broadcast, and perhaps a mask that broadcasts to `[.., L, S]`. A mask of `bool` adds
/// minus infinity where it is false. The result is `[.., L, E]`, and a row whose scores are all
/// minus infinity has weights of zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The factor of each dot product.
    pub scale: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
}

const NAME: &str = "attention";

pub(super) fn infer(
    operands @ [query, key, value]: [TensorType<'_>; 3],
    mask: Option<TensorType<'_>>,
) -> Result<(Shape, DType)> {
    let mut shape = Shape::new();
    for (role, operand) in ["query", "key", "value"].into_iter().zip(operands) {
        check_same_dtype(NAME, query.dtype, operand.dtype)?;
        let [batch @ .., _, _] = operand.shape else {
            let reason =
                format!("the {role} must have rank 2 or more, and has shape {:?}", operand.shape);
            return Err(Error::invalid(NAME, reason));
        };
        shape = broadcast(NAME, &shape, batch)?;
    }
    DTypeSet::Float.check(NAME, query.dtype)?;
    let [queries, keys, values] = operands.map(|operand| operand.shape.len() - 2);
    check_same_size(NAME, (query.shape, queries + 1), (key.shape, keys + 1))?;
    check_same_size(NAME, (key.shape, keys), (value.shape, values))?;
    shape.push(query.shape[queries]);
    if let Some(mask) = mask {
        if mask.dtype != DType::Bool && mask.dtype != query.dtype {
            let reason = format!("the mask must be bool or {}, and is {}", query.dtype, mask.dtype);
            return Err(Error::invalid(NAME, reason));
        }
        let scores: Shape = shape.iter().copied().chain([key.shape[keys]]).collect();
        check_broadcasts_to(NAME, "mask", mask.shape, &scores)?;
    }
    shape.push(value.shape[values + 1]);
    Ok((shape, query.dtype))
}
