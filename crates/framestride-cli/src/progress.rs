//! A progress bar on standard error, if that is a terminal and the work is long.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use video_frame::{Progress, Stage, watch};

/// Shorter work shows nothing.
const DELAY: Duration = Duration::from_millis(300);

/// It is cleared when it is dropped.
pub(crate) struct Bar(ProgressBar);

impl Bar {
    pub(crate) fn new(stage: Stage) -> Self {
        Self::labelled(&format!("{stage:?}"))
    }

    pub(crate) fn labelled(label: &str) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}% {eta:>4} left");
        let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        Self(bar.with_prefix(label.to_owned()).with_finish(ProgressFinish::AndClear))
    }

    pub(crate) fn show(&self, done: u64, total: Option<u64>) {
        if let Some(total) = total.filter(|_| self.0.elapsed() > DELAY) {
            if self.0.length() != Some(total) {
                self.0.set_length(total);
            }
            self.0.set_position(done);
        }
    }
}

/// Shows how one stage of `work` proceeds.
pub(crate) fn follow<T>(followed: Stage, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let bar = Bar::new(followed);
    let observer = move |Progress { stage, done, total, .. }| {
        if stage == followed {
            bar.show(done, total);
        }
        ControlFlow::Continue(())
    };
    watch(observer, work)
}
