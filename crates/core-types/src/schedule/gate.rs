//! Making a stream wait for a device whose driver cannot synchronise with its own.
//!
//! The stream stops at a gate, which is a wait for a value that the host sets. A thread of ours
//! waits for the other device, and then opens the gate. A driver's own host callbacks cannot do
//! this: they share one thread, so a callback that waits can block the very work that it waits for.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::hal::backend::Stream;
use crate::host::sync::lock;
use crate::schedule::hazards::Point;
use crate::{Error, Result};

/// Opens the gates of one stream, in order. Its thread starts with the first gate.
#[derive(Default)]
pub(crate) struct Gatekeeper(Mutex<Option<Keeper>>);

struct Keeper {
    /// The stream and the tick that each gate waits for. The thread must not hold the other
    /// `Device`: it could then be the one to close that device, and two such threads that each
    /// closed the other's device would deadlock.
    awaited: Sender<(Arc<dyn Stream>, u64)>,
    thread: JoinHandle<()>,
    gates: u64,
}

impl Gatekeeper {
    /// Calls `submit_gate` with the number of a new gate on `own`, and opens that gate once `tick`
    /// of `foreign` is complete.
    pub(crate) fn hold(
        &self,
        own: &Arc<dyn Stream>,
        foreign: Arc<dyn Stream>,
        tick: u64,
        submit_gate: impl FnOnce(u64) -> Result<Point>,
    ) -> Result<Point> {
        let mut slot = lock(&self.0);
        let keeper = match &mut *slot {
            Some(keeper) => keeper,
            None => slot.insert(Keeper::start(own.clone())?),
        };
        // The thread is told before the gate is submitted, because a submission that fails may have
        // to wait for its own gate.
        keeper.gates += 1;
        keeper.awaited.send((foreign, tick)).expect("the thread runs until the sender is dropped");
        submit_gate(keeper.gates)
    }
}

impl Keeper {
    fn start(own: Arc<dyn Stream>) -> Result<Self> {
        let (awaited, requests) = mpsc::channel::<(Arc<dyn Stream>, u64)>();
        let keep = move || {
            for (number, (foreign, tick)) in (1..).zip(requests) {
                // The gate opens even if the other device was lost. That device reports the loss to
                // its own users.
                if let Err(error) = foreign.wait(tick).and(own.open_gate(number)) {
                    tracing::warn!(%error, "a wait between two devices failed");
                }
            }
        };
        let thread = (thread::Builder::new().name("framestride-gate".into()).spawn(keep)).map_err(
            |error| Error::Driver {
                device: "cpu".into(),
                call: "starting a thread",
                reason: error.to_string(),
            },
        )?;
        Ok(Self { awaited, thread, gates: 0 })
    }
}

impl Drop for Gatekeeper {
    fn drop(&mut self) {
        if let Some(Keeper { awaited, thread, .. }) = lock(&self.0).take() {
            drop(awaited);
            let _ = thread.join();
        }
    }
}
