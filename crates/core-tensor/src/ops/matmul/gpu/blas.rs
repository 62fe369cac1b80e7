//! Matrix multiplication by the vendor's BLAS.

use core_types::internal::{Gemm, GemmMatrix};
use core_types::{DType, Error, Result};

use super::Matmul;
use crate::Tensor;
use crate::walk::{Axis, Walk};

/// Our own kernel finishes a smaller matmul in about the time that a BLAS call takes to start. A
/// program with only small matmuls therefore never loads the library.
const MIN_MULTIPLICATIONS: usize = 1 << 20;

/// Whether the device has a BLAS that can run the matmul, and the matmul is large enough for it.
pub(super) fn is_suited(matmul: &Matmul, result: &Tensor) -> Result<bool> {
    let is_large = |Calls { gemm, .. }: Calls| {
        let sizes = [gemm.batch, gemm.m, gemm.n, gemm.k].map(|size| size as usize);
        sizes.into_iter().fold(1, usize::saturating_mul) >= MIN_MULTIPLICATIONS
    };
    Ok(Calls::plan(matmul, result.dtype()).is_some_and(is_large)
        && result.device().gemm_workspace_bytes(result.dtype())?.is_some())
}

/// Runs a matmul that [`is_suited`], or a dense one of the same dtype. The tensors are the result
/// and the two operands, all trimmed.
pub(super) fn run(matmul: &Matmul, tensors: &[Tensor; 3]) -> Result<()> {
    let (device, dtype) = (tensors[0].device(), tensors[0].dtype());
    let workspace_bytes = (device.gemm_workspace_bytes(dtype)?)
        .ok_or_else(|| Error::unsupported("matmul", device, format!("BLAS for {dtype}")))?;
    Calls::plan(matmul, dtype).expect("BLAS can describe it").run(tensors, workspace_bytes)
}

/// A matmul as one batched GEMM for each position of `outer`, since a GEMM takes only one batch
/// axis.
#[derive(Debug, PartialEq)]
struct Calls {
    gemm: Gemm,
    /// Which of the tensors are `a` and `b`.
    operands: [usize; 2],
    outer: Walk<3>,
}

impl Calls {
    /// `None` if BLAS cannot describe the matmul's layouts.
    fn plan(Matmul { batch, rows, columns, k }: &Matmul, dtype: DType) -> Option<Self> {
        let (mut outer, longest) =
            (batch.clone(), (0..batch.axes.len()).max_by_key(|&at| batch.axes[at].size)?);
        let inner = std::mem::replace(&mut outer.axes[longest], Axis::SINGLE);
        // BLAS is column-major. A row-major `C = A B` is the column-major `C^T = B^T A^T`.
        [(columns, rows, [2, 1]), (rows, columns, [1, 2])].into_iter().find_map(
            |(m, n, operands)| {
                let gemm = Gemm {
                    dtype,
                    m: m.size.try_into().ok()?,
                    n: n.size.try_into().ok()?,
                    k: k.size.try_into().ok()?,
                    batch: inner.size.try_into().ok()?,
                    a: matrix(operands[0], [m, k], &inner)?,
                    b: matrix(operands[1], [k, n], &inner)?,
                    c: matrix(0, [m, n], &inner).filter(|c| !c.is_transposed)?,
                };
                Some(Self { gemm, operands, outer: outer.clone() })
            },
        )
    }

    fn run(&self, tensors: &[Tensor; 3], workspace_bytes: usize) -> Result<()> {
        let (queue, [a, b]) = (tensors[0].queue(), self.operands);
        let workspace = queue.allocate(workspace_bytes)?;
        for number in 0..self.outer.count() {
            let starts = self.outer.position(number).map(|at| at as usize * self.gemm.dtype.size());
            let [a, b, c] =
                [a, b, 0].map(|operand| tensors[operand].buffer().slice(starts[operand]..));
            // SAFETY: the matrices are those of the tensors' own layouts, and the result overlaps
            // neither itself nor an operand.
            unsafe { queue.gemm(self.gemm, [&a?, &b?, &c?, &workspace]) }?;
        }
        Ok(())
    }
}

/// Describes one operand to BLAS, if its rows or its columns are contiguous and do not overlap.
fn matrix(operand: usize, [rows, columns]: [&Axis<3>; 2], batch: &Axis<3>) -> Option<GemmMatrix> {
    let batch_stride = Some(batch.strides[operand] as i64).filter(|&stride| stride >= 0)?;
    [(false, rows, columns), (true, columns, rows)].into_iter().find_map(
        |(is_transposed, run, other)| {
            let pitch = if other.size == 1 { run.size as isize } else { other.strides[operand] };
            let is_plain =
                (run.size == 1 || run.strides[operand] == 1) && pitch >= run.size as isize;
            let leading_dimension = pitch.try_into().ok().filter(|_| is_plain)?;
            Some(GemmMatrix { is_transposed, leading_dimension, batch_stride })
        },
    )
}
