//! Reporting the progress of long calls, and cancelling them.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::Fault;

/// The kind of work in progress, which determines the unit of [`Progress`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Building a file's frame index. The unit is bytes, and the file may be read twice.
    Indexing,
    /// Decoding for one call. The unit is frames of the result, or samples of the audio stream.
    Decoding,
    /// Loading a batch. The unit is requests.
    Loading,
    /// Waiting for the network, an encoder, or frames that are being read ahead. Nothing is
    /// counted.
    Waiting,
    /// Writing a selection as a video, or a range as sound. The unit is frames, or samples.
    Writing,
    /// Repacking videos. The unit is bytes of the source files.
    Repacking,
}

/// The progress of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The kind of work.
    pub stage: Stage,
    /// The amount that is done, in the stage's unit.
    pub done: u64,
    /// The total amount, if it is known.
    pub total: Option<u64>,
}

/// Runs `work`, and reports to `observer` the progress of every call that `work` makes into this
/// crate.
///
/// The observer is called about once per packet, on the calling thread and on worker threads, so it
/// should be quick. Once it returns [`ControlFlow::Break`], those calls end with
/// [`Error::Cancelled`](crate::Error), and their decoders stay usable.
///
/// ```no_run
/// use std::ops::ControlFlow;
/// use std::time::{Duration, Instant};
/// use video_frame::{VideoDecoder, watch};
///
/// let deadline = Instant::now() + Duration::from_secs(5);
/// let video = watch(
///     move |_| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) },
///     || VideoDecoder::open("long.ts"),
/// )?;
/// # Ok::<(), video_frame::Error>(())
/// ```
pub fn watch<T>(
    observer: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static,
    work: impl FnOnce() -> T,
) -> T {
    let observer = Observer { is_cancelled: AtomicBool::new(false), call: Box::new(observer) };
    Watcher(Some(Arc::new(observer))).enter(work)
}

struct Observer {
    is_cancelled: AtomicBool,
    call: Box<dyn Fn(Progress) -> ControlFlow<()> + Send + Sync>,
}

/// A thread's observer, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Watcher(Option<Arc<Observer>>);

thread_local!(static CURRENT: RefCell<Watcher> = RefCell::default());

impl Watcher {
    pub(crate) fn current() -> Self {
        CURRENT.try_with(|current| current.borrow().clone()).unwrap_or_default()
    }

    /// Makes this the thread's watcher during `work`.
    pub(crate) fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Watcher);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = Restore(CURRENT.replace(self.clone()));
        work()
    }

    pub(crate) fn report(&self, stage: Stage, done: u64, total: Option<u64>) -> Result<(), Fault> {
        let Some(observer) = &self.0 else { return Ok(()) };
        if observer.is_cancelled.load(Ordering::Relaxed)
            || (observer.call)(Progress { stage, done, total }).is_break()
        {
            observer.is_cancelled.store(true, Ordering::Relaxed);
            return Err(Fault::Cancelled);
        }
        Ok(())
    }
}

/// Reports progress to this thread's observer, and fails if the work has been cancelled.
pub(crate) fn report(stage: Stage, done: u64, total: Option<u64>) -> Result<(), Fault> {
    Watcher::current().report(stage, done, total)
}
