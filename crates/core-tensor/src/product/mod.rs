//! Products of matrices.

mod blas;
pub(crate) mod cpu;
pub(crate) mod fragments;
pub(crate) mod kernel;
mod tiling;
pub(crate) mod trial;

use core_types::{Error, Result};

use crate::Tensor;
use crate::checks::{Takes, broadcast, check_same_size};
use crate::destination::resolve;
use crate::walk::{Axis, Walk, broadcast_stride};

/// In each, the sides are the result, the left matrix and the right one. No size is zero.
#[derive(Clone, Debug)]
struct Product {
    batch: Walk<3>,
    rows: Axis<3>,
    columns: Axis<3>,
    depth: Axis<3>,
}

impl Tensor {
    /// The matrix product of floats, as NumPy's `matmul`: the last two axes are matrices, the others
    /// broadcast, and an operand of rank 1 is a vector. `f16` and `bf16` accumulate in `f32`.
    ///
    /// # Errors
    /// If the operands do not fit each other, or memory runs out.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.matmul_to(other, None)
    }

    /// As [`matmul`](Self::matmul), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn matmul_into(&self, other: &Self, destination: &Self) -> Result<()> {
        self.matmul_to(other, Some(destination)).map(drop)
    }

    fn matmul_to(&self, other: &Self, destination: Option<&Self>) -> Result<Self> {
        self.describe().expect_alike("matmul", other.describe())?;
        Takes::Floats.check("matmul", self.dtype())?;
        let (ours, theirs) = (self.shape(), other.shape());
        if ours.is_empty() || theirs.is_empty() {
            let reason =
                format!("shapes {ours:?} and {theirs:?} include a scalar; use mul() for that");
            return Err(Error::invalid("matmul", reason));
        }
        let [left_batch, right_batch] = [ours, theirs].map(|shape| shape.len().saturating_sub(2));
        check_same_size("matmul", (ours, ours.len() - 1), (theirs, right_batch))?;
        let mut shape = broadcast("matmul", &ours[..left_batch], &theirs[..right_batch])?;
        shape.extend_from_slice(&ours[left_batch..ours.len() - 1]);
        shape.extend_from_slice(&theirs[right_batch + 1..]);
        let result = match destination {
            None => Self::empty(&shape, self.dtype(), self.queue())?,
            given => resolve("matmul", given, (&shape, self.dtype()), &[self, other])?,
        };
        if self.layout().is_empty() || other.layout().is_empty() {
            result.fill(0)?;
            return Ok(result);
        }

        let (mut left, mut right, mut matrices) = (self.clone(), other.clone(), result.clone());
        if theirs.len() == 1 {
            (right, matrices) = (right.unsqueeze(-1)?, matrices.unsqueeze(-1)?);
        }
        if ours.len() == 1 {
            (left, matrices) = (left.unsqueeze(0)?, matrices.unsqueeze(-2)?);
        }
        if result.device().is_cpu() {
            cpu::in_held_dtype(&matrices, [&left, &right], |result, [left, right]| {
                let tensors = [result.trimmed()?, left.trimmed()?, right.trimmed()?];
                cpu::matmul(Product::new(&tensors), &tensors)
            })?;
        } else {
            let tensors = [matrices.trimmed()?, left.trimmed()?, right.trimmed()?];
            let product = Product::new(&tensors);
            if !blas::run_if_suited(&product, &tensors)? {
                kernel::matmul(&product, &tensors)?;
            }
        }
        Ok(result)
    }
}

impl Product {
    fn new(tensors: &[Tensor; 3]) -> Self {
        let strides =
            |from_end| tensors.each_ref().map(|tensor| broadcast_stride(tensor.layout(), from_end));
        let size = |side: usize, from_end| {
            tensors[side].shape()[tensors[side].shape().len() - 1 - from_end]
        };
        let ([last, before_last], rank) = ([strides(0), strides(1)], tensors[0].shape().len());
        let batch =
            (2..rank).map(|from_end| Axis { size: size(0, from_end), strides: strides(from_end) });
        let mut product = Self {
            batch: Walk::new(
                batch,
                tensors.each_ref().map(|tensor| tensor.layout().offset() as isize),
            ),
            rows: Axis { size: size(0, 1), strides: [before_last[0], before_last[1], 0] },
            columns: Axis { size: size(0, 0), strides: [last[0], 0, last[2]] },
            depth: Axis { size: size(1, 0), strides: [0, last[1], before_last[2]] },
        };
        // Many matrices times the same one are one tall matrix, if their rows are evenly spaced.
        let (inner, rows) = (product.batch.axes[0], &mut product.rows);
        if inner.strides[2] == 0
            && (rows.size == 1 || inner.strides == rows.advance([0; 3], rows.size))
        {
            *rows = Axis {
                size: rows.size * inner.size,
                strides: if rows.size == 1 { inner.strides } else { rows.strides },
            };
            product.batch.axes[0] = Axis::SINGLE;
        }
        product
    }
}
