//! Checks of a tensor's values, such as that indices are in bounds. A GPU's kernel cannot fail, so
//! the host reads the outcome: at once, or after each run if the check is part of a recording.

use std::cell::RefCell;

use core_types::{Error, Result};

use crate::Tensor;

thread_local!(static DEFERRED: RefCell<Option<Vec<Requirement>>> = const { RefCell::new(None) });

/// A condition, and the error to give if it is false.
#[derive(Debug)]
pub(crate) struct Requirement {
    operation: &'static str,
    /// One `bool`.
    pub(crate) is_met: Tensor,
    reason: String,
}

impl Requirement {
    pub(crate) fn verify(&self) -> Result<()> {
        match self.is_met.to_vec::<bool>()?[..] {
            [true] => Ok(()),
            _ => Err(Error::invalid(self.operation, &self.reason)),
        }
    }
}

/// Fails with `reason` unless every element of `conditions`, which are `bool`, is true.
///
/// # Errors
/// If one is false. During a recording, each run reports that instead.
pub fn require(operation: &'static str, conditions: &Tensor, reason: String) -> Result<()> {
    if conditions.layout().is_empty() {
        return Ok(());
    }
    let requirement = Requirement { operation, is_met: conditions.min(..)?, reason };
    if !core_types::internal::is_tracing(conditions.device()) {
        return requirement.verify();
    }
    DEFERRED.with_borrow_mut(|deferred| deferred.get_or_insert_default().push(requirement));
    Ok(())
}

/// Whether the trace that this thread is making has any requirement.
pub fn has_requirements() -> bool {
    DEFERRED.with_borrow(Option::is_some)
}

/// Calls `record`, which makes a trace, and also returns the requirements of that trace.
pub(crate) fn collect<T>(record: impl FnOnce() -> T) -> (T, Vec<Requirement>) {
    let outer = DEFERRED.take();
    let outcome = record();
    (outcome, DEFERRED.replace(outer).unwrap_or_default())
}
