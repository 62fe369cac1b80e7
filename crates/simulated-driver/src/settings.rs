//! The simulation's settings, which come from environment variables.

use std::env;
use std::ffi::OsString;
use std::sync::LazyLock;

use crate::fault;

pub(crate) struct Settings {
    /// Picks the order in which streams run.
    pub(crate) seed: u64,
    /// The one function whose calls are counted, if not all.
    pub(crate) counted: Option<String>,
    /// The call that fails, counting from 1.
    pub(crate) failing_call: Option<u64>,
    /// The call at which the current device is lost.
    pub(crate) losing_call: Option<u64>,
    /// Drops every wait for an event, to show that the tests notice.
    pub(crate) ignores_waits: bool,
    /// Launches and events do nothing, so that a benchmark sees only its caller's cost.
    pub(crate) is_idle: bool,
    /// BLAS rounds its inputs, as a real cuBLAS does if its user has forced TensorFloat-32 on it.
    pub(crate) rounds_blas_inputs: bool,
    /// A shuffle returns the thread's own value, as a stand-in for a driver that miscompiles one.
    pub(crate) breaks_shuffles: bool,
    /// The folder of the pictures that the video decoder gives. Without it, the decoder supports no
    /// codec.
    pub(crate) pictures: Option<OsString>,
}

pub(crate) static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let number = |name: &str| {
        let text = env::var(format!("SIMULATED_{name}")).ok()?;
        Some(text.parse().unwrap_or_else(|_| fault(format!("SIMULATED_{name} is not a number"))))
    };
    Settings {
        seed: number("SEED").unwrap_or(0),
        counted: env::var("SIMULATED_COUNT_ONLY").ok(),
        failing_call: number("FAIL_CALL"),
        losing_call: number("LOSE_DEVICE_AT_CALL"),
        ignores_waits: number("IGNORE_WAITS") == Some(1),
        is_idle: number("IDLE") == Some(1),
        rounds_blas_inputs: number("ROUND_BLAS_INPUTS") == Some(1),
        breaks_shuffles: number("BREAK_SHUFFLES") == Some(1),
        pictures: env::var_os("SIMULATED_PICTURES"),
    }
});
