//! Video frames, sound and images as tensors on any framestride device, and tensors as files.
//!
//! A request returns exactly the frame that it names or an error, never a neighbouring frame. Only
//! the pictures that it needs are decoded, in parallel, and one pass converts each from the
//! decoder's planes to its final size, dtype and layout.
//!
//! ```no_run
//! use video_frame::{DType, FrameFormat, Queue, Selection, VideoDecoder};
//!
//! let video = VideoDecoder::open("clip.mp4")?;
//! let format = FrameFormat::rgb().size(224, 224).dtype(DType::F32).normalize_imagenet();
//! let tensor = video.frames_at(&[0, 30, 60], &format, &Queue::cpu())?;
//! assert_eq!(tensor.shape(), [3, 3, 224, 224]);
//!
//! let frames = video.frames(Selection::resampled(2.0, 1.0..5.0), &format, &Queue::cpu())?;
//! println!("{:?} at {:?}", frames.data, frames.pts_seconds);
//! # Ok::<(), video_frame::Error>(())
//! ```

mod audio;
mod batch;
mod bitstream;
mod clips;
mod container_headers;
mod decode;
mod endian;
mod error;
mod ffmpeg;
mod frame_stream;
mod frames;
mod headroom;
mod images;
mod index;
mod limits;
mod metadata;
mod nearby;
mod nvdec;
mod planes;
mod presentation;
mod progress;
mod repack;
mod seconds;
mod selection;
mod source;
mod video_decoder;
mod video_options;
mod write;

pub use audio::{AudioDecoder, AudioMetadata, AudioOptions, SampleStream, Samples};
pub use batch::{
    Batch, BatchList, BatchRequest, OnError, load_batch, load_batch_list, load_batch_with,
};
pub use clips::{ClipSampler, PastEnd};
pub use core_tensor::{
    DType, Device, Error as TensorError, Limit, Queue, Tensor, f16, num_threads, set_num_threads,
};
pub use error::{Error, ErrorKind, Result};
pub use frame_stream::FrameStream;
pub use frames::Frames;
pub use images::load_images;
#[doc(inline)]
pub use media_picture::{
    Crop, FrameFormat, FrameLayout, Hdr, ImageEncoding, Interpolation, RandomResizedCrop,
    save_image,
};
pub use metadata::{ContainerMetadata, PictureMetadata, StreamKind, StreamMetadata, VideoMetadata};
pub use nvdec::Nvdec;
pub use progress::{Progress, Stage, watch};
pub use repack::{RepackJob, RepackOptions, Repacked};
pub use selection::Selection;
pub use source::Source;
pub use video_decoder::VideoDecoder;
pub use video_options::VideoOptions;
pub use write::{AudioEncoding, AudioWriter, Destination, VideoEncoding, VideoWriter, save_audio};

/// What framestride's own crates build on. It is not part of the public interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::ffmpeg::ffmpeg_major_version;
    pub use crate::images::{image_format, image_frames, image_metadata};
    pub use crate::repack::VIDEO_EXTENSIONS;
    pub use crate::write::{StreamPlan, StreamWriter, holds_video};
}
