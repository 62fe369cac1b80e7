//! The functions of cuBLAS that multiply matrices, with the constants of `cublas_api.h`.

use std::ffi::c_void;
use std::ptr;

use half::{bf16, f16};

use crate::calls::{code_of, exports, on, releasing, write_out};
use crate::cuda::current;
use crate::fault;
use crate::machine::{Gpu, Machine};
use crate::settings::SETTINGS;
use crate::streams::Work;

const DISALLOW_REDUCED_PRECISION_REDUCTION: i32 = 16;
const WORKSPACE_ALIGNMENT: usize = 256;

/// The settings of a handle.
#[derive(Default)]
pub(crate) struct Blas {
    math_mode: i32,
    stream: usize,
    /// Its address and its size.
    workspace: Option<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Float {
    F32,
    F64,
    F16,
    BF16,
}

#[derive(Clone, Copy)]
struct Matrix {
    address: usize,
    float: Float,
    /// The batch size, the rows and the columns. `strides` has the stride of each, in elements.
    sizes: [usize; 3],
    strides: [usize; 3],
}

impl Matrix {
    /// The tuple holds an operand's address, data type, leading dimension and batch stride, in the
    /// order of cuBLAS's parameters.
    fn new(
        is_transposed: i32,
        (address, kind, leading, stride): (usize, i32, i32, i64),
        sizes: [i32; 3],
    ) -> Self {
        let float = match kind {
            0 => Float::F32,
            1 => Float::F64,
            2 => Float::F16,
            14 => Float::BF16,
            _ => fault(format!("matrices of type {kind} are not simulated")),
        };
        let stored_rows = sizes[if is_transposed == 0 { 1 } else { 2 }];
        if sizes.iter().any(|&size| size < 1) || leading < stored_rows || stride < 0 {
            fault(format!("matrices of {sizes:?} cannot have the strides {leading} and {stride}"));
        }
        let mut strides = [stride as usize, 1, leading as usize];
        strides[1..].rotate_left(is_transposed as usize);
        Self { address, float, sizes: sizes.map(|size| size as usize), strides }
    }

    fn element_bytes(&self) -> usize {
        match self.float {
            Float::F64 => 8,
            Float::F32 => 4,
            Float::F16 | Float::BF16 => 2,
        }
    }

    fn at(&self, [matrix, row, column]: [usize; 3]) -> usize {
        let position = matrix * self.strides[0] + row * self.strides[1] + column * self.strides[2];
        self.address + position * self.element_bytes()
    }

    fn span(&self) -> usize {
        self.at(self.sizes.map(|size| size - 1)) + self.element_bytes() - self.address
    }

    /// # Safety
    /// The element is in a live block.
    unsafe fn read(&self, index: [usize; 3]) -> f64 {
        let at = self.at(index);
        // SAFETY: the caller's promise.
        unsafe {
            match self.float {
                Float::F64 => *(at as *const f64),
                Float::F32 => (*(at as *const f32)).into(),
                Float::F16 => (*(at as *const f16)).into(),
                Float::BF16 => (*(at as *const bf16)).into(),
            }
        }
    }

    /// # Safety
    /// The element is in a live block.
    unsafe fn write(&self, index: [usize; 3], value: f64) {
        let at = self.at(index);
        // SAFETY: the caller's promise.
        unsafe {
            match self.float {
                Float::F64 => *(at as *mut f64) = value,
                Float::F32 => *(at as *mut f32) = value as f32,
                Float::F16 => *(at as *mut f16) = f16::from_f32(value as f32),
                Float::BF16 => *(at as *mut bf16) = bf16::from_f32(value as f32),
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Gemm {
    matrices: [Matrix; 3],
    workspace: [usize; 2],
}

impl Gemm {
    pub(crate) fn run(&self, machine: &Machine, gpu: Gpu) {
        let Self { matrices: [a, b, c], workspace: [workspace, bytes] } = self;
        for matrix in [a, b, c] {
            machine.check_access(gpu, matrix.address, matrix.span());
        }
        machine.check_access(gpu, *workspace, *bytes);
        // TensorFloat-32 keeps ten bits of the mantissa.
        let kept_bits = if SETTINGS.rounds_blas_inputs { !0 << (52 - 10) } else { !0 };
        // SAFETY: all of these bytes are in live blocks.
        unsafe {
            // Writing junk to both ends of the workspace makes a test fail if the workspace is
            // shared with anything else.
            for at in [*workspace, workspace + bytes - 1] {
                ptr::write(at as *mut u8, 0xcd);
            }
            let read =
                |matrix: &Matrix, index| f64::from_bits(matrix.read(index).to_bits() & kept_bits);
            for matrix in 0..c.sizes[0] {
                for (row, column) in
                    (0..c.sizes[1]).flat_map(|row| (0..c.sizes[2]).map(move |column| (row, column)))
                {
                    let term = |k| read(a, [matrix, row, k]) * read(b, [matrix, k, column]);
                    c.write([matrix, row, column], (0..a.sizes[2]).map(term).sum());
                }
            }
        }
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
        change(handle, |blas| blas.math_mode = mode)
    }
    fn cublasSetStream_v2(handle: usize, stream: usize) {
        change(handle, |blas| (blas.stream, blas.workspace) = (stream, None))
    }
    fn cublasSetWorkspace_v2(handle: usize, address: usize, bytes: usize) {
        if !address.is_multiple_of(WORKSPACE_ALIGNMENT) {
            fault("the workspace is not aligned");
        }
        change(handle, |blas| blas.workspace = Some([address, bytes]))
    }
    fn cublasGemmStridedBatchedEx(
        handle: usize, transposes_a: i32, transposes_b: i32, m: i32, n: i32, k: i32,
        alpha: *const c_void, a: usize, a_type: i32, lda: i32, a_stride: i64,
        b: usize, b_type: i32, ldb: i32, b_stride: i64,
        beta: *const c_void, c: usize, c_type: i32, ldc: i32, c_stride: i64,
        batch: i32, compute_type: i32, _: i32
    ) {
        let matrices = [
            Matrix::new(transposes_a, (a, a_type, lda, a_stride), [batch, m, k]),
            Matrix::new(transposes_b, (b, b_type, ldb, b_stride), [batch, k, n]),
            Matrix::new(0, (c, c_type, ldc, c_stride), [batch, m, n]),
        ];
        let factors = match (matrices[2].float, compute_type) {
            (Float::F64, 70) => [alpha, beta].map(|factor| *factor.cast::<f64>()),
            (Float::F32 | Float::F16 | Float::BF16, 68) => [alpha, beta].map(|factor| (*factor.cast::<f32>()).into()),
            _ => fault(format!("compute type {compute_type} loses precision, or does not suit the matrices")),
        };
        if factors != [1.0, 0.0] || [a_type, b_type] != [c_type; 2] {
            fault("only a plain product in one dtype is simulated");
        }
        on(current(), |machine, gpu| {
            let Blas { math_mode, stream, workspace } = *machine.blas_handles.get(gpu, handle);
            if math_mode != DISALLOW_REDUCED_PRECISION_REDUCTION {
                fault("this math mode lets cuBLAS lose precision");
            }
            let workspace = workspace.unwrap_or_else(|| fault("cuBLAS would allocate a workspace of its own"));
            machine.enqueue(gpu, stream, Work::Gemm(Gemm { matrices, workspace }))
        })
    }
}

fn change(handle: usize, setting: impl FnOnce(&mut Blas)) -> crate::machine::Outcome {
    on(current(), |machine, gpu| {
        setting(machine.blas_handles.get(gpu, handle));
        Ok(())
    })
}
