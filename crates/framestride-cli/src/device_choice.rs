//! The backends that the program knows, and the `--device` and `--threads` options.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use core_types::internal::{BackendEntry, DeviceName};
use core_types::{Device, Queue, Result};

/// Every backend, in the order in which devices are listed. The Python package uses this table too.
pub static BACKENDS: [BackendEntry; 4] = [
    BackendEntry::CPU,
    vulkan_compute::internal::BACKEND,
    cuda_adapter::internal::BACKEND,
    hip_fft::internal::BACKEND,
];

/// The backend with this name, which is in lower case.
pub fn backend_named(name: &str) -> Option<&'static BackendEntry> {
    BACKENDS.iter().find(|backend| backend.name == name)
}

/// Opens a device. For a GPU it also loads the program's kernel pack.
pub(crate) fn open_device(backend: &BackendEntry, ordinal: Option<usize>) -> Result<Device> {
    let device = backend.open(ordinal)?;
    if !device.is_cpu() {
        load_kernel_pack()?;
    }
    Ok(device)
}

static KERNEL_PACK: OnceLock<PathBuf> = OnceLock::new();

/// Says where the program is. The process's own executable may be a Python interpreter instead.
pub(crate) fn look_for_kernels_beside(program: &Path) {
    let _ = KERNEL_PACK.set(program.with_file_name("kernels.pack"));
}

/// Loads the kernel pack beside the program, if there is one. It is loaded once, for all devices.
fn load_kernel_pack() -> Result<()> {
    static IS_LOADED: AtomicBool = AtomicBool::new(false);
    if IS_LOADED.load(Ordering::Acquire) {
        return Ok(());
    }
    if let Some(pack) = KERNEL_PACK.get().filter(|pack| pack.exists()) {
        // SAFETY: the pack is as trusted as the program, since whoever can write to that folder can
        // replace the program too.
        unsafe { core_types::load_kernel_pack(pack)? };
    }
    IS_LOADED.store(true, Ordering::Release);
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum DeviceChoice {
    Auto,
    Named(&'static BackendEntry, Option<usize>),
}

impl DeviceChoice {
    pub(crate) fn open(self) -> Result<Device> {
        match self {
            Self::Named(backend, ordinal) => open_device(backend, ordinal),
            Self::Auto => Ok(real_gpu().unwrap_or_else(Device::cpu)),
        }
    }
}

/// The first usable hardware GPU. CUDA and HIP come before Vulkan, if their run-time compiler is
/// found.
fn real_gpu() -> Option<Device> {
    let is_usable = |backend: &BackendEntry| {
        (backend.list_devices)().is_ok_and(|all| all.iter().any(|info| info.class().is_gpu()))
            && (backend.has_compiler)()
    };
    // HIP's runtime is slow to load, and finds nothing without one of these.
    let hip = ["/dev/kfd", "/dev/dxg"].iter().any(|node| Path::new(node).exists());
    let backends = [
        Some(cuda_adapter::internal::BACKEND),
        hip.then_some(hip_fft::internal::BACKEND),
        Some(vulkan_compute::internal::BACKEND),
    ];
    backends
        .into_iter()
        .flatten()
        .filter(is_usable)
        .find_map(|backend| open_device(&backend, None).ok())
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected auto, cpu, vulkan, cuda or hip, with :N for an ordinal";
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let name = DeviceName::parse(text).ok_or(EXPECTED)?;
        Ok(Self::Named(backend_named(&name.backend).ok_or(EXPECTED)?, name.ordinal))
    }
}

/// The options of every command that computes.
#[derive(Debug, clap::Args)]
pub(crate) struct ComputeOptions {
    /// cpu, vulkan, cuda or hip, with :N to pick one of several; auto takes a hardware GPU if there
    /// is one, else the CPU
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    #[command(flatten)]
    threads: ThreadOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ThreadOptions {
    /// How many threads work on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl ThreadOptions {
    pub(crate) fn apply(&self) {
        core_types::set_num_threads(self.threads.map_or(0, NonZeroUsize::get));
    }
}

impl ComputeOptions {
    /// Applies the options.
    pub(crate) fn queue(&self) -> Result<Queue> {
        self.threads.apply();
        self.device.open()?.queue()
    }
}
