//! Which elements each output of an interpolation blends, and by what weights.
//!
//! Coordinates are rounded where PyTorch rounds them. On a long axis that is more than the error of
//! the blend, and it decides which element is the nearest.

use core_graph::ResampleKind;
use core_types::{DType, Result};

use super::NAME;
use crate::Tensor;
use crate::ops::resample::Table;

/// The slope at distance 1 of the cubic filter, as in OpenCV.
pub(in crate::ops) const CUBIC_SLOPE: f64 = -0.75;
/// That of the antialiased one, as in Pillow.
const ANTIALIASED_CUBIC_SLOPE: f64 = -0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Filter {
    Nearest,
    NearestExact,
    Linear,
    Cubic,
}

/// How the outputs of an axis map to its inputs. Neither is empty.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub(super) input: usize,
    pub(super) output: usize,
    /// The caller's, or 0.
    pub(super) factor: f64,
    pub(super) align_corners: bool,
    /// Whether coordinates are `f64`, and not `f32`.
    pub(super) is_double: bool,
    /// Whether the result is one for which PyTorch has a routine of its own for nearest elements.
    pub(super) is_small_image: bool,
}

impl Mapping {
    fn round(self, coordinate: f64) -> f64 {
        if self.is_double { coordinate } else { f64::from(coordinate as f32) }
    }

    /// The distance between outputs, in inputs.
    fn scale(self) -> f64 {
        let ratio = |less: usize| {
            self.round((self.input - less) as f64) / self.round((self.output - less) as f64)
        };
        self.round(match self.align_corners {
            true if self.output == 1 => 0.0,
            true => ratio(1),
            false if self.factor > 0.0 => 1.0 / self.factor,
            false => ratio(0),
        })
    }

    /// Where the centre of an output lies, if those of the inputs are at whole numbers.
    fn centre(self, output: usize) -> f64 {
        let half = if self.align_corners { 0.0 } else { 0.5 };
        self.round(self.scale().mul_add(self.round(output as f64 + half), -half))
    }
}

impl Filter {
    pub(super) fn table(
        self,
        antialias: bool,
        mut mapping: Mapping,
        axis: (&Tensor, usize),
    ) -> Result<Table> {
        let ignores_factor_if_unchanged = match self {
            Self::Nearest => mapping.is_small_image,
            Self::NearestExact => false,
            Self::Linear => true,
            Self::Cubic => antialias || axis.0.dtype() == DType::U8,
        };
        if mapping.input == mapping.output && (ignores_factor_if_unchanged || mapping.factor == 0.0)
        {
            mapping = Mapping { factor: 0.0, is_double: true, ..mapping };
        }
        match self {
            Self::Nearest | Self::NearestExact => {
                nearest(self == Self::NearestExact, mapping, axis)
            }
            Self::Linear if antialias => antialiased(1.0, triangle, mapping, axis),
            Self::Cubic if antialias => {
                antialiased(2.0, |away| cubic(ANTIALIASED_CUBIC_SLOPE, away), mapping, axis)
            }
            Self::Linear => blend(1, triangle, mapping, axis),
            Self::Cubic => blend(2, |away| cubic(CUBIC_SLOPE, away), mapping, axis),
        }
    }
}

fn triangle(away: f64) -> f64 {
    (1.0 - away).max(0.0)
}

/// The weight that Keys' cubic convolution gives a tap at this distance.
#[inline(always)]
pub(in crate::ops) fn cubic(slope: f64, away: f64) -> f64 {
    if away <= 1.0 {
        ((slope + 2.0) * away - (slope + 3.0)) * away * away + 1.0
    } else if away < 2.0 {
        (((away - 5.0) * away + 8.0) * away - 4.0) * slope
    } else {
        0.0
    }
}

/// Picks the element at the start of each output, or at its centre if `is_exact`.
fn nearest(is_exact: bool, mapping: Mapping, axis: (&Tensor, usize)) -> Result<Table> {
    let (Mapping { input, output: outputs, is_small_image, .. }, scale) =
        (mapping, mapping.scale());
    let mut table = Table::new((NAME, ResampleKind::Maximum), axis, outputs, 1)?;
    for output in 0..outputs {
        let coordinate = match (is_exact, is_small_image) {
            (false, true) if outputs == 2 * input => output as f64 / 2.0,
            (false, _) => output as f64 * scale,
            (true, true) => (output as f64 + 0.5) * scale,
            (true, false) => mapping.centre(output) + 0.5,
        };
        // PyTorch rounds even an `f64` to `f32` here. That is harmless while whole numbers are exact.
        let is_exact_in_single = coordinate < f64::from(1 << f32::MANTISSA_DIGITS);
        let index = if is_exact_in_single {
            coordinate as f32 as usize
        } else {
            mapping.round(coordinate) as usize
        };
        table.push(index.min(input - 1), 1);
    }
    Ok(table)
}

/// Blends `radius` elements on each side of an output's centre. The border repeats.
fn blend(
    radius: usize,
    weight: fn(f64) -> f64,
    mapping: Mapping,
    axis: (&Tensor, usize),
) -> Result<Table> {
    let mut table = Table::new((NAME, ResampleKind::Weighted), axis, mapping.output, 2 * radius)?;
    let (last, radius) = (mapping.input as isize - 1, radius as isize);
    for output in 0..mapping.output {
        let centre = mapping.centre(output).max(if radius == 1 { 0.0 } else { -1.0 });
        let whole = (centre.floor() as isize).min(last);
        let fraction = (centre - whole as f64).clamp(0.0, 1.0);
        let (index, mut weights) = (|tap: isize| (whole + tap).clamp(0, last) as usize, [0.0; 4]);
        let first = index(1 - radius);
        for tap in 1 - radius..=radius {
            weights[index(tap) - first] += weight((tap as f64 - fraction).abs());
        }
        table.push_weighted(first, weights[..=index(radius) - first].iter().copied());
    }
    Ok(table)
}

/// Stretches a filter of this radius over all the elements that an output covers. At the border the
/// weights that remain are scaled to sum to 1.
fn antialiased(
    radius: f64,
    weight: fn(f64) -> f64,
    mapping: Mapping,
    axis: (&Tensor, usize),
) -> Result<Table> {
    let (Mapping { input, output, .. }, scale) = (mapping, mapping.scale());
    let stretch = scale.max(1.0);
    let (radius, taps) = (radius * stretch, (2.0 * (radius * stretch).ceil() + 1.0) as usize);
    let mut table = Table::new((NAME, ResampleKind::Weighted), axis, output, taps)?;
    for output in 0..output {
        let centre = mapping.round(scale * (output as f64 + 0.5));
        let first = ((centre - radius + 0.5) as usize).min(input - 1);
        let end = ((centre + radius + 0.5) as usize)
            .clamp(first + 1, first.saturating_add(taps).min(input));
        let weights =
            (first..end).map(|index| weight(((index as f64 + 0.5 - centre) / stretch).abs()));
        let total: f64 = weights.clone().sum();
        table.push_weighted(
            first,
            weights.map(|weight| if total == 0.0 { weight } else { weight / total }),
        );
    }
    Ok(table)
}
