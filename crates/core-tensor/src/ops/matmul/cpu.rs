//! Matrix multiplication on the CPU: the `gemm` crate, on our threads, or our own kernel for a
//! matrix by a vector.

use std::cell::Cell;
use std::ops::Range;

use core_graph::compute_dtype;
use core_types::internal::{Bytes, FirstUse, can_map, check_host_memory};
use core_types::{DType, Element, Result, num_threads};
use cpu_kernels::{Matvec, Vectors};

use super::Matmul;
use crate::Tensor;
use crate::cpu::{TASK_ELEMENTS, in_parallel, try_in_parallel};
use crate::destination::layout_like;
use crate::walk::Axis;

/// The rows and columns of the tile of the result that one task computes. It is a multiple of the
/// size of every microkernel.
const TILE: usize = 384;
/// About this many multiply-adds take as long as one element of an element-wise pass.
pub(crate) const TERMS_PER_ELEMENT: usize = 16;

/// An upper bound on the slab that `gemm` allocates at a thread's first matmul, which has the size
/// of the L2 cache.
const SLAB_BYTES: usize = 4 << 20;
/// The longest stretch of K that `gemm` packs into its panels at once.
const PANEL_K: usize = 1024;
/// The most rows and columns by which those panels exceed the matrices.
const PANEL_MARGIN: usize = 1024;

/// The address space that a thread may take for a matmul: its stack, slab and panels, and the 64
/// MiB that glibc reserves for its heap.
const THREAD_BYTES: usize = 96 << 20;

/// `f32` or `f64`.
pub(crate) trait Real: Element + From<f32> {}
impl Real for f32 {}
impl Real for f64 {}

#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub(crate) first: *mut T,
    /// The stride between rows, and the stride between columns.
    pub(crate) strides: [isize; 2],
}

impl<T> Matrix<T> {
    pub(crate) fn new(bytes: Bytes, start: isize, strides: [isize; 2]) -> Self {
        Self { first: bytes.start().cast::<T>().wrapping_offset(start), strides }
    }
}

/// As [`try_in_parallel`], for work that calls [`multiply`]. If memory is short, the work stays on
/// this thread: another thread could take the memory that `multiply` has just checked is free for
/// `gemm`.
pub(crate) fn matmuls_in_parallel(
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

/// Sets `result` to `left * right`. If `accumulates`, it adds that product to `result` instead.
///
/// # Safety
/// The matrices are in bounds. The result is not used elsewhere meanwhile, and does not overlap itself.
pub(crate) unsafe fn multiply<T: Real>(
    [rows, columns, k]: [usize; 3],
    [result, left, right]: [Matrix<T>; 3],
    accumulates: bool,
) -> Result<()> {
    thread_local!(static HAS_SLAB: Cell<bool> = const { Cell::new(false) });
    // `gemm` aborts the process if it cannot allocate, so check first that the memory is available.
    if !HAS_SLAB.get() {
        check_host_memory(2 * SLAB_BYTES)?;
        start_gemm()?;
        HAS_SLAB.set(true);
    }
    let panels = (rows + columns + PANEL_MARGIN) * k.min(PANEL_K) * size_of::<T>();
    check_host_memory(panels)?;
    // SAFETY: the caller's promise.
    unsafe { call_gemm([rows, columns, k], [result, left, right], accumulates) };
    Ok(())
}

/// Runs a small matmul, which makes `gemm` allocate this thread's slab. The first matmul in a
/// process also reads the sizes of the caches, behind a lock that a fork could leave locked.
fn start_gemm() -> Result<()> {
    static DETECTION: FirstUse = FirstUse::new();
    const SIZE: usize = 8;
    let small_matmul = || {
        let mut elements = [[0.0_f32; SIZE * SIZE]; 3];
        let matrices = (elements.each_mut())
            .map(|elements| Matrix { first: elements.as_mut_ptr(), strides: [1, SIZE as isize] });
        // SAFETY: each matrix is a whole array of this call's own.
        unsafe { call_gemm([SIZE; 3], matrices, false) };
    };
    DETECTION.ensure("matmul", small_matmul).map(|()| small_matmul())
}

/// # Safety
/// As for [`multiply`].
unsafe fn call_gemm<T: Real>(
    [rows, columns, k]: [usize; 3],
    [result, left, right]: [Matrix<T>; 3],
    accumulates: bool,
) {
    let one = T::from(1.0);
    // SAFETY: the caller's promise; `T` is a type that `gemm` takes.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, k,
            result.first, result.strides[1], result.strides[0], accumulates,
            left.first, left.strides[1], left.strides[0],
            right.first, right.strides[1], right.strides[0],
            one, one, false, false, false, gemm::Parallelism::None,
        );
    };
}

/// Runs `body` in the compute dtype. Operands of `f16` or `bf16` are copied to `f32`, and the
/// result is cast back.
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

pub(super) fn matmul(matmul: Matmul, [result, left, right]: &[Tensor; 3]) -> Result<()> {
    let routine = match result.dtype() {
        DType::F64 => in_tiles::<f64>,
        _ if matmul.vector_operand().is_some() => by_vectors,
        _ => in_tiles::<f32>,
    };
    let operands = [(result.buffer(), true), (left.buffer(), false), (right.buffer(), false)];
    // SAFETY: the operands are leased, and the result overlaps no input.
    result
        .queue()
        .run_routine("matmul", &operands, move |bytes| unsafe { routine(&matmul, bytes) })
        .map(drop)
}

impl Matmul {
    /// The operand that is one row or one column, and the axis of the outputs, if the product suits
    /// [`Matvec`].
    fn vector_operand(&self) -> Option<(usize, Axis<3>)> {
        let (vector, outputs) = match (self.rows.size, self.columns.size) {
            (1, _) => (1, self.columns),
            (_, 1) => (2, self.rows),
            _ => return None,
        };
        let strides = [outputs, self.k].map(|axis| axis.strides[3 - vector]);
        Matvec::suits(strides, self.k.strides[vector]).then_some((vector, outputs))
    }
}

/// # Safety
/// As for [`in_tiles`].
unsafe fn by_vectors(matmul: &Matmul, bytes: &[Bytes]) -> Result<()> {
    let (Matmul { batch, k, .. }, vectors) = (matmul, Vectors::chosen()?);
    let (vector, outputs) = matmul.vector_operand().expect("this routine was chosen for it");
    in_parallel(batch.count(), outputs.size.saturating_mul(k.size), |numbers| {
        for start in numbers.map(|number| batch.position(number)) {
            let first = |of: usize| bytes[of].start().cast::<f32>().wrapping_offset(start[of]);
            let matvec = Matvec {
                size: [outputs.size, k.size],
                matrix: (first(3 - vector), [outputs, *k].map(|axis| axis.strides[3 - vector])),
                vector: (first(vector), k.strides[vector]),
                result: (first(0), outputs.strides[0]),
            };
            // SAFETY: the caller's promise; and no other thread has this item of the batch.
            unsafe { matvec.run(vectors) };
        }
    });
    Ok(())
}

/// # Safety
/// `bytes` contains every position of the matmul, and nothing else uses the result meanwhile.
unsafe fn in_tiles<T: Real>(
    Matmul { batch, rows, columns, k }: &Matmul,
    bytes: &[Bytes],
) -> Result<()> {
    let counts = [rows, columns].map(|axis| axis.size.div_ceil(TILE));
    let terms = (rows.size.min(TILE) * columns.size.min(TILE)).saturating_mul(k.size);
    matmuls_in_parallel(
        batch.count() * counts[0] * counts[1],
        terms / TERMS_PER_ELEMENT,
        |numbers| {
            for number in numbers {
                let (row, column) =
                    (number / counts[1] % counts[0] * TILE, number % counts[1] * TILE);
                let start = columns.advance(
                    rows.advance(batch.position(number / counts[1] / counts[0]), row),
                    column,
                );
                let axes = [[rows, columns], [rows, k], [k, columns]];
                let matrices = [0, 1, 2].map(|operand| {
                    Matrix::new(
                        bytes[operand],
                        start[operand],
                        axes[operand].map(|axis| axis.strides[operand]),
                    )
                });
                let size = [TILE.min(rows.size - row), TILE.min(columns.size - column), k.size];
                // SAFETY: the tile is within the result, and no other thread uses it.
                unsafe { multiply::<T>(size, matrices, false) }?;
            }
            Ok(())
        },
    )
}
