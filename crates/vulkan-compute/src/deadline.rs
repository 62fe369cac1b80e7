//! A timer thread, which runs an action a short delay after it is armed.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, mem, process};

use core_types::internal::lock;

/// Runs its action within a fixed delay of each [`arm`](Self::arm). While it is not armed, its
/// thread never wakes.
pub(crate) struct Deadline {
    state: Arc<(Mutex<State>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    Armed,
    Dropped,
}

impl Deadline {
    pub(crate) fn start(delay: Duration, action: impl Fn() + Send + 'static) -> io::Result<Self> {
        stop_actions_at_exit();
        let state = Arc::new((Mutex::new(State::Idle), Condvar::new()));
        let shared = state.clone();
        let serve = move || {
            while await_deadline(&shared, delay) {
                let is_exiting = IS_EXITING.read().unwrap_or_else(PoisonError::into_inner);
                if !*is_exiting {
                    action();
                }
            }
        };
        let thread = thread::Builder::new().name("framestride-submit".into()).spawn(serve)?;
        Ok(Self { state, thread: Some(thread) })
    }

    /// Arming it again before the action has started changes nothing, and wakes no thread.
    pub(crate) fn arm(&self) {
        self.enter(State::Armed);
    }

    fn enter(&self, next: State) {
        let (state, changed) = &*self.state;
        if mem::replace(&mut *lock(state), next) != next {
            changed.notify_one();
        }
    }
}

/// Sleeps until `delay` after the next arming. Returns `false` if the deadline is dropped first.
fn await_deadline((state, changed): &(Mutex<State>, Condvar), delay: Duration) -> bool {
    let armed = (changed.wait_while(lock(state), |state| *state == State::Idle))
        .unwrap_or_else(PoisonError::into_inner);
    let (mut state, _) = (changed.wait_timeout_while(armed, delay, |state| *state == State::Armed))
        .unwrap_or_else(PoisonError::into_inner);
    mem::replace(&mut *state, State::Idle) == State::Armed
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.enter(State::Dropped);
        self.thread.take().map(JoinHandle::join);
    }
}

/// Each action holds a read lock on this while it runs.
static IS_EXITING: RwLock<bool> = RwLock::new(false);

/// A process may exit with a device still open, and an action that called the driver while the
/// driver's own exit handlers ran would crash. Handlers run in reverse order of registration, and
/// the driver is loaded by now, so ours runs before those.
fn stop_actions_at_exit() {
    static REGISTERED_BY: AtomicU32 = AtomicU32::new(0);
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    extern "C" fn stop() {
        // A forked child has none of the threads, and may have inherited the lock from one.
        if REGISTERED_BY.load(Ordering::Relaxed) == process::id() {
            *IS_EXITING.write().unwrap_or_else(PoisonError::into_inner) = true;
        }
    }
    if REGISTERED_BY.swap(process::id(), Ordering::Relaxed) == 0 {
        atexit(stop);
    }
}
