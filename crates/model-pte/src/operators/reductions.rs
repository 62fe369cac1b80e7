//! Sums, extremes and moments.

use core_tensor::{Axes, Tensor};
use core_types::{DType, Result};

use super::Row;
use super::terms::{convert, working_dtype};
use super::views::axes_of;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::amax", |call| over_axes(call, Tensor::max)),
    Row::all("aten::amin", |call| over_axes(call, Tensor::min)),
    Row::all("aten::any", any),
    Row::all("aten::argmax", |call| over_axes(call, Tensor::argmax)),
    Row::all("aten::argmin", |call| over_axes(call, Tensor::argmin)),
    Row::only("aten::max", &["default", "unary_out"], |call| over_axes(call, Tensor::max)),
    Row::only("aten::max", &["dim", "dim_max"], |call| {
        Ok(Value::List(vec![over_axes(call, Tensor::max)?, over_axes(call, Tensor::argmax)?]))
    }),
    Row::only("aten::mean", &["default", "dtype_out"], |call| {
        summand(call)?.mean(..).map(Into::into)
    }),
    Row::only("aten::mean", &["dim", "out"], |call| {
        summand(call)?.mean(axes(call, listed_axes(call)?, 2)?).map(Into::into)
    }),
    Row::only("aten::min", &["default", "unary_out"], |call| over_axes(call, Tensor::min)),
    Row::only("aten::min", &["dim", "dim_min"], |call| {
        Ok(Value::List(vec![over_axes(call, Tensor::min)?, over_axes(call, Tensor::argmin)?]))
    }),
    Row::only("aten::sum", &["dim_IntList", "IntList_out"], |call| {
        summand(call)?.sum(axes(call, listed_axes(call)?, 2)?).map(Into::into)
    }),
    Row::only("aten::var", &["correction", "correction_out", "dim", "out"], |call| {
        let [variance, _] = moments(call)?;
        Ok(variance.into())
    }),
    Row::only("aten::var_mean", &["correction", "correction_out"], |call| {
        moments(call).map(Value::from_iter)
    }),
];

/// The axes in the argument `dim`. No list, or an empty one, stands for all.
pub(super) fn listed_axes(call: &Call<'_>) -> Result<Vec<isize>> {
    let input = call.tensor(0, "input")?;
    match call.get_or(1, "dim", Vec::new())? {
        listed if listed.is_empty() => Ok((0..input.shape().len() as isize).collect()),
        listed => axes_of(input, "dim", &listed),
    }
}

/// `position` is that of the argument `keepdim`.
pub(super) fn axes(call: &Call<'_>, listed: Vec<isize>, position: usize) -> Result<Axes> {
    let axes = Axes::from(listed);
    Ok(if call.get_or(position, "keepdim", false)? { axes.keep_dims() } else { axes })
}

fn over_axes(call: &Call<'_>, reduce: fn(&Tensor, Axes) -> Result<Tensor>) -> Result<Value> {
    reduce(call.tensor(0, "input")?, axes(call, listed_axes(call)?, 2)?).map(Into::into)
}

/// The input in the dtype of the result. Integers are summed as `i64` without that cast.
pub(super) fn summand(call: &Call<'_>) -> Result<Tensor> {
    let (input, dtype) = (call.tensor(0, "input")?, call.declared()?.dtype);
    let is_exact = dtype.is_integer() && !input.dtype().real().is_float();
    if is_exact { Ok(input.clone()) } else { convert(input, dtype) }
}

fn any(call: &Call<'_>) -> Result<Value> {
    let truths = convert(call.tensor(0, "input")?, DType::Bool)?;
    // Here an empty list stands for no axes.
    if call.get::<Option<Vec<isize>>>(1, "dim")?.is_some_and(|listed| listed.is_empty()) {
        return Ok(truths.into());
    }
    let axes = axes(call, listed_axes(call)?, 2)?;
    if truths.layout().is_empty() { truths.sum(axes)?.ne(0) } else { truths.max(axes) }
        .map(Into::into)
}

/// The variance and the mean. The older overload's `unbiased` is a correction of 1 or 0.
fn moments(call: &Call<'_>) -> Result<[Tensor; 2]> {
    let (input, listed) = (call.tensor(0, "input")?, listed_axes(call)?);
    let count: f64 = listed.iter().map(|&axis| input.shape()[axis as usize] as f64).product();
    let freedom = (count - call.get_or(2, "correction", 1.0)?).max(0.0);
    let values = convert(input, working_dtype(input.dtype()))?;
    let mean = values.mean(Axes::from(listed.clone()).keep_dims())?;
    let distances = values.sub(&mean)?.abs()?;
    let variance = distances.mul(&distances)?.sum(axes(call, listed, 3)?)?.div(freedom)?;
    let mean = convert(&mean.reshape(variance.shape())?, input.dtype())?;
    Ok([convert(&variance, input.dtype().real())?, mean])
}
