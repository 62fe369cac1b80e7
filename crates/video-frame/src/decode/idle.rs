//! Closing idle decoders that are costly to keep: multithreaded ones, and those on NVDEC.
//!
//! A caller that reads a video sequentially needs its decoder again at once, but a data set may
//! hold thousands of videos that it rarely reads. So one background thread watches the videos that
//! have such decoders, and exits when there are none.

use std::sync::{Mutex, Weak};
use std::time::Duration;
use std::{mem, thread};

use core_types::internal::{ProcessLocal, lock};

/// A decoder is closed after one to two such periods without use.
const PERIOD: Duration = Duration::from_millis(250);

pub(super) trait IdleDecoders: Send + Sync {
    /// Closes the costly decoders that were not used since the last call. Returns whether any is
    /// left.
    fn close_unused(&self) -> bool;
}

#[derive(Default)]
struct Watch {
    pools: Vec<Weak<dyn IdleDecoders>>,
    has_thread: bool,
}

static WATCH: ProcessLocal<Mutex<Watch>> = ProcessLocal::new();

/// Checks `pool` periodically while it has costly decoders. Returns false if the background
/// thread cannot be started.
pub(super) fn watch(pool: Weak<dyn IdleDecoders>) -> bool {
    let mut watch = lock(WATCH.get());
    if !watch.has_thread {
        watch.has_thread =
            thread::Builder::new().name("framestride-idle".into()).spawn(run).is_ok();
    }
    if watch.has_thread {
        watch.pools.push(pool);
    }
    watch.has_thread
}

fn run() {
    loop {
        thread::sleep(PERIOD);
        let mut pools = mem::take(&mut lock(WATCH.get()).pools);
        pools.retain(|pool| pool.upgrade().is_some_and(|alive| alive.close_unused()));
        let mut watch = lock(WATCH.get());
        watch.pools.append(&mut pools);
        if watch.pools.is_empty() {
            watch.has_thread = false;
            return;
        }
    }
}
