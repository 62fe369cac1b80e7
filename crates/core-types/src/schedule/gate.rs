//! Ordering a stream after a device that its driver knows nothing of.
//!
//! The stream stops at a gate. A thread of ours waits for the other device, and opens it. A
//! driver's own host callbacks would not do: they share one thread, so one that waits can hold up
//! the work that it waits for.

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
    /// A stream and a tick for each gate. A whole device would not do: two keepers that each
    /// closed the other's would wait for each other.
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
        // First, because a submission that fails may have to wait for its own gate.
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
                // The gate opens even if the other device was lost, which its own users are told.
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
