//! Locks that detect when they were held at a `fork`, so that the child gets an error instead of a
//! deadlock.
//!
//! A child has only the thread that forked. A lock that another thread held at that moment stays
//! locked for ever, and the data behind it may be half changed.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard};

use crate::host::process_id::process_id;
use crate::host::sync::{lock, wait};
use crate::{Error, Result};

/// Counts the threads that are in a section of code, and remembers which process they belong to.
#[derive(Debug, Default)]
pub(crate) struct SectionCounter {
    /// The process is in the high half and the count in the low half, so they change together.
    state: AtomicU64,
}

/// Counts one thread as being in the section, until it is dropped.
pub(crate) struct SectionGuard<'a>(&'a SectionCounter);

impl SectionCounter {
    pub(crate) const fn new() -> Self {
        Self { state: AtomicU64::new(0) }
    }

    /// Returns `None` if this process was forked while a thread was in the section.
    pub(crate) fn enter(&self) -> Option<SectionGuard<'_>> {
        let process = u64::from(process_id());
        let one_more = |state: u64| {
            let count = state & u64::from(u32::MAX);
            (count == 0 || state >> 32 == process).then_some(process << 32 | (count + 1))
        };
        let entered = self.state.fetch_update(Ordering::AcqRel, Ordering::Acquire, one_more);
        entered.ok().map(|_| SectionGuard(self))
    }
}

impl Drop for SectionGuard<'_> {
    fn drop(&mut self) {
        self.0.state.fetch_sub(1, Ordering::AcqRel);
    }
}

/// A mutex whose data a forked child inherits, unless a thread was using it at the fork.
#[derive(Default)]
pub(crate) struct ForkAwareMutex<T> {
    data: Mutex<T>,
    threads_inside: SectionCounter,
}

pub(crate) struct ForkAwareGuard<'a, T> {
    // First, so that the mutex is unlocked before the thread stops being counted.
    data: MutexGuard<'a, T>,
    _counted: SectionGuard<'a>,
}

impl<T> ForkAwareMutex<T> {
    pub(crate) const fn new(data: T) -> Self {
        Self { data: Mutex::new(data), threads_inside: SectionCounter::new() }
    }

    /// Returns `None` if a thread of the parent process held or awaited the lock at the fork.
    pub(crate) fn lock(&self) -> Option<ForkAwareGuard<'_, T>> {
        let counted = self.threads_inside.enter()?;
        Some(ForkAwareGuard { data: lock(&self.data), _counted: counted })
    }
}

impl<T> ForkAwareGuard<'_, T> {
    /// Unlocks the mutex, and blocks until `condition` is notified.
    pub(crate) fn unlock_and_wait(self, condition: &Condvar) {
        drop(wait(condition, self.data));
    }
}

impl<T> Deref for ForkAwareGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T> DerefMut for ForkAwareGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.data
    }
}

/// Guards the first use of a library that initialises itself behind a lock of its own, which a fork
/// could leave locked.
#[derive(Debug, Default)]
pub struct FirstUse {
    is_done: AtomicBool,
    threads_inside: SectionCounter,
}

impl FirstUse {
    /// The state before the library's first use.
    pub const fn new() -> Self {
        Self { is_done: AtomicBool::new(false), threads_inside: SectionCounter::new() }
    }

    /// Calls `initialise`, unless a call of it has finished already.
    ///
    /// # Errors
    /// If this process was forked while another thread was in `initialise`.
    pub fn ensure(&self, operation: &'static str, initialise: impl FnOnce()) -> Result<()> {
        if !self.is_done.load(Ordering::Acquire) {
            let _counted = (self.threads_inside.enter())
                .ok_or_else(|| interrupted(operation, "detecting the processor"))?;
            initialise();
            self.is_done.store(true, Ordering::Release);
        }
        Ok(())
    }
}

/// The error for state that a thread of the parent process was using at the fork.
pub(crate) fn interrupted(operation: &'static str, activity: &str) -> Error {
    let reason = format!(
        "another thread was {activity} when the process forked; fork while other threads are idle, \
         or start workers with spawn"
    );
    Error::invalid(operation, reason)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use test_support::passes_in_forked_child;

    use super::*;

    /// Runs `in_child` in a child that is forked while another thread runs `busy`, and is blocked
    /// in the callback that `busy` is given.
    fn fork_during(busy: impl FnOnce(&dyn Fn()) + Send, in_child: impl FnOnce()) -> bool {
        let barrier = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| busy(&|| (0..2).for_each(|_| _ = barrier.wait())));
            barrier.wait();
            let passed = passes_in_forked_child(in_child);
            barrier.wait();
            passed
        })
    }

    #[test]
    fn a_child_inherits_a_free_mutex_and_is_refused_one_that_was_held() {
        let mutex = ForkAwareMutex::new(7);
        let hold = |pause: &dyn Fn()| {
            let _guard = mutex.lock();
            pause();
        };
        assert!(fork_during(hold, || assert!(mutex.lock().is_none())));
        assert!(passes_in_forked_child(|| assert_eq!(*mutex.lock().unwrap(), 7)));
    }

    #[test]
    fn a_child_does_not_wait_for_an_initialisation_that_was_cut_off() {
        let first_use = FirstUse::new();
        assert!(fork_during(
            |pause| first_use.ensure("test", pause).unwrap(),
            || assert!(first_use.ensure("test", || ()).unwrap_err().to_string().contains("forked")),
        ));
        assert!(passes_in_forked_child(|| first_use.ensure("test", || unreachable!()).unwrap()));
    }
}
