//! Resizing the spatial axes of a tensor.

pub(super) mod filters;

use core_graph::DTypeSet;
use core_types::{DType, Error, Result};

use self::filters::{Filter, Mapping};
use super::resample;
use super::window::axis::{PerAxis, per_axis, result_shape, spatial};
use crate::Tensor;
use crate::destination::resolve;

const NAME: &str = "interpolate";
/// PyTorch takes an image for small if its height and its width add up to no more than this.
const SMALL_IMAGE: usize = 128;

/// The options of [`Tensor::interpolate`].
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Interpolation {
    filter: Filter,
    align_corners: bool,
    antialias: bool,
    scale_factors: PerAxis<f64>,
}

impl Interpolation {
    fn new(filter: Filter) -> Self {
        Self {
            filter,
            align_corners: false,
            antialias: false,
            scale_factors: PerAxis::from_slice(&[0.0]),
        }
    }

    /// The element at each output's start, as PyTorch's `nearest`.
    pub fn nearest() -> Self {
        Self::new(Filter::Nearest)
    }

    /// The element at each output's centre, as PyTorch's `nearest-exact`.
    pub fn nearest_exact() -> Self {
        Self::new(Filter::NearestExact)
    }

    /// Linear interpolation along each axis: PyTorch's `linear`, `bilinear` and `trilinear`.
    pub fn linear() -> Self {
        Self::new(Filter::Linear)
    }

    /// Cubic interpolation along each axis, as PyTorch's `bicubic`.
    pub fn cubic() -> Self {
        Self::new(Filter::Cubic)
    }

    /// Whether the centres of the outermost elements coincide, and not their outer edges. It is for
    /// linear and cubic interpolation.
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }

    /// Whether the filter widens as an axis shrinks, as Pillow's do. It is for linear and cubic
    /// interpolation.
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// Maps coordinates by these factors, one for all axes or one for each, unless the corners are
    /// aligned. A factor of 0, the default, stands for the ratio of the sizes.
    pub fn scale_factors(self, factors: &[f64]) -> Self {
        Self { scale_factors: factors.into(), ..self }
    }
}

impl Tensor {
    /// Resizes the one to three axes that follow the batch and the channels, as PyTorch's
    /// `interpolate` does. `sizes` has one size for all of them, or a size for each.
    ///
    /// The nearest element can be of any real dtype. Other filters take floats, or `u8`, which is
    /// rounded after each axis.
    ///
    /// # Errors
    /// If a spatial axis is or would be empty, the options do not suit each other or the dtype, or
    /// memory runs out.
    pub fn interpolate(&self, sizes: &[usize], options: Interpolation) -> Result<Self> {
        interpolate(self, sizes, options, None)
    }

    /// As [`interpolate`](Self::interpolate), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn interpolate_into(
        &self,
        sizes: &[usize],
        options: Interpolation,
        destination: &Self,
    ) -> Result<()> {
        interpolate(self, sizes, options, Some(destination)).map(drop)
    }
}

fn interpolate(
    input: &Tensor,
    sizes: &[usize],
    Interpolation { filter, align_corners, antialias, scale_factors }: Interpolation,
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    let (shape, dtype) = (input.shape(), input.dtype());
    let given = spatial(NAME, shape)?;
    let sizes = per_axis(NAME, "sizes", sizes, given.len())?;
    let factors = per_axis(NAME, "scale factors", &scale_factors, given.len())?;
    let refuse = |reason: String| Err(Error::invalid(NAME, reason));
    let blends = matches!(filter, Filter::Linear | Filter::Cubic);
    if given.contains(&0) || sizes.contains(&0) {
        return refuse(format!(
            "it cannot resize {given:?} to {sizes:?}: every size must be at least 1"
        ));
    }
    if !blends && (align_corners || antialias) {
        return refuse("only linear and cubic interpolation align corners or antialias".into());
    }
    if !factors.iter().all(|&factor| factor == 0.0 || (1e-18..=1e18).contains(&factor)) {
        return refuse(format!("the scale factors {factors:?} must be from 1e-18 to 1e18"));
    }
    let accepted = if blends && dtype != DType::U8 { DTypeSet::Float } else { DTypeSet::Ordered };
    accepted.check(NAME, dtype)?;
    let shape = result_shape(shape[0], shape[1], sizes.iter().copied());
    let result = resolve(NAME, destination, (&shape, dtype), &[input])?;
    if result.layout().is_empty() {
        return Ok(result);
    }

    let is_fixed_point = blends && dtype == DType::U8;
    let is_small_image = !blends && sizes.len() == 2 && sizes[0] + sizes[1] <= SMALL_IMAGE;
    let is_double = is_fixed_point || dtype == DType::F64 && !is_small_image;
    let table = |at: usize| {
        let mapping = Mapping {
            input: given[at],
            output: sizes[at],
            factor: factors[at],
            align_corners,
            is_double,
            is_small_image,
        };
        let mut table = filter.table(antialias, mapping, (input, at + 2))?;
        if is_fixed_point {
            table.round_weights();
        }
        Ok(table)
    };
    let tables = (0..given.len()).map(table).collect::<Result<Vec<_>>>()?;
    // Each pass rounds a `u8`, so there the order must be PyTorch's.
    let tables = if is_fixed_point {
        tables.into_iter().rev().collect()
    } else {
        resample::cheapest_order(tables)
    };
    resample::chain(tables, input, &result).map(|()| result)
}
