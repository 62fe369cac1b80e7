//! Matrix multiplication by the vendor's BLAS, if the device has one that passes a trial.

use core_types::internal::{Gemm, GemmMatrix};
use core_types::{DType, Result};

use super::{Matmul, trial};
use crate::Tensor;
use crate::walk::{Axis, Walk};

/// Our own kernel finishes a smaller matmul in about the time that a BLAS call takes to start. A
/// program with only small matmuls therefore never loads the library.
const MIN_MULTIPLICATIONS: usize = 1 << 20;

/// Returns whether BLAS ran the matmul. The tensors are the result and the two operands, all
/// trimmed.
pub(super) fn run_if_suited(matmul: &Matmul, tensors: &[Tensor; 3]) -> Result<bool> {
    let (device, dtype) = (tensors[0].device(), tensors[0].dtype());
    let Some(calls) = Calls::plan(matmul, dtype) else { return Ok(false) };
    let Some(workspace_bytes) = device.gemm_workspace_bytes(dtype)? else { return Ok(false) };
    let multiply = |tensors: &[Tensor; 3]| {
        let calls = Calls::plan(&Matmul::new(tensors), dtype).expect("they are large and dense");
        calls.run(tensors, workspace_bytes)
    };
    if !trial::is_passed(device, ("BLAS", dtype), dtype, [false; 3], multiply)? {
        return Ok(false);
    }
    calls.run(tensors, workspace_bytes).map(|()| true)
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
    /// `None` if the matmul is small, or BLAS cannot describe its layouts.
    fn plan(Matmul { batch, rows, columns, k }: &Matmul, dtype: DType) -> Option<Self> {
        let (mut outer, longest) =
            (batch.clone(), (0..batch.axes.len()).max_by_key(|&at| batch.axes[at].size)?);
        let inner = std::mem::replace(&mut outer.axes[longest], Axis::SINGLE);
        let sizes = [inner, *rows, *columns, *k].map(|axis| axis.size);
        if sizes.into_iter().fold(1, usize::saturating_mul) < MIN_MULTIPLICATIONS {
            return None;
        }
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
