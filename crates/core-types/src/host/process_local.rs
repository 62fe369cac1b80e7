//! State that a forked child must not inherit.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::host::process_id::process_id;

/// A value that is made on first use, and made again after `fork`.
///
/// A child has only the forking thread, so an inherited value may hold locks that nobody will
/// release, or threads that do not exist. The child therefore never uses or drops it.
#[derive(Debug)]
pub struct ProcessLocal<T: Send + Sync> {
    current: AtomicPtr<Entry<T>>,
    owns: PhantomData<T>,
}

#[derive(Debug)]
struct Entry<T> {
    process: u32,
    value: T,
}

impl<T: Default + Send + Sync> ProcessLocal<T> {
    /// A cell with no value yet.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// This process's value, which is created on the first call.
    pub fn get(&self) -> &T {
        let process = process_id();
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: a published entry is freed only by `drop`, which cannot run while `self` is
            // borrowed.
            if let Some(entry) = unsafe { seen.as_ref() }
                && entry.process == process
            {
                return &entry.value;
            }
            let fresh = Box::into_raw(Box::new(Entry { process, value: T::default() }));
            let swap =
                self.current.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
            if swap.is_err() {
                // SAFETY: another thread published its entry first, so `fresh` was never published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl<T: Default + Send + Sync> Default for ProcessLocal<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + Sync> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        let entry = *self.current.get_mut();
        // SAFETY: a published entry came from `Box::into_raw`, and nothing borrows it any more.
        unsafe {
            if entry.as_ref().is_some_and(|entry| entry.process == process_id()) {
                drop(Box::from_raw(entry));
            }
        }
    }
}
