//! Matrix multiplication by cuBLAS, which is loaded at run time if it is installed.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{LazyLock, Mutex};

use core_types::internal::{Gemm, lock};
use core_types::{DType, RawStream};
use driver_backend::{Failure, Handle, Status};
use libloading::os::unix::{Library, RTLD_LAZY};

use crate::driver::{OLDEST_VERSION, driver_version};
use crate::folders::{library_folders, own_packages};

const VARIABLE: &str = "FRAMESTRIDE_CUBLAS";
/// cuBLAS refuses a workspace whose address is not a multiple of this.
const WORKSPACE_ALIGNMENT: usize = 256;
/// Without this mode, the partial sums of a split-K multiplication of `f16` or `bf16` may be
/// rounded to that dtype.
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;

type Pointer = *mut c_void;
#[rustfmt::skip]
type GemmStridedBatched = unsafe extern "C" fn(
    Pointer, c_int, c_int, c_int, c_int, c_int,
    *const c_void, u64, c_int, c_int, i64, u64, c_int, c_int, i64,
    *const c_void, u64, c_int, c_int, i64,
    c_int, c_int, c_int,
) -> u32;

struct Functions {
    create: unsafe extern "C" fn(*mut Pointer) -> u32,
    destroy: unsafe extern "C" fn(Pointer) -> u32,
    set_math_mode: unsafe extern "C" fn(Pointer, c_int) -> u32,
    set_stream: unsafe extern "C" fn(Pointer, Pointer) -> u32,
    set_workspace: unsafe extern "C" fn(Pointer, u64, usize) -> u32,
    gemm: GemmStridedBatched,
    _library: Library,
}

static FUNCTIONS: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    let majors = (OLDEST_VERSION..=driver_version().unwrap_or(OLDEST_VERSION)).rev();
    let names = Vec::from_iter(majors.map(|major| PathBuf::from(format!("libcublas.so.{major}"))));
    // A process has one library of each name, and PyTorch may fail with any but its own. So one that
    // is loaded comes first, and then the one that PyTorch would load if it were imported later.
    let is_loaded = |name: &&PathBuf| {
        // SAFETY: this loads nothing.
        unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
    };
    let installed = (own_packages().chain(library_folders()))
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    let candidates = names.iter().filter(is_loaded).cloned().chain(installed);
    driver_backend::load_first(VARIABLE, candidates, "found no cuBLAS", load)
});

fn load(path: &Path) -> Result<Functions, libloading::Error> {
    // SAFETY: a library with this name, or that the user says is cuBLAS, is trusted to be. The
    // types are those of `cublas_api.h`, and the library is kept as long as its functions.
    unsafe {
        let library = Library::new(path)?;
        Ok(Functions {
            create: *library.get(b"cublasCreate_v2")?,
            destroy: *library.get(b"cublasDestroy_v2")?,
            set_math_mode: *library.get(b"cublasSetMathMode")?,
            set_stream: *library.get(b"cublasSetStream_v2")?,
            set_workspace: *library.get(b"cublasSetWorkspace_v2")?,
            gemm: *library.get(b"cublasGemmStridedBatchedEx")?,
            _library: library,
        })
    }
}

/// Converts a cuBLAS status to the closest error code of the driver API.
fn check(call: &'static str, status: u32) -> Status {
    let code = match status {
        0 => return Ok(()),
        3 => Failure::OUT_OF_MEMORY,
        7 => Failure::INVALID_VALUE,
        _ => Failure::UNKNOWN,
    };
    Err(Failure { call, code })
}

/// The library's state for one device. It must be dropped while that device is current.
pub(crate) struct Cublas {
    functions: &'static Functions,
    /// The stream and the workspace are settings of the handle, so only one multiplication may use
    /// it at a time.
    handle: Mutex<Handle>,
    /// The major number of the GPU's compute capability.
    generation: i32,
}

impl Cublas {
    /// # Safety
    /// The device is current.
    pub(crate) unsafe fn new(generation: i32) -> Result<Self, String> {
        let (functions, mut handle) = (FUNCTIONS.as_ref()?, ptr::null_mut());
        let describe = |Failure { call, code }| format!("{call} failed with error {code}");
        // SAFETY: the device is current, and the handle is used only once it has been made.
        unsafe {
            check("cublasCreate", (functions.create)(&mut handle)).map_err(describe)?;
            let made = Self { functions, handle: Mutex::new(Handle::new(handle)), generation };
            let status = (functions.set_math_mode)(handle, DISALLOW_REDUCED_PRECISION_REDUCTION);
            check("cublasSetMathMode", status).map(|()| made).map_err(describe)
        }
    }

    /// The sizes are those that NVIDIA recommends.
    fn aligned_workspace_bytes(&self) -> usize {
        if self.generation >= 9 { 32 << 20 } else { 4 << 20 }
    }

    /// `None` if this GPU cannot multiply matrices of `dtype`.
    pub(crate) fn workspace_bytes(&self, dtype: DType) -> Option<usize> {
        (dtype != DType::BF16 || self.generation >= 8)
            .then(|| self.aligned_workspace_bytes() + WORKSPACE_ALIGNMENT)
    }

    /// # Safety
    /// As `Driver::gemm`.
    pub(crate) unsafe fn gemm(
        &self,
        stream: RawStream,
        gemm: &Gemm,
        addresses: [u64; 4],
    ) -> Status {
        let (Gemm { dtype, m, n, k, batch, a, b, c }, [at_a, at_b, at_c, workspace]) =
            (*gemm, addresses);
        // The numbers of `cudaDataType_t` and of `cublasComputeType_t`.
        let (stored, computed) = match dtype {
            DType::F64 => (1, 70),
            DType::F16 => (2, 68),
            DType::BF16 => (14, 68),
            _ => (0, 68),
        };
        // `alpha` and `beta` must have the compute type.
        let [one, zero]: [*const c_void; 2] = match dtype {
            DType::F64 => [&1_f64, &0_f64].map(|factor| ptr::from_ref(factor).cast()),
            _ => [&1_f32, &0_f32].map(|factor| ptr::from_ref(factor).cast()),
        };
        let (functions, turn) = (self.functions, lock(&self.handle));
        let (handle, workspace) =
            (turn.get(), workspace.next_multiple_of(WORKSPACE_ALIGNMENT as u64));
        // SAFETY: the caller vouches for the stream and the memory, and the workspace has room to be aligned.
        unsafe {
            // Setting the stream resets the workspace, so it comes first.
            check("cublasSetStream", (functions.set_stream)(handle, stream.as_ptr()))?;
            let bytes = self.aligned_workspace_bytes();
            check("cublasSetWorkspace", (functions.set_workspace)(handle, workspace, bytes))?;
            #[rustfmt::skip]
            let status = (functions.gemm)(
                handle, a.is_transposed.into(), b.is_transposed.into(), m, n, k,
                one, at_a, stored, a.leading_dimension, a.batch_stride,
                at_b, stored, b.leading_dimension, b.batch_stride,
                zero, at_c, stored, c.leading_dimension, c.batch_stride,
                batch, computed, DEFAULT_ALGORITHM,
            );
            check("cublasGemmStridedBatchedEx", status)
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and its owner has made the device current.
        unsafe { (self.functions.destroy)(lock(&self.handle).get()) };
    }
}
