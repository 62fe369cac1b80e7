//! The classes of matmuls, for choosing among BLAS, matrix units and the plain kernels.

use core_types::{DType, DeviceClass, DimOrder, Layout, Result};

use super::Matmul;
use super::fragments::VECTOR_ELEMENTS;
use super::tiled::{OnMatrixUnits, Tiled};
use super::tiling::LARGE_TILE;
use crate::Tensor;
use crate::gpu::variants::{Problem, Variant, Variants, sizes};

/// M, N and K of a check. This covers the largest tile and a part of the next, and a library might
/// not use matrix units for less.
pub(crate) const CHECKED_SIZE: usize = LARGE_TILE + VECTOR_ELEMENTS;
/// How many multiplications a timed sample may have, for each element that an operand may have.
const MULTIPLICATIONS_PER_ELEMENT: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct MatmulProblem {
    dtype: DType,
    /// The size of the batch, and then M, N and K.
    sizes: [usize; 4],
    /// For the result and the two operands.
    is_column_major: [bool; 3],
    has_blas: bool,
    matrix_units: Option<OnMatrixUnits>,
}

/// The class of a batch size and of M, N and K. The last three are multiples of a vector, as matrix
/// units need, except that a single row or column stays single.
pub(crate) fn size_class(class: DeviceClass, [batch, rows, columns, k]: [usize; 4]) -> [usize; 4] {
    let most = sizes::max_elements(class);
    let fits = |all @ [batch, rows, columns, k]: [usize; 4]| {
        let operands = [[batch, rows, columns], [batch, rows, k], [batch, k, columns]];
        operands.iter().all(|operand| sizes::product(operand) <= most)
            && sizes::product(&all) <= most * MULTIPLICATIONS_PER_ELEMENT
    };
    let [rows, columns] =
        [rows, columns].map(|size| if size == 1 { 1 } else { size.max(VECTOR_ELEMENTS) });
    let floors = [1, VECTOR_ELEMENTS, VECTOR_ELEMENTS, VECTOR_ELEMENTS];
    sizes::class_of([batch, rows, columns, k.max(VECTOR_ELEMENTS)], floors, fits)
}

impl MatmulProblem {
    pub(super) fn new(
        tiled: &Tiled<'_>,
        has_blas: bool,
        matrix_units: Option<OnMatrixUnits>,
    ) -> Self {
        let result = tiled.tensors[0];
        Self {
            dtype: result.dtype(),
            sizes: size_class(result.device().info().class(), tiled.sizes()),
            is_column_major: [tiled.is_column_major(), !tiled.is_k_major[0], tiled.is_k_major[1]],
            has_blas,
            matrix_units,
        }
    }
}

impl Problem for MatmulProblem {
    fn variants(&self) -> Variants {
        let blas = self.has_blas.then_some(Variant::Blas);
        blas.into_iter().chain(self.matrix_units.map(|_| Variant::MatrixUnits)).collect()
    }

    fn for_check(self) -> Self {
        let [rows, columns] =
            [1, 2].map(|axis| if self.sizes[axis] == 1 { 1 } else { CHECKED_SIZE });
        // The check's tolerance follows the largest result, so even dot products must give several.
        let batch = if rows == 1 || columns == 1 { 9 } else { 1 };
        Self { sizes: [batch, rows, columns, CHECKED_SIZE], ..self }
    }

    fn operands(&self) -> Result<Vec<(Layout, DType)>> {
        let [batch, rows, columns, k] = self.sizes;
        let shapes = [[batch, rows, columns], [batch, rows, k], [batch, k, columns]];
        let operand = |(shape, is_column_major): (&[usize; 3], bool)| {
            let order = DimOrder::new(if is_column_major { &[0, 2, 1] } else { &[0, 1, 2] })?;
            Ok((Layout::with_dim_order(shape, &order)?, self.dtype))
        };
        shapes.iter().zip(self.is_column_major).map(operand).collect()
    }

    fn run(&self, variant: Variant, tensors: &[Tensor]) -> Result<()> {
        let tensors = tensors.try_into().expect("a matmul has three");
        let matmul = Matmul::new(tensors);
        // SAFETY: the tensors are dense, have the orders that `matrix_units` was made for, and have
        // sizes that are multiples of a vector.
        unsafe { super::run_as(variant, self.matrix_units, &matmul, tensors) }
    }
}
