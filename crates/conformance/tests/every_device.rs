//! Runs the cases on every device of this machine. A word on the command line filters them.

mod backends;

use std::env;
use std::process::ExitCode;

use conformance::Target;
use test_support::is_expected;

fn main() -> ExitCode {
    let targets = backends::BACKENDS.map(|backend| {
        Target::all_of(
            backend.name,
            (backend.list_devices)(),
            backend.device,
            is_expected(backend.name),
        )
    });
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let report = conformance::run(&targets.concat(), &filter);
    println!("{report}");
    if report.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
