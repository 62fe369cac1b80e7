//! Products of matrices on the CPU: the `gemm` crate, on our threads.

use std::cell::Cell;
use std::ops::Range;

use core_graph::compute_dtype;
use core_types::internal::{Bytes, FirstUse, can_map, check_room};
use core_types::{DType, Element, Result, num_threads};

use super::Product;
use crate::Tensor;
use crate::cpu::{TASK_ELEMENTS, try_in_parallel};
use crate::destination::layout_like;

/// The side of one thread's part of a result. It is a multiple of every microkernel's.
const TILE: usize = 384;
/// Multiply-adds take about this much less time than the elements of a plain pass.
pub(crate) const TERMS_PER_ELEMENT: usize = 16;

/// The most that `gemm` allocates for a thread at its first product: the size of the second cache.
const SLAB_BYTES: usize = 4 << 20;
/// The most terms of each sum that `gemm` packs into its panels at once.
const PANEL_DEPTH: usize = 1024;
/// The most rows and columns by which those panels exceed the matrices.
const PANEL_MARGIN: usize = 1024;

/// The address space that a thread may take for a product: its stack, slab and panels, and the 64 MiB
/// that glibc reserves for its heap.
const THREAD_BYTES: usize = 96 << 20;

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

/// As [`try_in_parallel`], for work that calls [`multiply`]. If memory is short it stays on this
/// thread, because another could take the memory that `multiply` has just found for `gemm`.
pub(crate) fn share_products(
    count: usize,
    cost: usize,
    body: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let threads = num_threads().min(count);
    let would_share = threads > 1 && count.saturating_mul(cost) > TASK_ELEMENTS;
    if would_share && !can_map(threads.saturating_mul(THREAD_BYTES)) {
        return body(0..count);
    }
    try_in_parallel(count, cost, body)
}

/// Sets `result` to `left * right`, or adds that to it.
///
/// # Safety
/// The matrices are in bounds. The result is this call's alone, and does not overlap itself.
pub(crate) unsafe fn multiply<T: Real>(
    [rows, columns, depth]: [usize; 3],
    [result, left, right]: [Matrix<T>; 3],
    adds: bool,
) -> Result<()> {
    thread_local!(static HAS_SLAB: Cell<bool> = const { Cell::new(false) });
    // `gemm` ends the process if it cannot allocate, so its memory is asked for first.
    if !HAS_SLAB.get() {
        check_room(2 * SLAB_BYTES)?;
        start_gemm()?;
        HAS_SLAB.set(true);
    }
    let panels = (rows + columns + PANEL_MARGIN) * depth.min(PANEL_DEPTH) * size_of::<T>();
    check_room(panels)?;
    // SAFETY: the caller's promise.
    unsafe { call_gemm([rows, columns, depth], [result, left, right], adds) };
    Ok(())
}

/// Runs a small product, which makes `gemm` allocate this thread's slab. The first one in a process
/// also reads the sizes of the caches, behind a lock that a fork could leave locked.
fn start_gemm() -> Result<()> {
    static DETECTION: FirstUse = FirstUse::new();
    const SIDE: usize = 8;
    let small_product = || {
        let mut elements = [[0.0_f32; SIDE * SIDE]; 3];
        let matrices = (elements.each_mut())
            .map(|elements| Matrix { first: elements.as_mut_ptr(), strides: [1, SIDE as isize] });
        // SAFETY: each matrix is a whole array of this call's own.
        unsafe { call_gemm([SIDE; 3], matrices, false) };
    };
    DETECTION.ensure("matmul", small_product).map(|()| small_product())
}

/// # Safety
/// As for [`multiply`].
unsafe fn call_gemm<T: Real>(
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
pub(crate) fn in_compute_dtype<const INPUTS: usize>(
    result: &Tensor,
    inputs: [&Tensor; INPUTS],
    body: impl FnOnce(&Tensor, [&Tensor; INPUTS]) -> Result<()>,
) -> Result<()> {
    let dtype = compute_dtype(result.dtype());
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
unsafe fn in_tiles<T: Real>(
    Product { batch, rows, columns, depth }: &Product,
    bytes: &[Bytes],
) -> Result<()> {
    let counts = [rows, columns].map(|axis| axis.size.div_ceil(TILE));
    let terms = (rows.size.min(TILE) * columns.size.min(TILE)).saturating_mul(depth.size);
    share_products(batch.count() * counts[0] * counts[1], terms / TERMS_PER_ELEMENT, |numbers| {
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
            unsafe { multiply::<T>(size, matrices, false) }?;
        }
        Ok(())
    })
}
