//! Still images as tensors on any framestride device, and tensors as still images. It needs no
//! FFmpeg.
//!
//! One pass takes a decoded picture to its final size, colour, dtype and layout. `video-frame` uses
//! the same pass for video, and adds batches, URLs, AVIF and HEIC.
//!
//! ```no_run
//! use core_tensor::{DType, Queue};
//! use media_picture::{FrameFormat, Image, save_image};
//!
//! let image = Image::from_bytes(std::fs::read("photo.jpg")?)?;
//! let format = FrameFormat::rgb().shorter_side(256).dtype(DType::F32);
//! save_image("small.png", &image.decode(&format, &Queue::cpu())?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod augmentation;
mod convert;
mod error;
mod frame_format;
mod image;
mod orientation;
mod picture;
mod pixel_budget;
mod random;
mod separate;
mod validation;

pub use self::augmentation::RandomResizedCrop;
pub use self::error::PictureError;
pub use self::frame_format::{Crop, FrameFormat, FrameLayout, Interpolation};
pub use self::image::{Image, ImageEncoding, save_image};
pub use self::picture::Hdr;

/// What framestride's own crates build on. It is not part of the public interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::convert::Converter;
    pub use crate::convert::geometry::Upright;
    pub use crate::image::ImageMetadata;
    pub use crate::orientation::Orientation;
    pub use crate::picture::{
        ColourTags, Gamut, Margins, Matrix, Picture, PictureFormat, Plane, SQUARE, Surface,
        check_picture, visible_part,
    };
    pub use crate::random::Draw;
    pub use crate::separate::separate;
    pub use crate::validation::channels_first;

    /// The kernels that are compiled ahead of time.
    pub fn standard_kernels() -> Vec<core_types::KernelSource> {
        [crate::convert::kernel::standard_kernels(), crate::separate::standard_kernels()].concat()
    }
}
