//! Pooling over one to three axes. Each function is generic over their number.

use core_tensor::{Pooling, Tensor};
use core_types::{Error, Result};

use super::Row;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::max_pool1d", max_pool::<1>),
    Row::all("aten::max_pool2d", max_pool::<2>),
    Row::all("aten::max_pool3d", max_pool::<3>),
    Row::all("aten::max_pool1d_with_indices", max_pool_with_indices::<1>),
    Row::all("aten::max_pool2d_with_indices", max_pool_with_indices::<2>),
    Row::all("aten::max_pool3d_with_indices", max_pool_with_indices::<3>),
    Row::all("aten::avg_pool1d", avg_pool::<1>),
    Row::all("aten::avg_pool2d", avg_pool::<2>),
    Row::all("aten::avg_pool3d", avg_pool::<3>),
    Row::all("aten::adaptive_avg_pool1d", adaptive_avg_pool::<1>),
    Row::all("aten::_adaptive_avg_pool2d", adaptive_avg_pool::<2>),
    Row::all("aten::_adaptive_avg_pool3d", adaptive_avg_pool::<3>),
    Row::all("aten::adaptive_max_pool1d", adaptive_max_pool::<1>),
    Row::all("aten::adaptive_max_pool2d", adaptive_max_pool::<2>),
    Row::all("aten::adaptive_max_pool3d", adaptive_max_pool::<3>),
];

fn max_pool<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    let options = max_options::<AXES>(call)?;
    batched::<AXES, 1>(call, |input| Ok([input.max_pool(&options)?]))
}

fn max_pool_with_indices<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    let options = max_options::<AXES>(call)?;
    batched::<AXES, 2>(call, |input| Ok(input.max_pool_with_indices(&options)?.into()))
}

fn avg_pool<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    let options = (options::<AXES>(call)?.ceil_mode(call.get_or(4, "ceil_mode", false)?))
        .count_include_pad(call.get_or(5, "count_include_pad", true)?)
        .divisor(call.get::<Option<i64>>(6, "divisor_override")?);
    batched::<AXES, 1>(call, |input| Ok([input.avg_pool(&options)?]))
}

fn adaptive_avg_pool<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    let sizes: Vec<usize> = call.get(1, "output_size")?;
    batched::<AXES, 1>(call, |input| Ok([input.adaptive_avg_pool(&sizes)?]))
}

fn adaptive_max_pool<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    let sizes: Vec<usize> = call.get(1, "output_size")?;
    batched::<AXES, 2>(call, |input| Ok(input.adaptive_max_pool_with_indices(&sizes)?.into()))
}

fn options<const AXES: usize>(call: &Call<'_>) -> Result<Pooling> {
    let size: Vec<usize> = call.get(1, "kernel_size")?;
    let stride = call.for_each_axis(2, "stride", AXES)?;
    let padding = call.for_each_axis(3, "padding", AXES)?;
    Ok((Pooling::new(&size).stride(stride.as_ref().unwrap_or(&size)))
        .padding(padding.as_deref().unwrap_or(&[0])))
}

fn max_options<const AXES: usize>(call: &Call<'_>) -> Result<Pooling> {
    let dilation = call.for_each_axis(4, "dilation", AXES)?;
    let options = options::<AXES>(call)?.dilation(dilation.as_deref().unwrap_or(&[1]));
    Ok(options.ceil_mode(call.get_or(5, "ceil_mode", false)?))
}

/// Pools the call's input, whose batch axis is optional.
fn batched<const AXES: usize, const RESULTS: usize>(
    call: &Call<'_>,
    pool: impl FnOnce(&Tensor) -> Result<[Tensor; RESULTS]>,
) -> Result<Value> {
    let input = call.tensor(0, "self")?;
    let results = match input.shape().len().checked_sub(AXES) {
        Some(2) => pool(input)?.into(),
        Some(1) => pool(&input.unsqueeze(0)?)?
            .iter()
            .map(|result| result.squeeze(0))
            .collect::<Result<Vec<_>>>()?,
        _ => {
            let (lowest, shape) = (AXES + 1, input.shape());
            let reason = format!("expected rank {lowest} or {}, got shape {shape:?}", lowest + 1);
            return Err(Error::invalid("self", reason));
        }
    };
    Ok(if RESULTS == 1 { results[0].clone().into() } else { results.into_iter().collect() })
}
