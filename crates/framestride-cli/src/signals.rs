//! Ending cleanly at a signal.

use std::{io, thread};

use core_types::internal::abandon_writes;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// From now on, a signal that ends the process first removes any unfinished output.
pub(crate) fn handle() -> io::Result<()> {
    let wanted = [SIGHUP, SIGINT, SIGTERM, SIGXFSZ];
    let mut signals = Signals::new(wanted.into_iter().filter(|&signal| !is_ignored(signal)))?;
    let wait = move || {
        // SIGXFSZ is caught and ignored, so that a write beyond `ulimit -f` fails with an error, as
        // on a full disk.
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            abandon_writes();
            crate::print_message("interrupted");
            let _ = emulate_default_handler(signal);
        }
    };
    thread::Builder::new().spawn(wait).map(drop)
}

/// Whether the process inherited this signal as ignored, as under `nohup`. Installing a handler
/// would undo that.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, this only fills in the plain structure.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
