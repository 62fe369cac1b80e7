//! Running Rust without the GIL.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use core_types::internal::lock;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use video_frame::{Progress, Stage};

use crate::errors::{OrRaise, Raise};

/// How often signals are checked. That needs the GIL, which another thread may hold for 5 ms.
const SIGNAL_PERIOD: Duration = Duration::from_millis(100);

/// Runs `work` with the GIL released, and turns its error or its panic into an exception.
pub(crate) fn without_gil<T: Send, E: Raise + Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> PyResult<T> {
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work)));
    let outcome = outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        PyRuntimeError::new_err(format!("a fault in framestride, worth reporting: {text}"))
    });
    outcome?.or_raise()
}

/// As [`without_gil`], but runs Python's signal handlers, and stops if one raises.
pub(crate) fn interruptible<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> video_frame::Result<T> + Send,
) -> PyResult<T> {
    with_progress(py, Stage::Waiting, |_, _| Ok(()), work)
}

/// As [`interruptible`], and periodically calls `report` with the fraction of `stage` that is done.
pub(crate) fn with_progress<T: Send>(
    py: Python<'_>,
    stage: Stage,
    report: impl Fn(Python<'_>, f64) -> PyResult<()> + Send + Sync + 'static,
    work: impl FnOnce() -> video_frame::Result<T> + Send,
) -> PyResult<T> {
    let fraction = Mutex::new(0.0_f64);
    let (caller, checked) = (thread::current().id(), Mutex::new(Instant::now()));
    let raised = Arc::new(Mutex::new(None));
    let raised_in_observer = Arc::clone(&raised);
    let observer = move |progress: Progress| {
        if let Some(total) = progress.total.filter(|&total| progress.stage == stage && total > 0) {
            let mut fraction = lock(&fraction);
            *fraction = fraction.max(progress.done as f64 / total as f64);
        }
        if thread::current().id() != caller || lock(&checked).elapsed() < SIGNAL_PERIOD {
            return ControlFlow::Continue(());
        }
        let done = *lock(&fraction);
        let outcome = Python::try_attach(|py| py.check_signals().and_then(|()| report(py, done)));
        *lock(&checked) = Instant::now();
        let Some(Err(exception)) = outcome else { return ControlFlow::Continue(()) };
        *lock(&raised_in_observer) = Some(exception);
        ControlFlow::Break(())
    };
    let outcome = without_gil(py, || video_frame::watch(observer, work));
    lock(&raised).take().map_or(outcome, Err)
}
