//! Interpolation and grid sampling. A function that is generic is so over the number of spatial axes.

use core_tensor::{GridSampling, Interpolation, Tensor};
use core_types::{Error, Result};

use super::Row;
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::upsample_nearest1d", nearest::<1>),
    Row::all("aten::upsample_nearest2d", nearest::<2>),
    Row::all("aten::upsample_nearest3d", nearest::<3>),
    Row::all("aten::_upsample_nearest_exact1d", nearest_exact::<1>),
    Row::all("aten::_upsample_nearest_exact2d", nearest_exact::<2>),
    Row::all("aten::_upsample_nearest_exact3d", nearest_exact::<3>),
    Row::all("aten::upsample_linear1d", |call| blend::<1>(call, Interpolation::linear())),
    Row::all("aten::upsample_bilinear2d", |call| blend::<2>(call, Interpolation::linear())),
    Row::all("aten::upsample_trilinear3d", |call| blend::<3>(call, Interpolation::linear())),
    Row::all("aten::upsample_bicubic2d", |call| blend::<2>(call, Interpolation::cubic())),
    Row::all("aten::_upsample_bilinear2d_aa", |call| {
        blend::<2>(call, Interpolation::linear().antialias(true))
    }),
    Row::all("aten::_upsample_bicubic2d_aa", |call| {
        blend::<2>(call, Interpolation::cubic().antialias(true))
    }),
    Row::all("aten::grid_sampler_2d", grid_sampler::<2>),
    Row::all("aten::grid_sampler_3d", grid_sampler::<3>),
];

fn nearest<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    upsample::<AXES>(call, Interpolation::nearest(), 2)
}

fn nearest_exact<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    upsample::<AXES>(call, Interpolation::nearest_exact(), 2)
}

fn blend<const AXES: usize>(call: &Call<'_>, options: Interpolation) -> Result<Value> {
    upsample::<AXES>(call, options.align_corners(call.get_or(2, "align_corners", false)?), 3)
}

/// The scales start at argument `scales_at`. The `vec` overloads have one list of them, which may
/// stand in for the sizes, and the others have an argument for each axis.
fn upsample<const AXES: usize>(
    call: &Call<'_>,
    options: Interpolation,
    scales_at: usize,
) -> Result<Value> {
    let input = batch::<AXES>(call)?;
    let scales: Vec<f64> = match call.overload.starts_with("vec") {
        true => call.for_each_axis(scales_at, "scale_factors", AXES)?.unwrap_or_default(),
        false => (0..AXES)
            .map(|axis| call.get_or(scales_at + axis, "scales", 0.0))
            .collect::<Result<_>>()?,
    };
    let scaled = |(&size, scale): (&usize, &f64)| (size as f64 * scale) as usize;
    let sizes = match call.for_each_axis(1, "output_size", AXES)? {
        Some(sizes) => sizes,
        None if !scales.is_empty() => input.shape()[2..].iter().zip(&scales).map(scaled).collect(),
        None => return Err(Error::invalid("output_size", "it is needed unless there are scales")),
    };
    // PyTorch ignores a scale that is not positive.
    let scales: [f64; AXES] =
        std::array::from_fn(|axis| scales.get(axis).map_or(0.0, |scale| scale.max(0.0)));
    input.interpolate(&sizes, options.scale_factors(&scales)).map(Value::from)
}

fn grid_sampler<const AXES: usize>(call: &Call<'_>) -> Result<Value> {
    let unknown =
        |name, code: i64| Err(Error::invalid(name, format!("expected 0, 1 or 2, got {code}")));
    let options = match call.get_or(2, "interpolation_mode", 0)? {
        0 => GridSampling::linear(),
        1 => GridSampling::nearest(),
        2 => GridSampling::cubic(),
        code => return unknown("interpolation_mode", code),
    };
    let options = match call.get_or(3, "padding_mode", 0)? {
        0 => options,
        1 => options.border(),
        2 => options.reflection(),
        code => return unknown("padding_mode", code),
    };
    let options = options.align_corners(call.get_or(4, "align_corners", false)?);
    batch::<AXES>(call)?.grid_sample(call.tensor(1, "grid")?, options).map(Value::from)
}

/// The call's input, which must have a batch, channels and the spatial axes.
fn batch<'a, const AXES: usize>(call: &Call<'a>) -> Result<&'a Tensor> {
    let input = call.tensor(0, "input")?;
    if input.shape().len() != AXES + 2 {
        let reason = format!("expected rank {}, got shape {:?}", AXES + 2, input.shape());
        return Err(Error::invalid("input", reason));
    }
    Ok(input)
}
