//! Sampling images or volumes at the points of a grid.

use core_types::{DType, Result};

use crate::shape::mismatch;
use crate::{DTypeSet, Shape, TensorType, check_same_dtype};

/// What lies outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// Zeros.
    Zeros,
    /// The nearest element of the border.
    Border,
    /// The input, mirrored at -1 and at 1.
    Reflection,
}

/// Its inputs are `[batch, channels, ..]` with two or three more axes, and a grid of
/// `[batch, .., coordinates]`. A point's coordinates start with that of the last axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GridSample {
    /// How many elements along each axis a point blends: 1 for the nearest, 2 for linear
    /// interpolation, and 4 for cubic.
    pub taps: usize,
    /// What points beyond the input see.
    pub outside: Outside,
    /// Whether -1 and 1 are the centres of the outermost elements, and not their outer edges.
    pub align_corners: bool,
}

impl GridSample {
    pub(super) fn infer(input: TensorType<'_>, grid: TensorType<'_>) -> Result<(Shape, DType)> {
        check_same_dtype("grid_sample", input.dtype, grid.dtype)?;
        DTypeSet::Float.check("grid_sample", input.dtype)?;
        let rank = input.shape.len();
        let reason = if !(4..=5).contains(&rank) || grid.shape.len() != rank {
            "both must have rank 4, or both rank 5".into()
        } else if grid.shape[0] != input.shape[0] {
            "their batches differ".into()
        } else if grid.shape[rank - 1] != rank - 2 {
            format!("the grid's last axis must hold {} coordinates", rank - 2)
        } else if input.shape[2..].contains(&0) {
            "there is nothing to sample".into()
        } else {
            let shape = input.shape[..2].iter().chain(&grid.shape[1..rank - 1]).copied().collect();
            return Ok((shape, input.dtype));
        };
        Err(mismatch("grid_sample", [input.shape, grid.shape], reason))
    }
}
