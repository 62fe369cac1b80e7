//! The list of cases.

use std::fmt::{self, Debug};

use anyhow::{Result, bail, ensure};

use crate::guarded::Fixture;

pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Fixture) -> Result<()>,
    /// Whether it runs with the plain kernels, and again with each variant that the device offers
    /// for its operations. Otherwise it runs once, with those that the device's trials choose.
    pub(crate) runs_each_variant: bool,
}

/// Lists functions as the cases of a module, under their own names.
macro_rules! cases {
    ($group:literal: $($function:ident),* $(,)?) => { cases!($group, false, $($function),*); };
    ($group:literal with each variant: $($function:ident),* $(,)?) => {
        cases!($group, true, $($function),*);
    };
    ($group:literal, $runs_each_variant:literal, $($function:ident),*) => {
        pub(crate) const CASES: &[crate::cases::Case] = &[$(crate::cases::Case {
            name: concat!($group, "/", stringify!($function)),
            run: $function,
            runs_each_variant: $runs_each_variant,
        }),*];
    };
}

mod copies;
pub(crate) mod fft;
mod kernels;
mod native;
mod pictures;
mod queues;
mod random_program;
mod runtime;
mod step;
mod submissions;
mod tensors;
mod tiers;

/// Large enough that a command is still running when the next is submitted.
pub(crate) const LARGE: usize = 4 << 20;

pub(crate) fn all() -> impl Iterator<Item = &'static Case> {
    let runtime_cases = [
        runtime::CASES,
        random_program::CASES,
        queues::CASES,
        copies::CASES,
        kernels::CASES,
        tiers::CASES,
        submissions::CASES,
        native::CASES,
    ];
    let tensor_cases = [
        tensors::layouts::CASES,
        tensors::casts::CASES,
        tensors::elementwise::CASES,
        tensors::reductions::CASES,
        tensors::indexing::CASES,
        tensors::sorting::CASES,
        tensors::scans::CASES,
        tensors::norms::CASES,
        tensors::attention::CASES,
        tensors::joins::CASES,
        tensors::matmul::CASES,
        tensors::conv::CASES,
        tensors::convolutions::CASES,
        tensors::pooling::CASES,
        tensors::resampling::CASES,
        tensors::textures::CASES,
        tensors::graphs::CASES,
        tensors::fusion::CASES,
        tensors::model_passes::CASES,
        tensors::variants::CASES,
    ];
    runtime_cases
        .into_iter()
        .chain(tensor_cases)
        .chain([pictures::CASES])
        .chain([
            fft::transforms::CASES,
            fft::callbacks::CASES,
            fft::signal::CASES,
            fft::divided::CASES,
        ])
        .flatten()
}

/// The error with which a case says that it does not apply to a device.
#[derive(Debug)]
pub(crate) struct Skip(&'static str);

impl fmt::Display for Skip {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

fn expect_equal<T: PartialEq + Debug>(actual: &[T], expected: &[T]) -> Result<()> {
    ensure!(
        actual.len() == expected.len(),
        "got {} elements, expected {}",
        actual.len(),
        expected.len()
    );
    match actual.iter().zip(expected).position(|(actual, expected)| actual != expected) {
        Some(at) => bail!("element {at} is {:?}, expected {:?}", actual[at], expected[at]),
        None => Ok(()),
    }
}

fn expect_error<T>(outcome: core_types::Result<T>, words: &str) -> Result<()> {
    let Err(error) = outcome else { bail!("expected an error with {words:?}") };
    ensure!(error.to_string().contains(words), "expected an error with {words:?}, got: {error}");
    Ok(())
}

fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
