//! What is known of a video once it is open.

use crate::ffmpeg::StreamInfo;
use crate::frame_index::FrameIndex;

/// Describes the video stream that a [`VideoDecoder`](crate::VideoDecoder) reads.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VideoMetadata {
    /// How many frames a player shows, whatever the header claims.
    pub num_frames: usize,
    /// The width in pixels, after rotation.
    pub width: usize,
    /// The height in pixels, after rotation.
    pub height: usize,
    /// The mean number of frames in a second, if the file tells.
    pub frame_rate: Option<f64>,
    /// The time that all frames take at that rate.
    pub duration_seconds: Option<f64>,
    /// FFmpeg's name for the codec, such as `h264`.
    pub codec: String,
    /// The stream's number among all of the file's streams.
    pub stream_index: usize,
}

impl VideoMetadata {
    /// `index` has at least one frame.
    pub(crate) fn new(stream: &StreamInfo, index: &FrameIndex, stored_size: [usize; 2]) -> Self {
        let num_frames = index.frames().len();
        let seconds = |frame: usize| {
            let ticks = index.packets()[index.frames()[frame]].timestamp?;
            Some(ticks as f64 * stream.seconds_per_tick)
        };
        let first_to_last =
            seconds(num_frames - 1).zip(seconds(0)).map(|(last, first)| last - first);
        let first_to_last = first_to_last.filter(|&seconds| seconds > 0.0);
        let measured_rate = first_to_last.map(|seconds| (num_frames - 1) as f64 / seconds);
        // The header's rate is exact where timestamps are rounded, but only if the two agree.
        let agrees =
            |rate: &f64| measured_rate.is_none_or(|measured| (rate / measured - 1.0).abs() < 0.01);
        let frame_rate = stream.frame_rate.filter(agrees).or(measured_rate);
        let [width, height] = stream.orientation.displayed_size(stored_size);
        Self {
            num_frames,
            width,
            height,
            frame_rate,
            duration_seconds: frame_rate.map(|rate| num_frames as f64 / rate),
            codec: stream.codec.name().into(),
            stream_index: stream.index,
        }
    }
}
