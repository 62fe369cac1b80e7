//! Interpolation and grid sampling.

use core_tensor::{GridSampling, Interpolation, Tensor as Core};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::Sizes;
use crate::arguments::{GivenTensor, at_most, choose, parameter};
use crate::operations::{Object, Out, either_form};

/// One factor for all the spatial axes, or a factor for each.
pub(crate) struct Factors(Vec<f64>);

parameter!(Factors, "float | Sequence[float]", |object| match object.len() {
    Ok(_) => at_most(core_types::MAX_RANK, &object).map(Self),
    Err(_) => Ok(Self(vec![object.extract()?])),
});

fn refuse<T>(reason: impl std::fmt::Display) -> PyResult<T> {
    Err(PyValueError::new_err(format!("interpolate: {reason}")))
}

fn scaled(spatial: &[usize], factors: &[f64]) -> PyResult<Vec<usize>> {
    if factors.len() != 1 && factors.len() != spatial.len() {
        return refuse(format!("the factors {factors:?} do not fit the sizes {spatial:?}"));
    }
    let pairs = spatial.iter().zip(factors.iter().cycle());
    Ok(pairs.map(|(&size, factor)| (size as f64 * factor) as usize).collect())
}

/// Resizes the axes that follow the batch and the channels, as in PyTorch.
#[pyfunction]
#[pyo3(signature = (
    x, size = None, scale_factor = None,
    mode: "Literal['nearest', 'nearest-exact', 'linear', 'bilinear', 'trilinear', 'bicubic', 'area']" = "nearest",
    align_corners = None, recompute_scale_factor = None, antialias = false, *, out = None,
) -> "Tensor")]
#[expect(clippy::too_many_arguments, reason = "they are PyTorch's")]
pub(crate) fn interpolate<'py>(
    x: GivenTensor<'py>,
    size: Option<Sizes>,
    scale_factor: Option<Factors>,
    mode: &str,
    align_corners: Option<bool>,
    recompute_scale_factor: Option<bool>,
    antialias: bool,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, x, align_corners) = (x.object.py(), &*x, align_corners.unwrap_or_default());
    // The filter of each mode, and the rank that its name implies.
    type Mode = (Option<fn() -> Interpolation>, Option<usize>);
    let modes: [(&str, Mode); 7] = [
        ("nearest", (Some(Interpolation::nearest), None)),
        ("nearest-exact", (Some(Interpolation::nearest_exact), None)),
        ("linear", (Some(Interpolation::linear), Some(3))),
        ("bilinear", (Some(Interpolation::linear), Some(4))),
        ("trilinear", (Some(Interpolation::linear), Some(5))),
        ("bicubic", (Some(Interpolation::cubic), Some(4))),
        ("area", (None, None)),
    ];
    let ((filter, rank), shape) = (choose("mode", mode, &modes)?, x.shape());
    if let Some(rank) = rank.filter(|&rank| rank != shape.len()) {
        return refuse(format!("mode {mode:?} needs rank {rank}, got shape {shape:?}"));
    }
    let sizes = &match (size, &scale_factor) {
        (Some(size), None) => size.0,
        (None, Some(factors)) => scaled(shape.get(2..).unwrap_or_default(), &factors.0)?,
        _ => return refuse("give either size or scale_factor"),
    };
    let Some(filter) = filter else {
        if align_corners || antialias {
            return refuse("mode \"area\" cannot align corners or antialias");
        }
        return either_form!(
            py,
            out,
            Core::adaptive_avg_pool,
            Core::adaptive_avg_pool_into,
            x,
            sizes
        );
    };
    let options = filter().align_corners(align_corners).antialias(antialias);
    let options = match scale_factor.filter(|_| recompute_scale_factor != Some(true)) {
        Some(factors) => options.scale_factors(&factors.0),
        None => options,
    };
    either_form!(py, out, Core::interpolate, Core::interpolate_into, x, sizes, options)
}

/// Samples images or volumes at the points of a grid, which are from -1 to 1, as in PyTorch.
#[pyfunction]
#[pyo3(signature = (
    x, grid, mode: "Literal['bilinear', 'nearest', 'bicubic']" = "bilinear",
    padding_mode: "Literal['zeros', 'border', 'reflection']" = "zeros",
    align_corners = None, *, out = None,
) -> "Tensor")]
pub(crate) fn grid_sample<'py>(
    x: GivenTensor<'py>,
    grid: GivenTensor<'py>,
    mode: &str,
    padding_mode: &str,
    align_corners: Option<bool>,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let modes = [
        ("bilinear", GridSampling::linear()),
        ("nearest", GridSampling::nearest()),
        ("bicubic", GridSampling::cubic()),
    ];
    let options = choose("mode", mode, &modes)?.align_corners(align_corners.unwrap_or_default());
    let paddings =
        [("zeros", options), ("border", options.border()), ("reflection", options.reflection())];
    let (py, x, grid, options) =
        (x.object.py(), &*x, &*grid, choose("padding_mode", padding_mode, &paddings)?);
    either_form!(py, out, Core::grid_sample, Core::grid_sample_into, x, grid, options)
}
