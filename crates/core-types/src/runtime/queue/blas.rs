//! Matrix multiplication by the vendor's BLAS library, on the devices that have one.

use crate::hal::command::Command;
use crate::hal::gemm::Gemm;
use crate::schedule::hazards::Mode;
use crate::{Buffer, DType, Device, Event, Queue, Result};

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
    /// positive, and the matrices lie in their buffers, which are this device's. The matrices of
    /// `c` overlap neither each other nor any other buffer.
    #[doc(hidden)]
    pub unsafe fn gemm(&self, gemm: Gemm, buffers: [&Buffer; 4]) -> Result<Event> {
        let regions = buffers.map(|buffer| buffer.region().expect("the sizes are positive"));
        let modes = [Mode::Read, Mode::Read, Mode::Write, Mode::Write];
        let accesses = buffers.iter().zip(modes).filter_map(|(buffer, mode)| buffer.access(mode));
        // SAFETY: the regions are those of the accesses, and the caller vouches for the rest.
        unsafe { self.submit("matmul", &Command::Gemm { gemm, regions }, accesses, None) }
    }
}
