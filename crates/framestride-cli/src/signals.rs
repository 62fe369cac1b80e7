//! Ending cleanly at a signal.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use video_frame::watch;

/// Lets a signal cancel `work`, which then removes its temporary file, before it ends the process.
pub(crate) fn until_signalled<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&signal| !is_ignored(signal)) {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
    }
    let flag = caught.clone();
    let observer = move |_| match flag.load(Ordering::Relaxed) {
        0 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    let outcome = watch(observer, work);
    match caught.load(Ordering::Relaxed) {
        0 => Ok(outcome),
        signal => signal_hook::low_level::emulate_default_handler(signal as i32).map(|()| outcome),
    }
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
