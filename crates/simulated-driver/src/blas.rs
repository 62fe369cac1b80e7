//! The matrix multiplication that the simulations of cuBLAS and rocBLAS share.

use std::ffi::c_void;
use std::ptr;

use half::{bf16, f16};

use crate::calls::on;
use crate::fault;
use crate::machine::{Gpu, Machine, Outcome};
use crate::settings::SETTINGS;

/// The settings of a handle.
#[derive(Default)]
pub(crate) struct Blas {
    /// The math mode of cuBLAS, or the atomics mode of rocBLAS.
    pub(crate) mode: i32,
    pub(crate) stream: usize,
    /// Its address and its size.
    pub(crate) workspace: Option<[usize; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Float {
    F32,
    F64,
    F16,
    BF16,
}

#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    address: usize,
    float: Float,
    /// The batch size, the rows and the columns. `strides` has the stride of each, in elements.
    sizes: [usize; 3],
    strides: [usize; 3],
}

impl Matrix {
    /// The tuple holds an operand's address, data type, leading dimension and batch stride, in the
    /// order of both libraries' parameters.
    pub(crate) fn new(
        is_transposed: bool,
        (address, float, leading, stride): (usize, Float, i32, i64),
        sizes: [i32; 3],
    ) -> Self {
        let stored_rows = sizes[if is_transposed { 2 } else { 1 }];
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
    /// `sums` is the compute type.
    ///
    /// # Safety
    /// `factors` point to `alpha` and `beta`, which have that type.
    pub(crate) unsafe fn new(
        matrices: [Matrix; 3],
        sums: Float,
        factors: [*const c_void; 2],
        workspace: Option<[usize; 2]>,
    ) -> Self {
        let float = matrices[2].float;
        if sums != if float == Float::F64 { Float::F64 } else { Float::F32 } {
            fault("the compute type loses precision, or does not suit the matrices");
        }
        // SAFETY: the caller's promise.
        let factors = factors.map(|factor| unsafe {
            if sums == Float::F64 { *factor.cast::<f64>() } else { (*factor.cast::<f32>()).into() }
        });
        if factors != [1.0, 0.0] || matrices.iter().any(|matrix| matrix.float != float) {
            fault("only a plain product in one dtype is simulated");
        }
        let workspace =
            workspace.unwrap_or_else(|| fault("the library would allocate a workspace of its own"));
        Self { matrices, workspace }
    }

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

/// Changes a setting of a handle.
pub(crate) fn change(gpu: Gpu, handle: usize, setting: impl FnOnce(&mut Blas)) -> Outcome {
    on(gpu, |machine, gpu| {
        setting(machine.blas_handles.get(gpu, handle));
        Ok(())
    })
}
