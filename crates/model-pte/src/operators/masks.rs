//! Operators on the elements where a mask is true.

use core_graph::check_dtype;
use core_graph::shape::broadcast;
use core_tensor::internal::require;
use core_tensor::{Order, Tensor};
use core_types::{DType, Layout, Result};

use super::Row;
use super::creation::expanded;
use super::indexing::{flattened, read_total};
use super::terms::convert;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::masked_scatter", masked_scatter),
    Row::all("aten::masked_select", masked_select),
    Row::all("aten::nonzero", nonzero),
];

/// The row-major positions of the true elements of a mask, which has `count` of them. A stable sort
/// puts them first, and in order.
pub(super) fn true_positions(mask: &Tensor, count: usize) -> Result<Tensor> {
    Ok(flattened(mask)?.top_k(count, 0, Order::Descending)?.1)
}

/// The input and the mask, broadcast to one shape.
fn input_and_mask(call: &Call<'_>) -> Result<[Tensor; 2]> {
    let (input, mask) = (call.tensor(0, "input")?, call.tensor(1, "mask")?);
    check_dtype("mask", DType::Bool, mask.dtype())?;
    let shape = broadcast("mask", input.shape(), mask.shape())?;
    Ok([expanded(input, &shape)?, expanded(mask, &shape)?])
}

fn masked_select(call: &Call<'_>) -> Result<Value> {
    let [input, mask] = input_and_mask(call)?;
    let positions = true_positions(&mask, read_total(call, &mask)?)?;
    flattened(&input)?.index_select(0, &positions).map(Into::into)
}

/// Each true element takes the next of the source, so the host need not know how many there are.
fn masked_scatter(call: &Call<'_>) -> Result<Value> {
    let ([input, mask], source) = (input_and_mask(call)?, flattened(call.tensor(2, "source")?)?);
    let available = source.shape()[0] as i64;
    let reason = format!("the mask has more true elements than the source's {available}");
    require("masked_scatter", &mask.sum(..)?.le(available)?, reason)?;
    if available == 0 {
        return Ok(input.into());
    }
    let positions = flattened(&mask)?.cumsum(0)?.sub(1)?.clamp(0, available - 1)?;
    let values = source.index_select(0, &positions)?.reshape(mask.shape())?;
    mask.where_cond(values, &input).map(Into::into)
}

fn nonzero(call: &Call<'_>) -> Result<Value> {
    let mask = convert(call.tensor(0, "input")?, DType::Bool)?;
    let positions = true_positions(&mask, read_total(call, &mask)?)?;
    let layout = Layout::contiguous(mask.shape())?;
    let table = |values: Vec<i64>| Tensor::from_slice(&values, &[values.len()], call.queue);
    let strides = table(layout.strides().iter().map(|&stride| stride as i64).collect())?;
    let sizes = table(layout.shape().iter().map(|&size| size as i64).collect())?;
    positions.unsqueeze(1)?.div(strides)?.rem(sizes).map(Into::into)
}
