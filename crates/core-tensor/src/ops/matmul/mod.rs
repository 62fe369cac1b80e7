//! Matrix multiplication.

pub(crate) mod cpu;
pub(crate) mod gpu;

use core_graph::Op;
use core_types::Result;

use crate::walk::{Axis, Walk, broadcast_stride};
use crate::{Tensor, ops};

/// The axes of a matmul: the batch, M (`rows`), N (`columns`) and K. Each has strides in the
/// result, the left matrix and the right matrix. No size is zero.
#[derive(Clone, Debug)]
struct Matmul {
    batch: Walk<3>,
    rows: Axis<3>,
    columns: Axis<3>,
    k: Axis<3>,
}

impl Tensor {
    /// The matrix product of floats, as NumPy's `matmul`: the last two axes are matrices, the others
    /// broadcast, and an operand of rank 1 is a vector. `f16` and `bf16` accumulate in `f32`.
    ///
    /// # Errors
    /// If the operands do not fit each other, or memory runs out.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        ops::apply(&Op::Matmul, &[self, other], None)
    }

    /// As [`matmul`](Self::matmul), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn matmul_into(&self, other: &Self, destination: &Self) -> Result<()> {
        ops::apply(&Op::Matmul, &[self, other], Some(destination)).map(drop)
    }
}

pub(super) fn run(left: &Tensor, right: &Tensor, result: &Tensor) -> Result<()> {
    if left.layout().is_empty() || right.layout().is_empty() {
        return result.fill(0);
    }
    // A vector becomes a matrix of one column on the right, and of one row on the left.
    let (mut left, mut right, mut result) = (left.clone(), right.clone(), result.clone());
    if right.shape().len() == 1 {
        (right, result) = (right.unsqueeze(-1)?, result.unsqueeze(-1)?);
    }
    if left.shape().len() == 1 {
        (left, result) = (left.unsqueeze(0)?, result.unsqueeze(-2)?);
    }
    if result.device().is_cpu() {
        cpu::in_compute_dtype(&result, [&left, &right], |result, [left, right]| {
            let tensors = [result.trimmed()?, left.trimmed()?, right.trimmed()?];
            cpu::matmul(Matmul::new(&tensors), &tensors)
        })
    } else {
        let tensors = [result.trimmed()?, left.trimmed()?, right.trimmed()?];
        gpu::matmul(&Matmul::new(&tensors), &tensors)
    }
}

impl Matmul {
    fn new(tensors: &[Tensor; 3]) -> Self {
        let strides =
            |from_end| tensors.each_ref().map(|tensor| broadcast_stride(tensor.layout(), from_end));
        let size = |operand: usize, from_end| {
            tensors[operand].shape()[tensors[operand].shape().len() - 1 - from_end]
        };
        let ([last, before_last], rank) = ([strides(0), strides(1)], tensors[0].shape().len());
        let batch =
            (2..rank).map(|from_end| Axis { size: size(0, from_end), strides: strides(from_end) });
        let mut matmul = Self {
            batch: Walk::new(
                batch,
                tensors.each_ref().map(|tensor| tensor.layout().offset() as isize),
            ),
            rows: Axis { size: size(0, 1), strides: [before_last[0], before_last[1], 0] },
            columns: Axis { size: size(0, 0), strides: [last[0], 0, last[2]] },
            k: Axis { size: size(1, 0), strides: [0, last[1], before_last[2]] },
        };
        // If a batch shares one right matrix and its rows are evenly spaced, the batch axis merges
        // into the rows.
        let (inner, rows) = (matmul.batch.axes[0], &mut matmul.rows);
        if inner.strides[2] == 0
            && (rows.size == 1 || inner.strides == rows.advance([0; 3], rows.size))
        {
            *rows = Axis {
                size: rows.size * inner.size,
                strides: if rows.size == 1 { inner.strides } else { rows.strides },
            };
            matmul.batch.axes[0] = Axis::SINGLE;
        }
        matmul
    }
}
