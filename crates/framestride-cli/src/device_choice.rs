//! The backends that the program knows, and the `--device` and `--threads` options.

use std::num::NonZeroUsize;
use std::str::FromStr;

use clap::ValueEnum;
use core_types::{Device, DeviceInfo, Error, Queue, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Backend {
    Cpu,
    Vulkan,
    Cuda,
    Hip,
}

impl Backend {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Vulkan => "vulkan",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }

    pub(crate) fn list(self) -> Result<Vec<DeviceInfo>> {
        match self {
            Self::Vulkan => vulkan_compute::list_devices(),
            _ => Ok(vec![self.open(None)?.info().clone()]),
        }
    }

    fn open(self, ordinal: Option<usize>) -> Result<Device> {
        let absent = |backend, reason| Err(Error::DeviceUnavailable { backend, reason });
        let not_built = || "this version has no such backend; use --device vulkan".to_owned();
        match (self, ordinal) {
            (Self::Cpu, None | Some(0)) => Ok(Device::cpu()),
            (Self::Cpu, Some(n)) => {
                absent("CPU", format!("cpu:{n} does not exist: the last is cpu:0"))
            }
            (Self::Vulkan, None) => vulkan_compute::default_device(),
            (Self::Vulkan, Some(ordinal)) => vulkan_compute::device(ordinal),
            (Self::Cuda, _) => absent("CUDA", not_built()),
            (Self::Hip, _) => absent("HIP", not_built()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum DeviceChoice {
    Auto,
    Named(Backend, Option<usize>),
}

impl FromStr for DeviceChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected auto, cpu, vulkan, cuda or hip, with :N for an ordinal";
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        let (name, ordinal) =
            text.split_once(':').map_or((text, None), |(name, n)| (name, Some(n)));
        let backend = ValueEnum::from_str(name, true).map_err(|_| EXPECTED)?;
        Ok(Self::Named(backend, ordinal.map(str::parse).transpose().map_err(|_| EXPECTED)?))
    }
}

/// The options of every command that computes.
#[derive(Debug, clap::Args)]
pub(crate) struct ComputeOptions {
    /// cpu, vulkan, cuda or hip, with :N for an ordinal; auto takes a real GPU, else the CPU
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// How many threads work on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl ComputeOptions {
    /// Applies the options.
    pub(crate) fn queue(&self) -> Result<Queue> {
        core_types::set_num_threads(self.threads.map_or(0, NonZeroUsize::get));
        match self.device {
            DeviceChoice::Named(backend, ordinal) => backend.open(ordinal)?.queue(),
            DeviceChoice::Auto => real_gpu().unwrap_or_else(Device::cpu).queue(),
        }
    }
}

fn real_gpu() -> Option<Device> {
    let has_gpu = |backend: &&Backend| {
        backend.list().is_ok_and(|all| all.iter().any(|info| info.class().is_gpu()))
    };
    Backend::value_variants().iter().filter(has_gpu).find_map(|backend| backend.open(None).ok())
}
