//! What the tests of several framestride crates share.

mod clips;
mod devices;
#[cfg(unix)]
mod fork;
mod fuzz;

pub use clips::Clips;
pub use devices::{is_expected, present};
#[cfg(unix)]
pub use fork::passes_in_forked_child;
pub use fuzz::{fuzz, rounds};
