//! Reading generated files through the public interface.

mod bad_files;
mod destinations;
mod reference;
mod right_frames;
mod sharing;

use core_types::Queue;

/// Groups of 12 pictures, with runs of three B-frames of which the middle one is a reference.
const H264: &str = "-c:v libx264 -g 12 -bf 3 -b_strategy 0 -sc_threshold 0 -refs 3";
const HEVC: &str = "-c:v libx265 -x265-params log-level=none:keyint=12:b-adapt=0:scenecut=0";

/// A queue on Vulkan, or `None` if the test is to be skipped.
fn vulkan() -> Option<Queue> {
    vulkan_compute::enable_validation();
    test_support::present("vulkan", vulkan_compute::default_device().and_then(|gpu| gpu.queue()))
}
