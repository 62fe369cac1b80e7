//! The table of backends. The program has its own, since it depends on this crate.

use core_types::internal::BackendEntry;

pub(crate) const BACKENDS: [BackendEntry; 4] = [
    BackendEntry::CPU,
    vulkan_compute::internal::BACKEND,
    cuda_adapter::internal::BACKEND,
    hip_fft::internal::BACKEND,
];
