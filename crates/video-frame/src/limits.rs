//! Checking picture sizes and frame counts against the configured limits.

use core_types::Limit;

use crate::error::Fault;

pub(crate) fn check_picture(size: [usize; 2]) -> Result<(), Fault> {
    Ok(media_picture::internal::check_picture(size)?)
}

/// `whose` is "video" or "selection", for the error message.
pub(crate) fn check_frames(count: usize, whose: &str) -> Result<(), Fault> {
    Ok(Limit::Frames.check(count, || format!("the {whose}'s number of frames"))?)
}
