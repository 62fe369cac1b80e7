//! The description of a matrix multiplication for the vendor's BLAS library.

use crate::DType;

/// A batch of matrix multiplications `c = a b`, in the terms of BLAS, whose matrices are
/// column-major. `c` has `m` rows and `n` columns, and each of its elements is a sum of `k` terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the text above describes the fields")]
pub struct Gemm {
    /// A floating-point type. Sums of `f16` and `bf16` accumulate in `f32`, and no input is
    /// rounded.
    pub dtype: DType,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub batch: i32,
    pub a: GemmMatrix,
    pub b: GemmMatrix,
    /// The output, which is never transposed.
    pub c: GemmMatrix,
}

/// How one operand of a [`Gemm`] lies in its buffer, which starts at its first element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GemmMatrix {
    /// Whether the buffer holds the matrix's transpose.
    pub is_transposed: bool,
    /// The stride, in elements, from one stored column to the next.
    pub leading_dimension: i32,
    /// The stride, in elements, from one matrix of the batch to the next.
    pub batch_stride: i64,
}
