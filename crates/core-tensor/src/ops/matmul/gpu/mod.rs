//! Matrix multiplication on a GPU: by the vendor's BLAS, as a reduction, or by our tiled kernels.

mod blas;
pub(crate) mod fragments;
pub(crate) mod tiled;
mod tiling;
pub(crate) mod trial;

use core_types::Result;

use self::tiled::Tiled;
use super::Matmul;
use crate::Tensor;
use crate::ops::reduce;
use crate::walk::{Axis, Walk};

/// The tensors are trimmed, and are the result and the two operands.
pub(super) fn matmul(matmul: &Matmul, tensors: &[Tensor; 3]) -> Result<()> {
    if blas::run_if_suited(matmul, tensors)? {
        return Ok(());
    }
    let Matmul { batch, rows, columns, k } = matmul;
    // A matrix times a vector is bound by memory and would leave tiles nearly empty, so it runs as
    // a reduction.
    for (vector, matrix, thin, other) in [(1, 2, rows, columns), (2, 1, columns, rows)] {
        if thin.size == 1 {
            let reorder = |of: [isize; 3]| [of[matrix], of[0], of[vector]];
            let axes = batch
                .axes
                .iter()
                .chain([other])
                .map(|axis| Axis { size: axis.size, strides: reorder(axis.strides) });
            let k = Axis { size: k.size, strides: [k.strides[matrix], k.strides[vector]] };
            let tensors = [matrix, 0, vector].map(|operand| &tensors[operand]);
            return reduce::sum_products(Walk::new(axes, reorder(batch.start)), k, tensors);
        }
    }
    // SAFETY: the axes are those of the tensors' own layouts.
    unsafe { Tiled::of_matrices(matmul, tensors).launch() }
}
