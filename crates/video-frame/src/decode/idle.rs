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

pub(super) trait Sleeper: Send + Sync {
    /// Closes the costly decoders that were not used since the last call. Returns whether any is
    /// left.
    fn close_unused(&self) -> bool;
}

#[derive(Default)]
struct Watch {
    sleepers: Vec<Weak<dyn Sleeper>>,
    has_thread: bool,
}

static WATCH: ProcessLocal<Mutex<Watch>> = ProcessLocal::new();

/// Checks `sleeper` periodically while it has costly decoders. Returns false if the background
/// thread cannot be started.
pub(super) fn watch(sleeper: Weak<dyn Sleeper>) -> bool {
    let mut watch = lock(WATCH.get());
    if !watch.has_thread {
        watch.has_thread =
            thread::Builder::new().name("framestride-idle".into()).spawn(run).is_ok();
    }
    if watch.has_thread {
        watch.sleepers.push(sleeper);
    }
    watch.has_thread
}

fn run() {
    loop {
        thread::sleep(PERIOD);
        let mut sleepers = mem::take(&mut lock(WATCH.get()).sleepers);
        sleepers.retain(|sleeper| sleeper.upgrade().is_some_and(|alive| alive.close_unused()));
        let mut watch = lock(WATCH.get());
        watch.sleepers.append(&mut sleepers);
        if watch.sleepers.is_empty() {
            watch.has_thread = false;
            return;
        }
    }
}
