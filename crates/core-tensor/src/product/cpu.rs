//! Products of matrices on the CPU: the `gemm` crate, on our threads.

use core_types::internal::Bytes;
use core_types::{DType, Element, Result};

use super::Product;
use crate::Tensor;
use crate::cpu::in_parallel;
use crate::destination::layout_like;
use crate::number::held;

/// The side of one thread's part of a result. It is a multiple of every microkernel's.
const TILE: usize = 384;
/// Multiply-adds take about this much less time than the elements of a plain pass.
pub(crate) const TERMS_PER_ELEMENT: usize = 16;

/// `f32` or `f64`.
pub(crate) trait Real: Element + From<f32> {}
impl Real for f32 {}
impl Real for f64 {}

#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub(crate) first: *mut T,
    /// From row to row, and from column to column.
    pub(crate) strides: [isize; 2],
}

impl<T> Matrix<T> {
    pub(crate) fn new(bytes: Bytes, start: isize, strides: [isize; 2]) -> Self {
        Self { first: bytes.start().cast::<T>().wrapping_offset(start), strides }
    }
}

/// Sets `result` to `left * right`, or adds that to it.
///
/// # Safety
/// The matrices are in bounds. The result is this call's alone, and does not overlap itself.
pub(crate) unsafe fn multiply<T: Real>(
    [rows, columns, depth]: [usize; 3],
    [result, left, right]: [Matrix<T>; 3],
    adds: bool,
) {
    let one = T::from(1.0);
    // SAFETY: the caller's promise; `T` is a type that `gemm` takes.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, depth,
            result.first, result.strides[1], result.strides[0], adds,
            left.first, left.strides[1], left.strides[0],
            right.first, right.strides[1], right.strides[0],
            one, one, false, false, false, gemm::Parallelism::None,
        );
    };
}

/// Runs `body` on `f32` copies of operands that are narrower than that.
pub(crate) fn in_held_dtype<const INPUTS: usize>(
    result: &Tensor,
    inputs: [&Tensor; INPUTS],
    body: impl FnOnce(&Tensor, [&Tensor; INPUTS]) -> Result<()>,
) -> Result<()> {
    let dtype = held(result.dtype());
    if dtype == result.dtype() {
        return body(result, inputs);
    }
    let wide =
        Tensor::allocate(layout_like(result.shape(), result.layout())?, dtype, result.queue())?;
    let inputs = inputs.iter().map(|input| input.cast(dtype)).collect::<Result<Vec<_>>>()?;
    body(&wide, std::array::from_fn(|at| &inputs[at]))?;
    wide.cast_into(result)
}

pub(super) fn matmul(product: Product, [result, left, right]: &[Tensor; 3]) -> Result<()> {
    let routine = if result.dtype() == DType::F64 { in_tiles::<f64> } else { in_tiles::<f32> };
    let operands = [(result.buffer(), true), (left.buffer(), false), (right.buffer(), false)];
    // SAFETY: the operands are leased, and the result is apart from the others.
    result
        .queue()
        .run_routine("matmul", &operands, move |bytes| unsafe { routine(&product, bytes) })
        .map(drop)
}

/// # Safety
/// The bytes hold the product's positions, and the result is this call's alone.
unsafe fn in_tiles<T: Real>(Product { batch, rows, columns, depth }: &Product, bytes: &[Bytes]) {
    let counts = [rows, columns].map(|axis| axis.size.div_ceil(TILE));
    let terms = (rows.size.min(TILE) * columns.size.min(TILE)).saturating_mul(depth.size);
    in_parallel(batch.count() * counts[0] * counts[1], terms / TERMS_PER_ELEMENT, |numbers| {
        for number in numbers {
            let (row, column) = (number / counts[1] % counts[0] * TILE, number % counts[1] * TILE);
            let start = columns
                .advance(rows.advance(batch.position(number / counts[1] / counts[0]), row), column);
            let axes = [[rows, columns], [rows, depth], [depth, columns]];
            let matrices = [0, 1, 2].map(|side| {
                Matrix::new(bytes[side], start[side], axes[side].map(|axis| axis.strides[side]))
            });
            let size = [TILE.min(rows.size - row), TILE.min(columns.size - column), depth.size];
            // SAFETY: the tile is within the product, and is this thread's alone.
            unsafe { multiply::<T>(size, matrices, false) };
        }
    });
}
