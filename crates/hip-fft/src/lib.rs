//! The HIP device of framestride, for AMD's GPUs. It also re-exports all of `core-fft`.
//!
//! It needs the HIP runtime of ROCm 5.2 or later at run time, and hipRTC for any kernel that is not
//! in a kernel pack. Large matrix multiplications use rocBLAS if it is installed. Building the
//! crate needs no ROCm, except with the feature `linked`.
//!
//! It leaves the thread's current device as it found it. [`Device::native_handles`] shares streams
//! and memory.
//!
//! ```
//! use hip_fft::{DType, Queue, Tensor};
//!
//! let queue = hip_fft::default_device().map_or(Ok(Queue::cpu()), |gpu| gpu.queue())?;
//! let spectrum = hip_fft::rfft2(&Tensor::zeros(&[270, 480], DType::F32, &queue)?)?;
//! assert_eq!(spectrum.shape(), [270, 241]);
//! # Ok::<(), hip_fft::Error>(())
//! ```

mod api;
mod driver;
mod hiprtc;
mod libraries;
#[cfg(feature = "linked")]
mod linked;
mod rocblas;
mod tensile;

pub use core_fft::*;
pub use core_types::DeviceInfo;
use core_types::internal::OpenDevices;

use self::driver::Hip;

static OPEN: OpenDevices = OpenDevices::new();

/// The HIP devices, without opening them. The list is never empty.
///
/// # Errors
/// If there is no HIP runtime, or it has no device.
pub fn list_devices() -> Result<Vec<DeviceInfo>> {
    driver_backend::list_devices::<Hip>(&OPEN)
}

/// The device with this ordinal, which is HIP's own. While it is open, each call gives the same one.
///
/// # Errors
/// If there is no such device, or the runtime cannot open it.
pub fn device(ordinal: usize) -> Result<Device> {
    driver_backend::device::<Hip>(&OPEN, ordinal)
}

/// The first device.
///
/// # Errors
/// If there is none, or the runtime cannot open it.
pub fn default_device() -> Result<Device> {
    device(0)
}

/// For framestride's own programs, tools and tests. It may change in any release.
#[doc(hidden)]
pub mod internal {
    use core_types::internal::BackendEntry;

    pub use crate::hiprtc::{compiler, target};

    /// This crate's row in a table of backends.
    pub const BACKEND: BackendEntry = BackendEntry {
        name: "hip",
        list_devices: crate::list_devices,
        device: crate::device,
        default_device: crate::default_device,
        has_compiler: || compiler().is_ok(),
    };
}
