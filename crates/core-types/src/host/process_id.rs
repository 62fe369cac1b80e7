//! The process ID, cached so that the frequent checks for `fork` need no system call.

/// What `std::process::id` gives.
#[cfg(unix)]
pub(crate) fn process_id() -> u32 {
    use std::sync::atomic::{AtomicU32, Ordering};

    /// Zero until it is first needed, and again in a forked child.
    static KNOWN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn forget() {
        KNOWN.store(0, Ordering::Relaxed);
    }

    let known = KNOWN.load(Ordering::Relaxed);
    if known != 0 {
        return known;
    }
    let id = std::process::id();
    // SAFETY: the handler only stores to an atomic, which a forked child may do. It does no harm
    // if it is registered more than once.
    if unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
        KNOWN.store(id, Ordering::Relaxed);
    }
    id
}

#[cfg(not(unix))]
pub(crate) use std::process::id as process_id;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forked_child_has_its_own_identifier() {
        let check = || assert_eq!(process_id(), std::process::id());
        check();
        assert!(test_support::passes_in_forked_child(check));
    }
}
