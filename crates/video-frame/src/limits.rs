//! Holding pictures and frame counts to their limits.

use core_types::Limit;

use crate::error::Fault;

pub(crate) fn check_picture([width, height]: [usize; 2]) -> Result<(), Fault> {
    let what = || format!("a picture of {width}x{height}");
    Ok(Limit::PicturePixels.check(width.saturating_mul(height), what)?)
}

/// `whose` is a video or a selection.
pub(crate) fn check_frames(count: usize, whose: &str) -> Result<(), Fault> {
    Ok(Limit::Frames.check(count, || format!("the {whose}'s number of frames"))?)
}
