//! The activation functions of networks.

use core_graph::Function;
use core_tensor::Tensor;
use core_types::{Error, Result};

use super::Row;
use super::elementwise::{clamped, function};
use super::terms::{Literal, Term, convert, in_floats};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::elu", elu),
    Row::all("aten::gelu", gelu),
    Row::all("aten::glu", glu),
    Row::all("aten::hardshrink", hardshrink),
    Row::all("aten::hardsigmoid", |call| formula(call, |x| x.add(3)?.clamp(0, 6)?.div(6))),
    Row::all("aten::hardswish", |call| function(call, Function::Hardswish)),
    Row::all("aten::hardtanh", hardtanh),
    Row::all("aten::leaky_relu", leaky_relu),
    Row::all("aten::logit", logit),
    Row::all("aten::prelu", prelu),
    Row::all("aten::relu", |call| function(call, Function::Relu)),
    Row::all("aten::sigmoid", |call| function(call, Function::Sigmoid)),
    Row::all("aten::silu", |call| function(call, Function::Silu)),
];

fn formula(call: &Call<'_>, steps: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Value> {
    in_floats(call.tensor(0, "input")?, steps).map(Into::into)
}

fn elu(call: &Call<'_>) -> Result<Value> {
    let alpha = call.get_or(1, "alpha", 1.0)?;
    let (scale, input_scale) = (call.get_or(2, "scale", 1.0)?, call.get_or(3, "input_scale", 1.0)?);
    formula(call, |x| {
        x.gt(0)?.where_cond(x.mul(scale)?, x.mul(input_scale)?.expm1()?.mul(alpha * scale)?)
    })
}

fn gelu(call: &Call<'_>) -> Result<Value> {
    match call.get_or(1, "approximate", "none")? {
        "none" => function(call, Function::Gelu),
        "tanh" => function(call, Function::GeluTanh),
        other => {
            let reason = format!("expected \"none\" or \"tanh\", got {other:?}");
            Err(Error::invalid("approximate", reason))
        }
    }
}

fn glu(call: &Call<'_>) -> Result<Value> {
    let axis = call.get_or(1, "dim", -1)?;
    formula(call, |x| {
        let size = x.shape()[x.layout().axis("dim", axis)?];
        if !size.is_multiple_of(2) {
            return Err(Error::invalid("dim", format!("its size must be even, and is {size}")));
        }
        x.slice(axis, ..size / 2, 1)?.mul(x.slice(axis, size / 2.., 1)?.sigmoid()?)
    })
}

fn hardshrink(call: &Call<'_>) -> Result<Value> {
    let (input, bound) = (call.tensor(0, "input")?, call.get_or(1, "lambd", 0.5)?);
    input.abs()?.le(bound)?.where_cond(0, input).map(Into::into)
}

/// Unlike those of `clamp`, its bounds never promote the input.
fn hardtanh(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let bound = |position, name, default| {
        let bound = call.get_or(position, name, Literal::Int(default))?;
        let bound = if input.dtype().is_float() { bound } else { Literal::Int(bound.to_i64()) };
        Ok::<_, Error>(Some(Term::Number(bound)))
    };
    clamped(input, bound(1, "min_val", -1)?, bound(2, "max_val", 1)?).map(Into::into)
}

fn leaky_relu(call: &Call<'_>) -> Result<Value> {
    let slope = call.get_or(1, "negative_slope", 0.01)?;
    call.tensor(0, "input")?.leaky_relu(slope).map(Into::into)
}

fn logit(call: &Call<'_>) -> Result<Value> {
    let epsilon = call.get::<Option<f64>>(1, "eps")?.filter(|&epsilon| epsilon >= 0.0);
    formula(call, |x| {
        let x = epsilon.map_or_else(|| Ok(x.clone()), |low| x.clamp(low, 1.0 - low))?;
        x.div(x.neg()?.add(1)?)?.log()
    })
}

/// It has one slope, or one for each index of axis 1.
fn prelu(call: &Call<'_>) -> Result<Value> {
    let (input, slopes) = (call.tensor(0, "input")?, call.tensor(1, "weight")?);
    let mut shape = vec![1; input.shape().len()];
    if let Some(channels) = shape.get_mut(1) {
        *channels = slopes.layout().element_count();
    }
    let slopes = convert(slopes, input.dtype())?.reshape(&shape)?;
    input.leaky_relu(slopes.expand(input.shape())?).map(Into::into)
}
