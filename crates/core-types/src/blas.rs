//! Matrix products by the vendor's BLAS library, on the devices that have one.

use crate::command::Command;
use crate::hazards::Mode;
use crate::{Buffer, DType, Device, Event, Queue, Result};

/// A batch of products `c = a b` in the terms of BLAS, whose matrices are column-major. `c` has `m`
/// rows and `n` columns, and each of its elements is a sum of `k` terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the text above describes the fields")]
pub struct Gemm {
    /// A float. Sums of `f16` and `bf16` accumulate in `f32`, and no input is rounded.
    pub dtype: DType,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub batch: i32,
    pub a: GemmMatrix,
    pub b: GemmMatrix,
    /// It is never transposed.
    pub c: GemmMatrix,
}

/// How one operand of a [`Gemm`] lies in its buffer, which starts at its first element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GemmMatrix {
    /// Whether the buffer holds the matrix's transpose.
    pub is_transposed: bool,
    /// The elements from one stored column to the next.
    pub leading_dimension: i32,
    /// The elements from one matrix of the batch to the next.
    pub batch_stride: i64,
}

impl Device {
    /// The size of the workspace that [`Queue::gemm`] needs, if the device has a BLAS for `dtype`.
    /// The first call loads the library.
    #[doc(hidden)]
    pub fn gemm_workspace_bytes(&self, dtype: DType) -> Result<Option<usize>> {
        self.check_process("matmul")?;
        self.backend().gemm_workspace_bytes(dtype)
    }
}

impl Queue {
    /// Runs `gemm` on the buffers of `a`, `b`, `c` and the workspace.
    ///
    /// # Safety
    /// [`Device::gemm_workspace_bytes`] gave the workspace's size for this dtype. The sizes are
    /// positive, and the matrices lie in their buffers, which are this device's. Those of `c`
    /// overlap neither each other nor any other buffer.
    #[doc(hidden)]
    pub unsafe fn gemm(&self, gemm: Gemm, buffers: [&Buffer; 4]) -> Result<Event> {
        let regions = buffers.map(|buffer| buffer.region().expect("the sizes are positive"));
        let modes = [Mode::Read, Mode::Read, Mode::Write, Mode::Write];
        let accesses = buffers.iter().zip(modes).filter_map(|(buffer, mode)| buffer.access(mode));
        // SAFETY: the regions are those of the accesses, and the caller vouches for the rest.
        unsafe { self.submit("matmul", &Command::Gemm { gemm, regions }, accesses, None) }
    }
}
