//! Matrix multiplication on a GPU: by the vendor's BLAS, as a reduction, or by our tiled kernels.

mod blas;
pub(crate) mod fragments;
pub(crate) mod tiled;
mod tiling;
pub(crate) mod trial;

use core_types::Result;

use self::tiled::Tiled;
use super::Product;
use crate::Tensor;
use crate::ops::reduce;
use crate::walk::{Axis, Walk};

/// The tensors are trimmed, and are the result and the two operands.
pub(super) fn matmul(product: &Product, tensors: &[Tensor; 3]) -> Result<()> {
    if blas::run_if_suited(product, tensors)? {
        return Ok(());
    }
    let Product { batch, rows, columns, depth } = product;
    // A tile would be nearly empty, and the speed of memory is all that counts.
    for (vector, matrix, thin, other) in [(1, 2, rows, columns), (2, 1, columns, rows)] {
        if thin.size == 1 {
            let sides = |of: [isize; 3]| [of[matrix], of[0], of[vector]];
            let axes = batch
                .axes
                .iter()
                .chain([other])
                .map(|axis| Axis { size: axis.size, strides: sides(axis.strides) });
            let depth =
                Axis { size: depth.size, strides: [depth.strides[matrix], depth.strides[vector]] };
            let tensors = [matrix, 0, vector].map(|side| &tensors[side]);
            return reduce::sum_products(Walk::new(axes, sides(batch.start)), depth, tensors);
        }
    }
    // SAFETY: the axes are those of the tensors' own layouts.
    unsafe { Tiled::of_matrices(product, tensors).launch() }
}
