//! Norms and softmax.

use core_graph::DTypeSet;
use core_tensor::{Axes, Tensor};
use core_types::{DType, Error, Result};

use super::Row;
use super::terms::{convert, working_dtype};
use super::views::axes_of;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::_log_softmax", |call| softmax(call, Tensor::log_softmax)),
    Row::only("aten::_native_batch_norm_legit", &["default", "out"], |call| {
        expect_training(call, 5, false)?;
        batch_norm(call, call.get(7, "eps")?)
    }),
    Row::only("aten::_native_batch_norm_legit", &["no_stats", "no_stats_out"], |call| {
        expect_training(call, 3, true)?;
        batch_norm_by_input(call, call.get(5, "eps")?)
    }),
    Row::all("aten::_native_batch_norm_legit_no_training", |call| {
        batch_norm(call, call.get(6, "eps")?)
    }),
    Row::all("aten::_softmax", |call| softmax(call, Tensor::softmax)),
    Row::all("aten::group_norm", |call| {
        let (groups, epsilon) = (call.get(1, "num_groups")?, call.get_or(4, "eps", 1e-5)?);
        with_affine(call, 2, |input, weight, bias| input.group_norm(groups, weight, bias, epsilon))
            .map(Into::into)
    }),
    Row::all("aten::layer_norm", |call| layer_norm(call).map(Into::into)),
    Row::all("aten::log_softmax", |call| softmax(call, Tensor::log_softmax)),
    Row::all("aten::native_group_norm", native_group_norm),
    Row::all("aten::native_layer_norm", native_layer_norm),
    Row::all("aten::rms_norm", rms_norm),
    Row::all("aten::softmax", |call| softmax(call, Tensor::softmax)),
];

/// The declared dtype is that which the argument `dtype` or `half_to_float` asks for.
fn softmax(call: &Call<'_>, function: fn(&Tensor, Axes) -> Result<Tensor>) -> Result<Value> {
    let input = convert(call.tensor(0, "input")?, call.declared()?.dtype)?;
    function(&input, axes_of(&input, "dim", &[call.get(1, "dim")?])?.into()).map(Into::into)
}

/// Calls `norm` on the input and on the optional weight and bias, which start at `position`.
fn with_affine(
    call: &Call<'_>,
    position: usize,
    norm: impl FnOnce(&Tensor, Option<&Tensor>, Option<&Tensor>) -> Result<Tensor>,
) -> Result<Tensor> {
    let affine = [call.get(position, "weight")?, call.get(position + 1, "bias")?];
    in_one_dtype(call.tensor(0, "input")?, affine, norm)
}

/// The weight and the bias may have a wider dtype than the input, and then so has the computation.
fn in_one_dtype(
    input: &Tensor,
    affine: [Option<&Tensor>; 2],
    norm: impl FnOnce(&Tensor, Option<&Tensor>, Option<&Tensor>) -> Result<Tensor>,
) -> Result<Tensor> {
    let is_mixed = affine.iter().flatten().any(|given| given.dtype() != input.dtype());
    let dtype = if is_mixed { working_dtype(input.dtype()) } else { input.dtype() };
    let [weight, bias] = affine.map(|given| given.map(|given| convert(given, dtype)).transpose());
    convert(&norm(&convert(input, dtype)?, weight?.as_ref(), bias?.as_ref())?, input.dtype())
}

/// The mean and the reciprocal of the standard deviation over the axes from `first` on, which stay
/// with size 1. Only training uses them, so nearly always they are dropped before they are computed.
fn statistics(input: &Tensor, first: usize, epsilon: f64) -> Result<[Tensor; 2]> {
    let axes = Axes::from(Vec::from_iter(first as isize..input.shape().len() as isize)).keep_dims();
    let values = convert(input, working_dtype(input.dtype()))?;
    let mean = values.mean(axes.clone())?;
    let distances = values.sub(&mean)?;
    Ok([mean, distances.mul(&distances)?.mean(axes)?.add(epsilon)?.rsqrt()?])
}

/// How many of the input's last axes the argument `normalized_shape` gives.
fn normalised_axes(call: &Call<'_>) -> Result<usize> {
    let (input, sizes) = (call.tensor(0, "input")?, call.get::<Vec<usize>>(1, "normalized_shape")?);
    if !input.shape().ends_with(&sizes) {
        let reason = format!("the input's shape {:?} does not end with {sizes:?}", input.shape());
        return Err(Error::invalid("normalized_shape", reason));
    }
    Ok(sizes.len())
}

fn layer_norm(call: &Call<'_>) -> Result<Tensor> {
    let (count, epsilon) = (normalised_axes(call)?, call.get_or(4, "eps", 1e-5)?);
    with_affine(call, 2, |input, weight, bias| input.layer_norm(count, weight, bias, epsilon))
}

fn native_layer_norm(call: &Call<'_>) -> Result<Value> {
    let (result, input) = (layer_norm(call)?, call.tensor(0, "input")?);
    let first = input.shape().len() - normalised_axes(call)?;
    let [mean, scale] = statistics(input, first, call.get(4, "eps")?)?;
    Ok(Value::from_iter([result, mean, scale]))
}

fn rms_norm(call: &Call<'_>) -> Result<Value> {
    let (input, count) = (call.tensor(0, "input")?, normalised_axes(call)?);
    let least = if input.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (affine, epsilon) = ([call.get(2, "weight")?, None], call.get_or(3, "eps", least)?);
    in_one_dtype(input, affine, |input, weight, _| input.rms_norm(count, weight, epsilon))
        .map(Into::into)
}

fn native_group_norm(call: &Call<'_>) -> Result<Value> {
    let (groups, epsilon) = (call.get(6, "group")?, call.get(7, "eps")?);
    let result = with_affine(call, 1, |input, weight, bias| {
        input.group_norm(groups, weight, bias, epsilon)
    })?;
    let (input, shape) = (call.tensor(0, "input")?, result.shape());
    let grouped = input.reshape(&[&[shape[0], groups, shape[1] / groups], &shape[2..]].concat())?;
    let [mean, scale] =
        statistics(&grouped, 2, epsilon)?.map(|each| each.reshape(&[shape[0], groups]));
    Ok(Value::from_iter([result, mean?, scale?]))
}

fn expect_training(call: &Call<'_>, position: usize, expected: bool) -> Result<()> {
    let reason = match call.get(position, "training")? {
        is_training if is_training == expected => return Ok(()),
        true => "running statistics cannot be updated; export the model after calling eval()",
        false => "a batch norm without running statistics must take them from its input",
    };
    Err(Error::invalid("training", reason))
}

fn channels(input: &Tensor) -> Result<usize> {
    Ok(input.shape()[input.layout().axis("batch_norm", 1)?])
}

/// A batch norm by running statistics. It is one product and one sum of the input, because that is
/// the pattern which is folded into the weights of a convolution.
fn batch_norm(call: &Call<'_>, epsilon: f64) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    DTypeSet::Float.check("batch_norm", input.dtype())?;
    let (dtype, channels) = (working_dtype(input.dtype()), channels(input)?);
    let mut shape = vec![1; input.shape().len() - 1];
    shape[0] = channels;
    let parameter = |position, name| {
        let given = call.tensor(position, name)?;
        if given.shape() != [channels] {
            let reason = format!("it must have shape [{channels}], and has {:?}", given.shape());
            return Err(Error::invalid(name, reason));
        }
        convert(given, dtype)?.reshape(&shape)
    };
    let mut scale = parameter(4, "running_var")?.add(epsilon)?.rsqrt()?;
    if call.get::<Option<&Tensor>>(1, "weight")?.is_some() {
        scale = scale.mul(parameter(1, "weight")?)?;
    }
    let moved = parameter(3, "running_mean")?.mul(&scale)?;
    let shift = match call.get::<Option<&Tensor>>(2, "bias")? {
        Some(_) => parameter(2, "bias")?.sub(moved)?,
        None => moved.neg()?,
    };
    let result = convert(&convert(input, dtype)?.mul(&scale)?.add(&shift)?, input.dtype())?;
    let nothing = Tensor::empty(&[0], input.dtype(), call.queue)?;
    Ok(Value::from_iter([result, nothing.clone(), nothing]))
}

/// A batch norm by the input's own statistics, which is how an instance norm is exported. With the
/// batch as one more axis of space, it is a group norm with a group for each channel.
fn batch_norm_by_input(call: &Call<'_>, epsilon: f64) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let channels = channels(input)?;
    let result = with_affine(call, 1, |input, weight, bias| {
        let planes = input.transpose(0, 1)?.unsqueeze(0)?;
        planes.group_norm(channels.max(1), weight, bias, epsilon)?.squeeze(0)?.transpose(0, 1)
    })?;
    let [mean, scale] = statistics(&input.transpose(0, 1)?, 1, epsilon)?;
    Ok(Value::from_iter([result, mean.reshape(&[channels])?, scale.reshape(&[channels])?]))
}
