//! One list of cases that every framestride device must pass.
//!
//! Each case compares with something independent, such as a formula in `f64` or a naive loop, and
//! every buffer that it allocates has guard bytes on both sides. No case needs a file or an encoder.
//! It is for `framestride selftest` and the tests alone, and may change in any release.
//!
//! ```
//! use conformance::Target;
//! use core_types::Device;
//!
//! let report = conformance::run(&[Target::Present(Device::cpu())], "fill");
//! println!("{report}");
//! assert!(report.is_success());
//! ```

mod cases;
mod guarded;
mod report;
mod variants;

use std::panic::{self, AssertUnwindSafe};

use core_types::{Device, DeviceInfo};

use self::cases::{Case, Skip};
use self::guarded::Fixture;
use self::report::Outcome;
pub use self::report::Report;
use self::variants::with_each_variant;

/// A column of the report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Target {
    /// A device to run the cases on.
    Present(Device),
    /// A kind of device that could not be opened.
    Absent {
        /// Its name, such as `vulkan`.
        backend: String,
        /// Why it could not be opened.
        reason: String,
        /// Whether the device was expected. If so its cases fail; otherwise they are skipped.
        is_expected: bool,
    },
}

impl Target {
    /// A target for each device that a backend has `listed`, or one absent target with the reason
    /// why listing failed.
    pub fn all_of(
        backend: &str,
        listed: core_types::Result<Vec<DeviceInfo>>,
        open: impl Fn(usize) -> core_types::Result<Device>,
        is_expected: bool,
    ) -> Vec<Self> {
        let absent = |backend, error: core_types::Error, is_expected| Self::Absent {
            backend,
            reason: error.to_string(),
            is_expected,
        };
        let target = |info: DeviceInfo| {
            open(info.ordinal())
                .map_or_else(|error| absent(info.to_string(), error, true), Self::Present)
        };
        match listed {
            Ok(devices) => devices.into_iter().map(target).collect(),
            Err(error) => vec![absent(backend.into(), error, is_expected)],
        }
    }
}

/// The names of the cases that `filter` selects: the one that has it as its whole name, or else all
/// that contain it.
pub fn names(filter: &str) -> impl Iterator<Item = &'static str> {
    selected(filter).map(|case| case.name)
}

fn selected(filter: &str) -> impl Iterator<Item = &'static Case> {
    let is_whole = cases::all().any(|case| case.name == filter);
    cases::all()
        .filter(move |case| if is_whole { case.name == filter } else { case.name.contains(filter) })
}

/// Runs the cases that [`names`] gives on every target.
pub fn run(targets: &[Target], filter: &str) -> Report {
    let columns = targets.iter().map(|target| match target {
        Target::Present(device) => {
            let info = device.info();
            (info.to_string(), format!("{} ({})", info.name(), info.class()))
        }
        Target::Absent { backend, reason, .. } => (backend.clone(), format!("absent: {reason}")),
    });
    let rows = selected(filter).map(|case| {
        (case.name, targets.iter().map(|target| run_case(case, target, targets)).collect())
    });
    Report { columns: columns.collect(), rows: rows.collect() }
}

/// Checks transforms of one length: a plain one that fills a tile of the CPU, and one with random
/// options.
///
/// # Errors
/// If a result is wrong. The error describes the transform.
pub fn check_fft_length(device: &Device, length: usize) -> anyhow::Result<()> {
    use cases::fft::trial::{Kind, Trial};
    let (fixture, mut random) =
        (Fixture::new(device, Vec::new())?, fastrand::Rng::with_seed(length as u64));
    let lines = if length > 1 << 13 { 1 } else { 17 };
    Trial::new(Kind::Complex, core_types::DType::F32, &[lines, length], &[1]).check(&fixture)?;
    Trial::random(&mut random, length)?.check(&fixture)?;
    fixture.check_guards()
}

fn run_case(case: &Case, target: &Target, all: &[Target]) -> Outcome {
    let device = match target {
        Target::Present(device) => device,
        Target::Absent { is_expected, .. } => return Outcome::Absent { is_expected: *is_expected },
    };
    let others = all.iter().filter_map(|target| match target {
        Target::Present(other) if other != device => Some(other.clone()),
        _ => None,
    });
    let attempt = || {
        let fixture = Fixture::new(device, others.clone().collect())?;
        (case.run)(&fixture)?;
        fixture.check_guards()
    };
    let run =
        || if case.runs_each_variant { with_each_variant(device, attempt) } else { attempt() };
    let outcome = panic::catch_unwind(AssertUnwindSafe(run));
    device.release_cached_memory();
    match outcome {
        Ok(Ok(())) => Outcome::Passed,
        Ok(Err(error)) if error.is::<Skip>() => Outcome::Skipped(error.to_string()),
        Ok(Err(error)) => Outcome::Failed(format!("{error:#}")),
        Err(_) => Outcome::Failed("it panicked".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_device_is_skipped_with_its_reason_unless_it_is_expected() {
        let report = |is_expected| {
            let absent = Target::Absent {
                backend: "vulkan".into(),
                reason: "no driver".into(),
                is_expected,
            };
            run(&[Target::Present(Device::cpu()), absent], "fills_at")
        };
        let (skipped, failed) = (report(false), report(true));
        assert!(skipped.is_success() && !failed.is_success());
        assert!(skipped.to_string().contains("vulkan: absent: no driver"));
        assert!(skipped.to_string().ends_with("1 passed, 0 failed, 1 skipped"));
        assert!(failed.to_string().ends_with("1 passed, 1 failed, 0 skipped"));
    }
}
