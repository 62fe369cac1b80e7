//! Locking.
//!
//! The locks are the standard library's. Each keeps all its state in itself, whereas `parking_lot`
//! keeps a global table of waiters that `fork` can copy in a locked state.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. No critical section leaves its data half changed, so poisoning is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condition.wait(guard).unwrap_or_else(PoisonError::into_inner)
}
