//! Attention that the exporter has kept as one operator.

use core_tensor::{Attention, Tensor};
use core_types::{DType, Error, Result};

use super::Row;
use super::creation::progression;
use super::terms::{Literal, convert, working_dtype};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::scaled_dot_product_attention", scaled_dot_product_attention),
    Row::all("llama::custom_sdpa", custom_sdpa),
];

fn operands<'a>(call: &Call<'a>) -> Result<[&'a Tensor; 3]> {
    Ok([call.tensor(0, "query")?, call.tensor(1, "key")?, call.tensor(2, "value")?])
}

/// The scale, and whether it is causal. `position` is that of the dropout, which those two follow.
fn options(call: &Call<'_>, position: usize) -> Result<(Attention, bool)> {
    if call.get_or(position, "dropout_p", 0.0)? != 0.0 {
        return Err(Error::invalid("dropout_p", "dropout is for training, so it must be 0"));
    }
    let scale: Option<f64> = call.get(position + 2, "scale")?;
    let options = scale.map_or(Attention::new(), |scale| Attention::new().scale(scale));
    Ok((options, call.get_or(position + 1, "is_causal", false)?))
}

fn scaled_dot_product_attention(call: &Call<'_>) -> Result<Value> {
    let (operands, mask) = (operands(call)?, call.get(3, "attn_mask")?);
    let (options, is_causal) = options(call, 4)?;
    let attend = if call.get_or(7, "enable_gqa", false)? { attend_in_groups } else { attend };
    attend(operands, mask, if is_causal { options.causal() } else { options }).map(Into::into)
}

/// ExecuTorch's attention for language models, on `[batch, position, head, depth]`. Without a mask,
/// the queries are at the positions from `start_pos` on, and the cache is filled only that far.
fn custom_sdpa(call: &Call<'_>) -> Result<Value> {
    let [query, key, value] = operands(call)?.map(|operand| operand.permute(&[0, 2, 1, 3]));
    let (query, mut key, mut value) = (query?, key?, value?);
    let (start, queries) = (call.get::<usize>(3, "start_pos")?, query.shape()[2]);
    let mut mask = call.get::<Option<&Tensor>>(4, "attn_mask")?.cloned();
    let (mut options, is_causal) = options(call, 5)?;
    if mask.is_some() && is_causal {
        return Err(Error::invalid("is_causal", "it cannot be combined with a mask"));
    } else if mask.is_none() {
        let end = start.saturating_add(queries);
        (key, value) = (key.slice(2, ..end, 1)?, value.slice(2, ..end, 1)?);
    }
    if is_causal && start == 0 {
        options = options.causal();
    } else if is_causal && queries > 1 {
        let positions =
            progression(Literal::Int(0), Literal::Int(1), start + queries, DType::I64, call.queue)?;
        mask = Some(positions.le(positions.slice(0, start.., 1)?.unsqueeze(1)?)?);
    }
    attend_in_groups([&query, &key, &value], mask.as_ref(), options)?
        .transpose(1, 2)
        .map(Into::into)
}

/// The mask may have a wider dtype than the query, and then so has the computation.
fn attend(operands: [&Tensor; 3], mask: Option<&Tensor>, options: Attention) -> Result<Tensor> {
    let ([query, key, value], dtype) = (operands, operands[0].dtype());
    let Some(mask) = mask.filter(|mask| mask.dtype().is_float() && mask.dtype() != dtype) else {
        return query.attention(key, value, mask, options);
    };
    let wide = working_dtype(dtype);
    let [query, key, value, mask] = [query, key, value, mask].map(|each| convert(each, wide));
    convert(&query?.attention(&key?, &value?, Some(&mask?), options)?, dtype)
}

/// Grouped-query attention: each head of the key and the value serves a run of the query's heads.
/// The runs get an axis of their own, along which the key and the value broadcast.
fn attend_in_groups(
    operands: [&Tensor; 3],
    mask: Option<&Tensor>,
    options: Attention,
) -> Result<Tensor> {
    let heads_of = |tensor: &Tensor| tensor.shape().iter().rev().nth(2).copied().unwrap_or(1);
    let [heads, groups, _] = operands.map(heads_of);
    if groups == heads || groups == 1 {
        return attend(operands, mask, options);
    } else if groups == 0 || !heads.is_multiple_of(groups) {
        let reason = format!("its {groups} heads cannot be shared among the query's {heads}");
        return Err(Error::invalid("key", reason));
    }
    let split = |tensor: &Tensor| match tensor.shape() {
        [batch @ .., size, rows, columns] if *size == heads => {
            tensor.reshape(&[batch, &[groups, heads / groups, *rows, *columns]].concat())
        }
        [_, _, _, ..] => tensor.unsqueeze(-3),
        _ => Ok(tensor.clone()),
    };
    let ([query, key, value], mask) = (operands.map(split), mask.map(split).transpose()?);
    let result = attend([&query?, &key?, &value?], mask.as_ref(), options)?;
    let (batch, &[_, _, rows, columns]) =
        result.shape().split_last_chunk().expect("the key has four axes");
    result.reshape(&[batch, &[heads, rows, columns]].concat())
}
