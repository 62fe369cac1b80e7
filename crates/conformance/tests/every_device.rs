//! Runs the cases on every device of this machine. A word on the command line filters them.

use std::env;
use std::process::ExitCode;

use conformance::Target;
use core_types::Device;
use test_support::is_expected;

fn main() -> ExitCode {
    let targets = [
        vec![Target::Present(Device::cpu())],
        Target::all_of(
            "vulkan",
            vulkan_compute::list_devices(),
            vulkan_compute::device,
            is_expected("vulkan"),
        ),
        Target::all_of(
            "cuda",
            cuda_adapter::list_devices(),
            cuda_adapter::device,
            is_expected("cuda"),
        ),
        Target::all_of("hip", hip_fft::list_devices(), hip_fft::device, is_expected("hip")),
    ];
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let report = conformance::run(&targets.concat(), &filter);
    println!("{report}");
    if report.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
