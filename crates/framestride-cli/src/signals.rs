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
        // A write beyond `ulimit -f` then fails, as one to a full disk does.
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            abandon_writes();
            crate::tell("interrupted");
            let _ = emulate_default_handler(signal);
        }
    };
    thread::Builder::new().spawn(wait).map(drop)
}

/// As under `nohup`, which a handler would undo.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, this only fills in the plain structure.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
