//! Gates: a stream waits until the host raises a counter in host-visible memory.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use core_types::RawStream;
use core_types::internal::lock;

use crate::session::{Owned, Session};
use crate::{Driver, Status};

/// How many streams of a device wait at a gate.
///
/// A call that waits for the whole device, as freeing memory does, may hold a lock of the driver
/// meanwhile. The thread that is to open a gate may need that lock, so such a call first waits
/// here.
#[derive(Default)]
pub(crate) struct ClosedGates {
    count: Mutex<usize>,
    changed: Condvar,
}

impl ClosedGates {
    pub(crate) fn wait_for_none(&self) {
        drop(self.changed.wait_while(lock(&self.count), |count| *count > 0));
    }
}

pub(crate) struct Gate<D: Driver>(Mutex<State<D>>);

struct State<D: Driver> {
    opened: u32,
    awaited: u32,
    /// The counter's address and its memory. Most streams never wait at a gate, so it is allocated
    /// on first use.
    word: Option<(usize, Owned<D>)>,
}

impl<D: Driver> State<D> {
    fn publish(&self) {
        if let Some((address, _)) = &self.word {
            // SAFETY: the word is ours and aligned, and the device only reads it.
            let word = unsafe { AtomicU32::from_ptr(ptr::with_exposed_provenance_mut(*address)) };
            word.store(self.opened, Ordering::Release);
        }
    }
}

impl<D: Driver> Gate<D> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(State { opened: 0, awaited: 0, word: None }))
    }

    pub(crate) fn open(&self, session: &Session<D>, number: u32) {
        self.update(&session.closed_gates, |state| state.opened = number);
    }

    fn update(&self, closed: &ClosedGates, change: impl FnOnce(&mut State<D>)) {
        let (mut state, mut count) = (lock(&self.0), lock(&closed.count));
        *count -= usize::from(state.awaited > state.opened);
        change(&mut state);
        state.publish();
        *count += usize::from(state.awaited > state.opened);
        closed.changed.notify_all();
    }

    /// Makes `stream` wait until gate `number` is open.
    ///
    /// # Safety
    /// The device is current, the stream is live, and calls do not overlap.
    pub(crate) unsafe fn hold(
        &self,
        session: &Arc<Session<D>>,
        stream: RawStream,
        number: u32,
    ) -> Status {
        let known = lock(&self.0).word.as_ref().map(|(address, _)| *address);
        // SAFETY: the caller vouches for the stream, and the word lives as long as its commands.
        unsafe {
            let address = match known {
                Some(address) => address,
                None => {
                    let (resource, address) = session.driver.allocate_signal()?;
                    lock(&self.0).word = Some((address, session.own(resource)));
                    address
                }
            };
            self.update(&session.closed_gates, |state| state.awaited = number);
            session.driver.wait_for_signal(stream, address, number)
        }
    }
}
