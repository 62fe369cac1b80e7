//! The functions of cuBLAS that multiply matrices, with the constants of `cublas_api.h`.

use std::ffi::c_void;

use crate::blas::{Blas, Float, Gemm, Matrix, change};
use crate::calls::{code_of, exports, on, releasing, write_out};
use crate::cuda::current;
use crate::fault;
use crate::streams::Work;

const DISALLOW_REDUCED_PRECISION_REDUCTION: i32 = 16;
const WORKSPACE_ALIGNMENT: usize = 256;

fn float(data_type: i32) -> Float {
    match data_type {
        0 => Float::F32,
        1 => Float::F64,
        2 => Float::F16,
        14 => Float::BF16,
        _ => fault(format!("matrices of type {data_type} are not simulated")),
    }
}

exports! { code_of;
    fn cublasCreate_v2(handle: *mut usize) {
        write_out(handle, on(current(), |machine, gpu| Ok(machine.blas_handles.insert(gpu, Blas::default()))))
    }
    fn cublasDestroy_v2(handle: usize) {
        releasing(current(), |machine, gpu| _ = machine.blas_handles.remove(gpu, handle))
    }
    fn cublasSetMathMode(handle: usize, mode: i32) {
        change(current(), handle, |blas| blas.mode = mode)
    }
    fn cublasSetStream_v2(handle: usize, stream: usize) {
        change(current(), handle, |blas| (blas.stream, blas.workspace) = (stream, None))
    }
    fn cublasSetWorkspace_v2(handle: usize, address: usize, bytes: usize) {
        if !address.is_multiple_of(WORKSPACE_ALIGNMENT) {
            fault("the workspace is not aligned");
        }
        change(current(), handle, |blas| blas.workspace = Some([address, bytes]))
    }
    fn cublasGemmStridedBatchedEx(
        handle: usize, transposes_a: i32, transposes_b: i32, m: i32, n: i32, k: i32,
        alpha: *const c_void, a: usize, a_type: i32, lda: i32, a_stride: i64,
        b: usize, b_type: i32, ldb: i32, b_stride: i64,
        beta: *const c_void, c: usize, c_type: i32, ldc: i32, c_stride: i64,
        batch: i32, compute_type: i32, _: i32
    ) {
        let matrices = [
            Matrix::new(transposes_a != 0, (a, float(a_type), lda, a_stride), [batch, m, k]),
            Matrix::new(transposes_b != 0, (b, float(b_type), ldb, b_stride), [batch, k, n]),
            Matrix::new(false, (c, float(c_type), ldc, c_stride), [batch, m, n]),
        ];
        let sums = match compute_type {
            68 => Float::F32,
            70 => Float::F64,
            _ => fault(format!("compute type {compute_type} loses precision")),
        };
        on(current(), |machine, gpu| {
            let Blas { mode, stream, workspace } = *machine.blas_handles.get(gpu, handle);
            if mode != DISALLOW_REDUCED_PRECISION_REDUCTION {
                fault("this math mode lets cuBLAS lose precision");
            }
            let gemm = Gemm::new(matrices, sums, [alpha, beta], workspace);
            machine.enqueue(gpu, stream, Work::Gemm(gemm))
        })
    }
}
