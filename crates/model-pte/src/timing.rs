//! A row of a model's profile.

use std::time::Duration;

/// How long one operation of a model took.
#[derive(Clone, Debug)]
pub struct Timing(pub(crate) core_tensor::internal::Timing);

impl Timing {
    /// The kind of operation, such as `conv2d`. Work that is no tensor operation, such as a pass of
    /// an FFT, is a `kernel`.
    pub fn operation(&self) -> &str {
        self.0.operation
    }

    /// The operation with what is fused into it, and its shapes.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// On a GPU this includes the time to submit it and to wait for it.
    pub fn time(&self) -> Duration {
        self.0.time
    }
}
