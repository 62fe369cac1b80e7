//! Choosing between an operation's plain kernel and its variants, on the user's own device.
//!
//! Variants depend on libraries, drivers and GPUs of which our tests cover few. A library may lack
//! code for a GPU, or be configured to round `f32` to TensorFloat-32; matrix units may flush
//! subnormals to zero; and a driver may miscompile a shuffle. So every process checks a variant
//! against the plain kernel before it uses it. Which one is fastest is measured once, and kept on
//! disk.

mod forcing;
mod memory;
pub(crate) mod sizes;
mod trial;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::LazyLock;

use core_types::internal::without_capture;
use core_types::{DType, Device, Error, Layout, Result};
use smallvec::SmallVec;

pub use self::forcing::{Forced, with_variant};
pub use self::memory::failed_variants;
use crate::Tensor;

const PLAIN_VARIABLE: &str = "FRAMESTRIDE_PLAIN_KERNELS";

/// One way to run an operation on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// The kernels that run on every device, and that the others are checked against.
    Plain,
    /// As many launches as the plain kernels, with subgroup shuffles in place of most barriers.
    Subgroups,
    /// One launch in place of several, in which a work group loops over a whole row. It uses
    /// shuffles too.
    OneLaunch,
    /// Our kernel for matrix units.
    MatrixUnits,
    /// The vendor's BLAS.
    Blas,
}

pub(crate) type Variants = SmallVec<[Variant; 3]>;

/// A class of calls that share one choice. They use the same specialisations of their kernels, and
/// have similar sizes.
///
/// It also describes a sample of the class, on which the trials run. The caller's own operands
/// would not do: they may be huge, and while a graph is recorded they hold no values yet.
pub(crate) trait Problem: Copy + Debug + Eq + Hash + Send + 'static {
    /// The variants that could serve it, apart from the plain one. Those that are expected to be
    /// faster come first.
    fn variants(&self) -> Variants;

    /// Whether its time is mostly that of a launch, so that no variant would repay a trial.
    fn is_small(&self) -> bool {
        false
    }

    /// A problem that takes little time, and uses the same specialisations.
    fn for_check(self) -> Self;

    /// The sample's result and then its inputs, which are floats. All the layouts are dense.
    fn operands(&self) -> Result<Vec<(Layout, DType)>>;

    /// Runs the sample, on tensors that [`operands`](Self::operands) describes.
    fn run(&self, variant: Variant, tensors: &[Tensor]) -> Result<()>;
}

/// The variant that serves `problem` on `device`. Variants round differently, so the answer never
/// changes within a process.
pub(crate) fn choose(device: &Device, problem: impl Problem) -> Result<Variant> {
    static SETTING: LazyLock<OsString> =
        LazyLock::new(|| env::var_os(PLAIN_VARIABLE).unwrap_or_default());
    let offered = problem.variants();
    if is_plain_only(&SETTING)? || offered.is_empty() {
        return Ok(Variant::Plain);
    }
    if let Some(forced) = forcing::choose(&offered, |variant| is_correct(device, problem, variant))
    {
        return forced;
    }
    if problem.is_small() {
        return Ok(Variant::Plain);
    }
    memory::once(device, problem, || find_fastest(device, problem, &offered))
}

fn is_plain_only(setting: &OsStr) -> Result<bool> {
    match setting.to_str() {
        Some("" | "0") => Ok(false),
        Some("1") => Ok(true),
        _ => Err(Error::invalid(PLAIN_VARIABLE, format!("{setting:?} is not 0 or 1"))),
    }
}

fn find_fastest(device: &Device, problem: impl Problem, offered: &[Variant]) -> Result<Variant> {
    // A winner from the disk is checked too, since a driver or a library may have changed.
    if let Some(winner) = memory::load_winner(device, problem, offered)
        && (winner == Variant::Plain || is_correct(device, problem, winner)?)
    {
        return Ok(winner);
    }
    let mut correct = Variants::new();
    for &variant in offered {
        if is_correct(device, problem, variant)? {
            correct.push(variant);
        }
    }
    let Some(&likeliest) = correct.first() else { return Ok(Variant::Plain) };
    if let Some(winner) = memory::load_winner(device, problem, &correct) {
        return Ok(winner);
    }
    let rivals: Variants = correct.iter().copied().chain([Variant::Plain]).collect();
    match without_capture(|| trial::fastest(device, problem, &rivals)) {
        // The caller's own operation may still fit.
        Err(Error::OutOfMemory { .. }) => Ok(likeliest),
        outcome => {
            outcome.inspect(|&winner| memory::store_winner(device, problem, &correct, winner))
        }
    }
}

fn is_correct(device: &Device, problem: impl Problem, variant: Variant) -> Result<bool> {
    let problem = problem.for_check();
    memory::once(device, (problem, variant), || {
        let fault = without_capture(|| trial::find_fault(device, problem, variant))?;
        tracing::debug!(%device, ?problem, ?variant, fault, "checked a variant");
        if let Some(fault) = &fault {
            memory::note_failure(device, format!("{variant:?} for {problem:?}: {fault}"));
        }
        Ok(fault.is_none())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_setting_of_the_variable_is_an_error() {
        let settings = ["", "0", "1", "true"].map(|text| is_plain_only(text.as_ref()).ok());
        assert_eq!(settings, [Some(false), Some(false), Some(true), None]);
    }
}
