//! Whether the absence of a device skips a test or fails it.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

/// Whether `backend` is among the comma-separated names in `FRAMESTRIDE_EXPECT_DEVICES`.
pub fn is_expected(backend: &str) -> bool {
    env::var("FRAMESTRIDE_EXPECT_DEVICES")
        .is_ok_and(|list| list.split(',').any(|name| name.trim() == backend))
}

/// The value of `opened`. If that is an error, it reports the test as skipped and returns `None`,
/// or panics if `backend` is expected.
pub fn present<T>(backend: &str, opened: Result<T, impl Display>) -> Option<T> {
    opened
        .map_err(|reason| {
            assert!(!is_expected(backend), "{backend} is expected here: {reason}");
            // Not `eprintln!`, which the harness hides for a test that passes.
            let _ = writeln!(io::stderr(), "skipped on {backend}: {reason}");
        })
        .ok()
}
