//! Matrix multiplication on a GPU: by the vendor's BLAS, as a reduction, or by our tiled kernels.

mod blas;
pub(crate) mod fragments;
pub(crate) mod tiled;
mod tiling;
pub(crate) mod variants;

use core_types::Result;

use self::tiled::{OnMatrixUnits, Tiled};
use self::variants::MatmulProblem;
use super::Matmul;
use crate::Tensor;
use crate::gpu::variants::{Variant, choose};
use crate::ops::reduce;
use crate::walk::{Axis, Walk};

/// The tensors are trimmed, and are the result and the two operands.
pub(super) fn matmul(matmul: &Matmul, tensors: &[Tensor; 3]) -> Result<()> {
    let tiled = Tiled::of_matrices(matmul, tensors);
    let has_vector = matmul.rows.size == 1 || matmul.columns.size == 1;
    let matrix_units = if has_vector { None } else { tiled.on_matrix_units() };
    let problem = MatmulProblem::new(&tiled, blas::is_suited(matmul, &tensors[0])?, matrix_units);
    let variant = choose(tensors[0].device(), problem)?;
    // SAFETY: `matrix_units` was made for these tensors.
    unsafe { run_as(variant, matrix_units, matmul, tensors) }
}

/// # Safety
/// The tensors have the layouts that `matrix_units` needs.
unsafe fn run_as(
    variant: Variant,
    matrix_units: Option<OnMatrixUnits>,
    matmul: &Matmul,
    tensors: &[Tensor; 3],
) -> Result<()> {
    if variant == Variant::Blas {
        return blas::run(matmul, tensors);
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
    let matrix_units = matrix_units.filter(|_| variant == Variant::MatrixUnits);
    // SAFETY: the axes are those of the tensors' own layouts, and the caller vouches for the rest.
    unsafe { Tiled::of_matrices(matmul, tensors).launch(matrix_units) }
}
