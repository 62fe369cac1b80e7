//! Matrix multiplication by rocBLAS, which is loaded at run time if it is installed.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{LazyLock, Mutex};

use core_types::internal::{Gemm, GemmMatrix, lock};
use core_types::{DType, RawStream};
use driver_backend::{Failure, Handle, Status};
use libloading::Library;

use crate::driver::loaded;
use crate::{libraries, tensile};

const VARIABLE: &str = "FRAMESTRIDE_ROCBLAS";
/// The names in ROCm 7, in ROCm 6, in ROCm 5.6 and 5.7, and in PyTorch's wheels. In earlier
/// releases a graph cannot capture rocBLAS, or does so only as a beta feature.
const NAMES: [&str; 4] = ["librocblas.so.5", "librocblas.so.4", "librocblas.so.3", "librocblas.so"];
/// The major version of rocBLAS in ROCm 5.6.
const OLDEST_VERSION: u32 = 3;
/// rocBLAS's own default for most GPUs. It picks only kernels that fit the workspace it is given.
const WORKSPACE_BYTES: usize = 32 << 20;
const WORKSPACE_ALIGNMENT: usize = 256;
/// With atomic additions, the last bits of a result would differ from run to run.
const ATOMICS_NOT_ALLOWED: c_int = 0;
const STANDARD_ALGORITHM: c_int = 0;

type Pointer = *mut c_void;
#[rustfmt::skip]
type GemmStridedBatched = unsafe extern "C" fn(
    Pointer, c_int, c_int, i32, i32, i32,
    *const c_void, u64, c_int, i32, i64, u64, c_int, i32, i64,
    *const c_void, u64, c_int, i32, i64, u64, c_int, i32, i64,
    i32, c_int, c_int, i32, u32,
) -> u32;

struct Functions {
    create: unsafe extern "C" fn(*mut Pointer) -> u32,
    destroy: unsafe extern "C" fn(Pointer) -> u32,
    set_atomics_mode: unsafe extern "C" fn(Pointer, c_int) -> u32,
    set_stream: unsafe extern "C" fn(Pointer, Pointer) -> u32,
    set_workspace: unsafe extern "C" fn(Pointer, u64, usize) -> u32,
    gemm: GemmStridedBatched,
    version: unsafe extern "C" fn(*mut u8, usize) -> u32,
    /// The address of `hipInit` in the runtime that this library calls.
    runtime: usize,
}

static FUNCTIONS: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    // Our streams and memory are valid in only one copy of the runtime. So the only candidates are
    // a rocBLAS that is loaded already, and one that was installed with that copy.
    let runtime = loaded().hipInit as *const c_void;
    let folder = libraries::folder_of(runtime);
    let installed = folder.iter().flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let present = NAMES.into_iter().map(PathBuf::from).filter(|name| libraries::is_loaded(name));
    let load_if_suited = |path: &Path| {
        let functions = load(path).map_err(|error| error.to_string())?;
        if functions.runtime != runtime.addr() {
            return Err("it uses another copy of the HIP runtime".to_owned());
        }
        match functions.major_version() {
            Some(OLDEST_VERSION..) => Ok(functions),
            _ => Err("it is older than that of ROCm 5.6".to_owned()),
        }
    };
    let candidates = present.chain(installed);
    driver_backend::load_first(VARIABLE, candidates, "found no rocBLAS", load_if_suited)
});

fn load(path: &Path) -> Result<Functions, libloading::Error> {
    // SAFETY: a library with this name, or that the user says is rocBLAS, is trusted to be. The
    // types are those of `rocblas.h`, and the library is never unloaded.
    unsafe {
        let library = ManuallyDrop::new(Library::new(path)?);
        Ok(Functions {
            create: *library.get(b"rocblas_create_handle")?,
            destroy: *library.get(b"rocblas_destroy_handle")?,
            set_atomics_mode: *library.get(b"rocblas_set_atomics_mode")?,
            set_stream: *library.get(b"rocblas_set_stream")?,
            set_workspace: *library.get(b"rocblas_set_workspace")?,
            gemm: *library.get(b"rocblas_gemm_strided_batched_ex")?,
            version: *library.get(b"rocblas_get_version_string")?,
            // The loader also looks for a symbol in the libraries that this one depends on.
            runtime: library.get::<*const c_void>(b"hipInit")?.addr(),
        })
    }
}

impl Functions {
    fn major_version(&self) -> Option<u32> {
        let mut text = [0; 256];
        // SAFETY: it writes at most that many bytes, and none if it fails.
        unsafe { (self.version)(text.as_mut_ptr(), text.len()) };
        String::from_utf8_lossy(&text).split_once('.')?.0.parse().ok()
    }
}

/// Converts a rocBLAS status to the closest error code of the runtime.
fn check(call: &'static str, status: u32) -> Status {
    // rocBLAS may leave an error of the runtime behind, even when it succeeds. That is cleared
    // here, since PyTorch would report it as its own.
    // SAFETY: it has no arguments.
    unsafe { (loaded().hipGetLastError)() };
    let code = match status {
        0 => return Ok(()),
        5 => Failure::OUT_OF_MEMORY,
        3 | 4 | 11 => Failure::INVALID_VALUE,
        _ => Failure::UNKNOWN,
    };
    Err(Failure { call, code })
}

/// The library's state for one device. It must be dropped while that device is current.
pub(crate) struct Rocblas {
    functions: &'static Functions,
    /// The stream and the workspace are settings of the handle, so only one multiplication may use
    /// it at a time.
    handle: Mutex<Handle>,
    /// The matrix units of the MI200 series flush subnormals to zero, and in `f16` those are
    /// numbers as large as 6e-5.
    flushes_subnormals: bool,
}

impl Rocblas {
    /// `architecture` is the GPU's, such as `gfx90a`.
    ///
    /// # Safety
    /// The device is current.
    pub(crate) unsafe fn new(architecture: &str) -> Result<Self, String> {
        let (functions, mut handle) = (FUNCTIONS.as_ref()?, ptr::null_mut());
        let folder = libraries::folder_of(functions.gemm as *const c_void);
        if !folder.is_some_and(|folder| tensile::has_kernels(&folder, architecture)) {
            return Err(format!("it has no kernels for {architecture}"));
        }
        let describe = |Failure { call, code }| format!("{call} failed with error {code}");
        // SAFETY: the device is current, and the handle is used only once it has been made.
        unsafe {
            check("rocblas_create_handle", (functions.create)(&mut handle)).map_err(describe)?;
            let flushes_subnormals = architecture == "gfx90a";
            let made =
                Self { functions, handle: Mutex::new(Handle::new(handle)), flushes_subnormals };
            let status = (functions.set_atomics_mode)(handle, ATOMICS_NOT_ALLOWED);
            check("rocblas_set_atomics_mode", status).map_err(describe)?;
            // A new handle has a workspace of its own. Freeing that waits for the device, so it is
            // done now and not in the first multiplication, which a graph might be capturing.
            let status = (functions.set_workspace)(handle, 0, 0);
            check("rocblas_set_workspace", status).map(|()| made).map_err(describe)
        }
    }

    /// `None` if rocBLAS would lose precision in `dtype` on this GPU.
    pub(crate) fn workspace_bytes(&self, dtype: DType) -> Option<usize> {
        (dtype != DType::F16 || !self.flushes_subnormals)
            .then_some(WORKSPACE_BYTES + WORKSPACE_ALIGNMENT)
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
        // The numbers of `rocblas_datatype`. A new handle's math mode never rounds `f32` inputs.
        let (stored, computed) = match dtype {
            DType::F64 => (152, 152),
            DType::F16 => (150, 151),
            DType::BF16 => (168, 151),
            _ => (151, 151),
        };
        // The numbers of `rocblas_operation`.
        let operation = |matrix: GemmMatrix| if matrix.is_transposed { 112 } else { 111 };
        // `alpha` and `beta` must have the compute type.
        let [one, zero]: [*const c_void; 2] = match dtype {
            DType::F64 => [&1_f64, &0_f64].map(|factor| ptr::from_ref(factor).cast()),
            _ => [&1_f32, &0_f32].map(|factor| ptr::from_ref(factor).cast()),
        };
        let (functions, turn) = (self.functions, lock(&self.handle));
        let (handle, workspace) =
            (turn.get(), workspace.next_multiple_of(WORKSPACE_ALIGNMENT as u64));
        // SAFETY: the caller vouches for the stream and the memory, and the workspace has room to
        // be aligned.
        unsafe {
            let status = (functions.set_workspace)(handle, workspace, WORKSPACE_BYTES);
            check("rocblas_set_workspace", status)?;
            check("rocblas_set_stream", (functions.set_stream)(handle, stream.as_ptr()))?;
            // The result is given twice: as the matrix that `beta` scales, and as the output.
            #[rustfmt::skip]
            let status = (functions.gemm)(
                handle, operation(a), operation(b), m, n, k,
                one, at_a, stored, a.leading_dimension, a.batch_stride,
                at_b, stored, b.leading_dimension, b.batch_stride,
                zero, at_c, stored, c.leading_dimension, c.batch_stride,
                at_c, stored, c.leading_dimension, c.batch_stride,
                batch, computed, STANDARD_ALGORITHM, 0, 0,
            );
            // When it is given another stream, rocBLAS queries its previous one. So it must not
            // keep ours, which may have been destroyed by then.
            let forgotten = (functions.set_stream)(handle, ptr::null_mut());
            check("rocblas_gemm_strided_batched_ex", status)
                .and(check("rocblas_set_stream", forgotten))
        }
    }
}

impl Drop for Rocblas {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and its owner has made the device current.
        unsafe { (self.functions.destroy)(lock(&self.handle).get()) };
    }
}
