//! Products of matrices by the device's BLAS, where it has one that gives the right answer.

use core_types::internal::{Gemm, GemmMatrix};
use core_types::{DType, Result};

use super::{Product, trial};
use crate::Tensor;
use crate::walk::{Axis, Walk};

/// Our own kernel does fewer multiplications than this in about the time that a call of the library
/// takes to start, so a program with only small products never loads it.
const LEAST_MULTIPLICATIONS: usize = 1 << 20;

/// Returns whether it has run. The tensors are trimmed, and are the result and the two operands.
pub(super) fn run_if_suited(product: &Product, tensors: &[Tensor; 3]) -> Result<bool> {
    let (device, dtype) = (tensors[0].device(), tensors[0].dtype());
    let Some(calls) = Calls::plan(product, dtype) else { return Ok(false) };
    let Some(workspace_bytes) = device.gemm_workspace_bytes(dtype)? else { return Ok(false) };
    let multiply = |tensors: &[Tensor; 3]| {
        let calls = Calls::plan(&Product::new(tensors), dtype).expect("they are large and dense");
        calls.run(tensors, workspace_bytes)
    };
    if !trial::is_passed(device, ("BLAS", dtype), dtype, [false; 3], multiply)? {
        return Ok(false);
    }
    calls.run(tensors, workspace_bytes).map(|()| true)
}

/// A product as one call for each step of `outer`, since a call takes only one axis of a batch.
#[derive(Debug, PartialEq)]
struct Calls {
    gemm: Gemm,
    /// Which of the tensors are `a` and `b`.
    operands: [usize; 2],
    outer: Walk<3>,
}

impl Calls {
    /// `None` if the product is small, or BLAS cannot describe its layouts.
    fn plan(Product { batch, rows, columns, depth }: &Product, dtype: DType) -> Option<Self> {
        let (mut outer, longest) =
            (batch.clone(), (0..batch.axes.len()).max_by_key(|&at| batch.axes[at].size)?);
        let inner = std::mem::replace(&mut outer.axes[longest], Axis::SINGLE);
        let sizes = [inner, *rows, *columns, *depth].map(|axis| axis.size);
        if sizes.into_iter().fold(1, usize::saturating_mul) < LEAST_MULTIPLICATIONS {
            return None;
        }
        // A row-major product is the column-major one of the transposes, in the other order.
        [(columns, rows, [2, 1]), (rows, columns, [1, 2])].into_iter().find_map(
            |(m, n, operands)| {
                let gemm = Gemm {
                    dtype,
                    m: m.size.try_into().ok()?,
                    n: n.size.try_into().ok()?,
                    k: depth.size.try_into().ok()?,
                    batch: inner.size.try_into().ok()?,
                    a: matrix(operands[0], [m, depth], &inner)?,
                    b: matrix(operands[1], [depth, n], &inner)?,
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
            let [a, b, c] = [a, b, 0].map(|side| tensors[side].buffer().slice(starts[side]..));
            // SAFETY: the matrices are those of the tensors' own layouts, and the result overlaps
            // neither itself nor an operand.
            unsafe { queue.gemm(self.gemm, [&a?, &b?, &c?, &workspace]) }?;
        }
        Ok(())
    }
}

/// One side's matrices, if their rows or their columns are runs in memory that do not overlap.
fn matrix(side: usize, [rows, columns]: [&Axis<3>; 2], batch: &Axis<3>) -> Option<GemmMatrix> {
    let batch_stride = Some(batch.strides[side] as i64).filter(|&stride| stride >= 0)?;
    [(false, rows, columns), (true, columns, rows)].into_iter().find_map(
        |(is_transposed, run, other)| {
            let pitch = if other.size == 1 { run.size as isize } else { other.strides[side] };
            let is_plain = (run.size == 1 || run.strides[side] == 1) && pitch >= run.size as isize;
            let leading_dimension = pitch.try_into().ok().filter(|_| is_plain)?;
            Some(GemmMatrix { is_transposed, leading_dimension, batch_stride })
        },
    )
}
