//! Sampling images or volumes at the points of a grid.

mod cpu;
pub(crate) mod gpu;

use core_graph::{GridSample, Op, Outside};
use core_types::Result;

use super::window::axis::PerAxis;
use crate::walk::{Axis, broadcast_stride};
use crate::{Tensor, ops};

/// The options of [`Tensor::grid_sample`]. At first zeros lie outside the input, and the corners are
/// not aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct GridSampling(GridSample);

impl GridSampling {
    fn new(taps: usize) -> Self {
        Self(GridSample { taps, outside: Outside::Zeros, align_corners: false })
    }

    /// The nearest element, with ties to the even index.
    pub fn nearest() -> Self {
        Self::new(1)
    }

    /// Bilinear or trilinear interpolation.
    pub fn linear() -> Self {
        Self::new(2)
    }

    /// Bicubic or tricubic interpolation.
    pub fn cubic() -> Self {
        Self::new(4)
    }

    /// Continues the input with the elements of its border.
    pub fn border(self) -> Self {
        Self(GridSample { outside: Outside::Border, ..self.0 })
    }

    /// Continues the input by mirroring it at -1 and at 1.
    pub fn reflection(self) -> Self {
        Self(GridSample { outside: Outside::Reflection, ..self.0 })
    }

    /// Whether -1 and 1 are the centres of the outermost elements, and not their outer edges.
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self(GridSample { align_corners, ..self.0 })
    }
}

impl Tensor {
    /// Samples these images or volumes of floats at the points of `grid`, as PyTorch's `grid_sample`
    /// does. The grid is `[batch, height, width, 2]` or `[batch, depth, height, width, 3]`. A point
    /// is x, y and perhaps z, each from -1 to 1 across the input. A NaN coordinate counts as -1.
    ///
    /// # Errors
    /// If the two do not fit each other, or memory runs out.
    pub fn grid_sample(&self, grid: &Self, options: GridSampling) -> Result<Self> {
        ops::apply(&Op::GridSample(options.0), &[self, grid], None)
    }

    /// As [`grid_sample`](Self::grid_sample), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn grid_sample_into(
        &self,
        grid: &Self,
        options: GridSampling,
        destination: &Self,
    ) -> Result<()> {
        ops::apply(&Op::GridSample(options.0), &[self, grid], Some(destination)).map(drop)
    }
}

/// Each axis of the result has three strides: in the result, the input and the grid.
struct Plan {
    start: [isize; 3],
    channels: Axis<3>,
    /// The batch, and the axes of the grid.
    points: Vec<Axis<3>>,
    /// The spatial axes of the input, in the order of a point's coordinates.
    sampled: PerAxis<Axis<1>>,
    coordinate_stride: isize,
}

impl Plan {
    fn new(tensors @ [result, input, grid]: [&Tensor; 3]) -> Self {
        let rank = result.shape().len();
        let stride =
            |tensor: &Tensor, axis: usize| broadcast_stride(tensor.layout(), rank - 1 - axis);
        let axis = |axis: usize, in_input, in_grid| Axis {
            size: result.shape()[axis],
            strides: [stride(result, axis), in_input, in_grid],
        };
        let sampled =
            |axis: usize| Axis { size: input.shape()[axis], strides: [stride(input, axis)] };
        let batch = axis(0, stride(input, 0), stride(grid, 0));
        Self {
            start: tensors.map(|tensor| tensor.layout().offset() as isize),
            channels: axis(1, stride(input, 1), 0),
            points: (2..rank).map(|at| axis(at, 0, stride(grid, at - 1))).chain([batch]).collect(),
            sampled: (2..rank).rev().map(sampled).collect(),
            coordinate_stride: stride(grid, rank - 1),
        }
    }
}

pub(super) fn run(op: GridSample, input: &Tensor, grid: &Tensor, result: &Tensor) -> Result<()> {
    let [result, input, grid] = [result.trimmed()?, input.trimmed()?, grid.trimmed()?];
    let run = if result.device().is_cpu() { cpu::run } else { gpu::run };
    run(op, [&result, &input, &grid])
}
