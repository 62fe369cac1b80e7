//! Runs the cases on every device of this machine. A word on the command line filters them.

use std::env;
use std::process::ExitCode;

use conformance::Target;
use core_types::Device;

fn main() -> ExitCode {
    vulkan_compute::enable_validation();
    let mut targets = vec![Target::Present(Device::cpu())];
    let vulkan = vulkan_compute::list_devices().and_then(|all| {
        all.iter().map(|info| vulkan_compute::device(info.ordinal())).collect::<Result<Vec<_>, _>>()
    });
    match vulkan {
        Ok(devices) => targets.extend(devices.into_iter().map(Target::Present)),
        Err(reason) => targets.push(Target::Absent {
            backend: "vulkan".into(),
            reason: reason.to_string(),
            is_expected: test_support::is_expected("vulkan"),
        }),
    }
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let report = conformance::run(&targets, &filter);
    println!("{report}");
    if report.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
