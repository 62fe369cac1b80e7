//! Video frames as tensors, on any framestride device.
//!
//! A frame is the right one or an error, never a neighbour. Only the pictures that a request needs
//! are decoded, in parallel, and one pass takes each from the decoder's planes to its final size,
//! dtype and layout.
//!
//! ```no_run
//! use video_frame::{DType, FrameFormat, Queue, VideoDecoder};
//!
//! let video = VideoDecoder::open("clip.mp4")?;
//! let format = FrameFormat::rgb().size(224, 224).dtype(DType::F32).normalize_imagenet();
//! let frames = video.frames_at(&[0, 30, 60], &format, &Queue::cpu())?;
//! assert_eq!(frames.shape(), [3, 3, 224, 224]);
//! # Ok::<(), video_frame::Error>(())
//! ```

mod convert;
mod decode_plan;
mod error;
mod evidence;
mod ffmpeg;
mod frame_format;
mod frame_index;
mod indexing;
mod lane;
mod metadata;
mod nal;
mod orientation;
mod picture;
mod run;
mod schedule;
mod video_decoder;

pub use core_tensor::{DType, Queue, Tensor};
pub use error::{Error, Result};
pub use frame_format::{FrameFormat, FrameLayout};
pub use metadata::VideoMetadata;
pub use video_decoder::VideoDecoder;

/// What framestride's own crates build on. It is not part of the public interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::convert::Converter;
    pub use crate::convert::kernel::standard_kernels;
    pub use crate::picture::{Matrix, Picture, PictureFormat, Plane};
}
