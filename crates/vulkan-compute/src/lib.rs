//! The Vulkan device of framestride.
//!
//! It needs a driver with Vulkan 1.2 at run time, and no Vulkan SDK to build.
//!
//! ```
//! let queue = vulkan_compute::default_device()?.queue()?;
//! let buffer = queue.allocate(3)?;
//! queue.upload(&[1, 2, 3], &buffer)?;
//!
//! let mut bytes = [0; 3];
//! queue.download(&buffer, &mut bytes)?;
//! assert_eq!(bytes, [1, 2, 3]);
//! # Ok::<(), vulkan_compute::Error>(())
//! ```

mod adapter;
mod arguments;
mod backend;
mod batcher;
mod context;
mod deadline;
mod descriptors;
mod float_controls;
mod glsl;
mod graph;
mod image;
mod instance;
mod kernel;
mod matrix_units;
mod memory;
mod memory_types;
mod ordering;
mod pipeline;
mod recording;
mod reflection;
mod registry;
mod semaphore;
mod spirv_module;
#[cfg(test)]
mod spy;
mod stream;
mod submitter;
mod timer;
mod validation;
mod work;

pub use core_types::{Device, DeviceInfo, Error, Queue, Result};
pub use registry::{default_device, device, list_devices};

/// For framestride's own programs, tools and tests. It may change in any release.
#[doc(hidden)]
pub mod internal {
    use core_types::internal::BackendEntry;

    pub use crate::glsl::{compile_to_spirv, pack_key};
    pub use crate::validation::enable_validation;

    /// This crate's row in a table of backends.
    pub const BACKEND: BackendEntry = BackendEntry {
        name: "vulkan",
        list_devices: crate::list_devices,
        device: crate::device,
        default_device: crate::default_device,
        has_compiler: || true,
    };
}
