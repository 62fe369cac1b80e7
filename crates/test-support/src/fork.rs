//! Running part of a test in a forked child.

use std::panic::{self, AssertUnwindSafe};

/// Turns a hang into a failure.
const DEADLINE_SECONDS: u32 = 120;

/// Whether `body` returns without a panic in a child made by `fork`.
pub fn passes_in_forked_child(body: impl FnOnce()) -> bool {
    // SAFETY: the child runs only `body`, whose behaviour after a fork is what is under test, and
    // leaves without running destructors.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0, "fork failed");
        if child == 0 {
            libc::alarm(DEADLINE_SECONDS);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status == 0
    }
}
