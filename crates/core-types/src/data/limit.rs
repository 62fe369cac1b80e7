//! Bounds on what one input may ask for.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Error, Result};

/// A bound, far above real use, on what a file or an argument may ask for. A request beyond it
/// fails with [`Error::LimitExceeded`] before any memory is allocated. Each limit applies to the
/// whole process.
///
/// ```
/// use core_types::Limit;
///
/// Limit::Frames.set(2 * Limit::Frames.get());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The pixels of one picture, as stored or as resized. The default is 2^27, which is enough for
    /// 16K video.
    PicturePixels,
    /// The frames of a video, or of a selection. The default is 2^24: six days at 30 frames per
    /// second.
    Frames,
    /// The bytes of one new tensor. The default is 128 GiB.
    TensorBytes,
    /// The points along one axis of a transform. The default is 2^28.
    FftLength,
    /// The instructions that one call of a model runs, with each pass of a loop counted. The
    /// default is 2^20.
    ModelSteps,
}

/// The current value of each limit, in the order of the variants.
static VALUES: [AtomicUsize; Limit::ALL.len()] = [
    AtomicUsize::new(1 << 27),
    AtomicUsize::new(1 << 24),
    AtomicUsize::new((1_usize << 30).saturating_mul(128)),
    AtomicUsize::new(1 << 28),
    AtomicUsize::new(1 << 20),
];

impl Limit {
    /// Every limit.
    pub const ALL: &[Self] =
        &[Self::PicturePixels, Self::Frames, Self::TensorBytes, Self::FftLength, Self::ModelSteps];

    /// Its name in messages, on the command line and in Python, such as `fft_length`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PicturePixels => "picture_pixels",
            Self::Frames => "frames",
            Self::TensorBytes => "tensor_bytes",
            Self::FftLength => "fft_length",
            Self::ModelSteps => "model_steps",
        }
    }

    /// The largest value that is allowed.
    pub fn get(self) -> usize {
        VALUES[self as usize].load(Ordering::Relaxed)
    }

    /// Raises or lowers the limit, for all later calls.
    pub fn set(self, most: usize) {
        VALUES[self as usize].store(most, Ordering::Relaxed);
    }

    /// Fails if `amount` is above the limit. `what` describes the request, for the error message.
    #[doc(hidden)]
    pub fn check(self, amount: usize, what: impl FnOnce() -> String) -> Result<()> {
        match self.get() {
            most if amount > most => Err(Error::LimitExceeded { what: what(), limit: self, most }),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
