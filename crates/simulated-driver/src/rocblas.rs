//! The functions of rocBLAS that multiply matrices, with the constants of `rocblas-types.h`.

use std::ffi::{c_char, c_void};

use crate::blas::{Blas, Float, Gemm, Matrix, change};
use crate::calls::{code_of, exports, on, releasing, write_name, write_out};
use crate::fault;
use crate::hip::current;
use crate::machine::Outcome;
use crate::streams::Work;

const ATOMICS_NOT_ALLOWED: i32 = 0;
const ATOMICS_ALLOWED: i32 = 1;
const INTERNAL_ERROR: u32 = 6;

fn status(outcome: Outcome) -> u32 {
    if code_of(outcome) == 0 { 0 } else { INTERNAL_ERROR }
}

fn float(datatype: i32) -> Float {
    match datatype {
        150 => Float::F16,
        151 => Float::F32,
        152 => Float::F64,
        168 => Float::BF16,
        _ => fault(format!("matrices of type {datatype} are not simulated")),
    }
}

fn is_transposed(operation: i32) -> bool {
    match operation {
        111 => false,
        112 => true,
        _ => fault(format!("operation {operation} on a matrix is not simulated")),
    }
}

exports! { status;
    fn rocblas_get_version_string(to: *mut c_char, len: usize) {
        write_name(to, len as i32, c"4.3.0.simulated")
    }
    fn rocblas_create_handle(handle: *mut usize) {
        let blas = Blas { mode: ATOMICS_ALLOWED, ..Blas::default() };
        write_out(handle, on(current(), |machine, gpu| Ok(machine.blas_handles.insert(gpu, blas))))
    }
    fn rocblas_destroy_handle(handle: usize) {
        releasing(current(), |machine, gpu| _ = machine.blas_handles.remove(gpu, handle))
    }
    fn rocblas_set_atomics_mode(handle: usize, mode: i32) {
        change(current(), handle, |blas| blas.mode = mode)
    }
    fn rocblas_set_stream(handle: usize, stream: usize) {
        on(current(), |machine, gpu| {
            let previous = std::mem::replace(&mut machine.blas_handles.get(gpu, handle).stream, stream);
            // The real library queries both streams, so both must still exist.
            for queried in [previous, stream].into_iter().filter(|&queried| queried != 0) {
                machine.streams.get(gpu, queried);
            }
            Ok(())
        })
    }
    fn rocblas_set_workspace(handle: usize, address: usize, bytes: usize) {
        change(current(), handle, |blas| blas.workspace = (address != 0).then_some([address, bytes]))
    }
    fn rocblas_gemm_strided_batched_ex(
        handle: usize, operation_a: i32, operation_b: i32, m: i32, n: i32, k: i32,
        alpha: *const c_void, a: usize, a_type: i32, lda: i32, a_stride: i64,
        b: usize, b_type: i32, ldb: i32, b_stride: i64,
        beta: *const c_void, c: usize, c_type: i32, ldc: i32, c_stride: i64,
        d: usize, d_type: i32, ldd: i32, d_stride: i64,
        batch: i32, compute_type: i32, algorithm: i32, solution: i32, flags: u32
    ) {
        if (c, c_type, ldc, c_stride) != (d, d_type, ldd, d_stride) || (algorithm, solution, flags) != (0, 0, 0) {
            fault("only the standard algorithm, with no flags and with `c` the same as `d`, is simulated");
        }
        let matrices = [
            Matrix::new(is_transposed(operation_a), (a, float(a_type), lda, a_stride), [batch, m, k]),
            Matrix::new(is_transposed(operation_b), (b, float(b_type), ldb, b_stride), [batch, k, n]),
            Matrix::new(false, (d, float(d_type), ldd, d_stride), [batch, m, n]),
        ];
        on(current(), |machine, gpu| {
            let Blas { mode, stream, workspace } = *machine.blas_handles.get(gpu, handle);
            if mode != ATOMICS_NOT_ALLOWED {
                fault("with atomics, the results of rocBLAS differ from run to run");
            }
            let gemm = Gemm::new(matrices, float(compute_type), [alpha, beta], workspace);
            machine.enqueue(gpu, stream, Work::Gemm(gemm))
        })
    }
}
