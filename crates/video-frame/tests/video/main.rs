//! Reading generated files through the public interface.

mod augmentation;
mod bad_files;
mod damage;
mod damage_detection;
mod damaged_headers;
mod destinations;
mod edited;
mod fields;
mod fuzz;
mod lists;
mod long_work;
mod matrix;
mod nearby;
mod network;
mod pixel_formats;
mod playlists;
mod proportions;
mod random_damage;
mod reference;
mod right_frames;
mod saved_index;
mod seeks;
mod selections;
mod server;
mod sharing;
mod sound;
mod sources;
mod splices;
mod writing;

use core_types::Queue;

/// Groups of 12 pictures, with runs of three B-frames of which the middle one is a reference.
const H264: &str = "-c:v libx264 -g 12 -bf 3 -b_strategy 0 -sc_threshold 0 -refs 3";
const HEVC: &str = "-c:v libx265 -x265-params log-level=none:keyint=12:b-adapt=0:scenecut=0";
const VP8: &str = "-c:v libvpx -g 12 -keyint_min 12 -b:v 300k";
const VP9: &str = "-c:v libvpx-vp9 -g 12 -cpu-used 5";
const AV1: &str = "-c:v libaom-av1 -g 12 -cpu-used 8";
const MPEG2: &str = "-c:v mpeg2video -g 12 -bf 2 -q:v 3 -sc_threshold 1000000000";
const MPEG4: &str = "-c:v mpeg4 -g 12 -bf 2 -q:v 3 -sc_threshold 1000000000";

/// A queue on Vulkan, or `None` if the test is to be skipped.
fn vulkan() -> Option<Queue> {
    vulkan_compute::internal::enable_validation();
    test_support::present("vulkan", vulkan_compute::default_device().and_then(|gpu| gpu.queue()))
}

/// A queue on the CPU, and one on Vulkan unless that is to be skipped.
fn queues() -> Vec<Queue> {
    [Queue::cpu()].into_iter().chain(vulkan()).collect()
}
