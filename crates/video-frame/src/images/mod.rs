//! Still images from any source: alone, in batches, and as the frames of a video.

mod heif;
mod sequence;

use core_tensor::{Limit, Queue, Tensor};
use media_picture::Image;
use media_picture::internal::ImageMetadata;

pub(crate) use self::sequence::Sequence;
use crate::error::{Fault, Result};
use crate::source::Media;
use crate::{BatchRequest, FrameFormat, Source, load_batch};

/// An upper bound for any image: uncompressed 16-bit RGBA takes 8 bytes per pixel.
const MAX_BYTES_PER_PIXEL: u64 = 9;
/// An allowance for colour profiles, thumbnails and the like.
const MAX_OTHER_BYTES: u64 = 64 << 20;

/// Reads images in parallel into one tensor, with one row for each image.
///
/// An image can be a JPEG, PNG, WebP, GIF, AVIF or HEIC, whatever its file name, and its EXIF
/// orientation is applied. To keep alpha, skip bad files or allow different sizes, give
/// [`BatchRequest::image`] to [`load_batch_with`](crate::load_batch_with) or
/// [`load_batch_list`](crate::load_batch_list).
///
/// ```no_run
/// use video_frame::{FrameFormat, Queue, load_images};
///
/// let images = load_images(["a.jpg", "b.png"], &FrameFormat::rgb().size(224, 224), &Queue::cpu())?;
/// assert_eq!(images.shape(), [2, 3, 224, 224]);
/// # Ok::<(), video_frame::Error>(())
/// ```
///
/// # Errors
/// If an image cannot be read, is damaged or truncated, or has a different shape from the first.
pub fn load_images(
    sources: impl IntoIterator<Item: Into<Source>>,
    format: &FrameFormat,
    queue: &Queue,
) -> Result<Tensor> {
    let requests = Vec::from_iter(sources.into_iter().map(BatchRequest::image));
    Ok(load_batch(&requests, format, queue)?.data)
}

/// Reads the file, and its header.
pub(crate) fn open(source: &Source) -> Result<Image> {
    with_bytes(source, |bytes| match heif::format(&bytes) {
        Some(_) => Ok(Image::from_pixels(heif::first_frame(&bytes)?)),
        None => Ok(Image::from_bytes(bytes)?),
    })
}

/// The image format that these first bytes indicate, such as `jpeg`.
pub fn image_format(bytes: &[u8]) -> Option<&'static str> {
    heif::format(bytes).or_else(|| Image::format_of(bytes))
}

/// The metadata in an image's headers.
///
/// # Errors
/// If the file cannot be read, or its headers are damaged.
pub fn image_metadata(source: &Source) -> Result<ImageMetadata> {
    with_bytes(source, |bytes| match heif::format(&bytes) {
        Some(format) => heif::metadata(&bytes, format),
        None => Ok(Image::from_bytes(bytes)?.metadata()?),
    })
}

/// Every frame of an image, upright and with its own channels and depth, as
/// `[frames, height, width, channels]` of `u8` or `u16`. CMYK is converted to RGB, unless
/// `keeps_inks` is true.
///
/// # Errors
/// If the file cannot be read, or is damaged or truncated.
pub fn image_frames(source: &Source, keeps_inks: bool) -> Result<Tensor> {
    with_bytes(source, |bytes| match heif::format(&bytes) {
        Some(_) => heif::frames(&bytes),
        None => Ok(Image::from_bytes(bytes)?.frames(keeps_inks)?),
    })
}

fn with_bytes<T>(source: &Source, work: impl FnOnce(Vec<u8>) -> Result<T, Fault>) -> Result<T> {
    let read = || {
        let mut reader = Media::open(source)?.connect()?;
        let most = (Limit::PicturePixels.get() as u64)
            .saturating_mul(MAX_BYTES_PER_PIXEL)
            .saturating_add(MAX_OTHER_BYTES);
        if reader.size().is_some_and(|size| size > most) {
            return Err(Fault::content(
                "it is larger than any image within the limit picture_pixels",
            ));
        }
        reader.read_all(most)
    };
    read().and_then(work).map_err(|fault| fault.in_image(source))
}
