//! The CUDA device of framestride.
//!
//! It needs NVIDIA's driver for CUDA 12 or later at run time, and NVRTC for any kernel that is not
//! in a kernel pack. Large matrix multiplications use cuBLAS if it is installed. Building the crate
//! needs no CUDA toolkit.
//!
//! It works in the device's primary context, which PyTorch and the CUDA runtime use too, and leaves
//! the thread's current context as it found it. [`Device::native_handles`] shares streams and memory.
//!
//! ```
//! match cuda_adapter::default_device() {
//!     Ok(device) => println!("{device} is {}", device.info().name()),
//!     Err(advice) => println!("{advice}"),
//! }
//! ```

mod cublas;
mod driver;
mod folders;
mod nvrtc;

use core_types::internal::OpenDevices;
pub use core_types::{Device, DeviceInfo, Error, Queue, Result};

use self::driver::Cuda;

static OPEN: OpenDevices = OpenDevices::new();

/// The CUDA devices, without opening them. The list is never empty.
///
/// # Errors
/// If there is no driver, it is too old, or it has no device.
pub fn list_devices() -> Result<Vec<DeviceInfo>> {
    driver_backend::list_devices::<Cuda>(&OPEN)
}

/// The device with this ordinal, which is CUDA's own. While it is open, each call gives the same one.
///
/// # Errors
/// If there is no such device, or the driver cannot open it.
pub fn device(ordinal: usize) -> Result<Device> {
    driver_backend::device::<Cuda>(&OPEN, ordinal)
}

/// The first device, which the driver takes to be the fastest.
///
/// # Errors
/// If there is none, or the driver cannot open it.
pub fn default_device() -> Result<Device> {
    device(0)
}

/// For framestride's own programs, tools and tests. It may change in any release.
#[doc(hidden)]
pub mod internal {
    use core_types::internal::BackendEntry;

    pub use crate::folders::set_python_path;
    pub use crate::nvrtc::{compiler, target};

    /// This crate's row in a table of backends.
    pub const BACKEND: BackendEntry = BackendEntry {
        name: "cuda",
        list_devices: crate::list_devices,
        device: crate::device,
        default_device: crate::default_device,
        has_compiler: || compiler().is_ok(),
    };
}
