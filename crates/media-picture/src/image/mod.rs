//! Still images: from a file's bytes to a tensor.

mod encoding;
mod jpeg;
mod jpeg_errors;
mod other;
mod raw;

use std::fmt;

use ::image::ImageFormat;
use core_tensor::internal::check_destination;
use core_tensor::{DType, Queue, Tensor};

pub use self::encoding::{ImageEncoding, save_image};
pub use self::raw::ImageMetadata;
use crate::convert::Converter;
use crate::convert::geometry::{self, Upright};
use crate::orientation::Orientation;
use crate::picture::{Matrix, Picture, PictureFormat, Plane, SQUARE, check_picture};
use crate::{FrameFormat, FrameLayout, PictureError};

type Result<T> = std::result::Result<T, PictureError>;

/// An image whose header has been read: a JPEG, PNG, WebP or GIF.
///
/// Its EXIF orientation is applied. Of an animation, it is the first frame.
#[derive(Clone)]
pub struct Image {
    contents: Contents,
    header: Header,
    keeps_alpha: bool,
}

#[derive(Clone)]
enum Contents {
    Jpeg(Vec<u8>),
    Other(ImageFormat, Vec<u8>),
    /// As [`Image::pixels`] gives them.
    Decoded(Tensor),
}

#[derive(Clone, Copy, Debug)]
struct Header {
    /// As it is stored.
    size: [usize; 2],
    /// The EXIF orientation, if it has one.
    orientation: Option<Orientation>,
    bit_depth: u32,
    /// As it is stored, with any alpha.
    channels: usize,
}

impl Header {
    fn orientation(&self) -> Orientation {
        self.orientation.unwrap_or_default()
    }
}

impl Image {
    /// Reads the header. The file format is detected from the bytes.
    ///
    /// # Errors
    /// If the kind is unknown, the header is damaged, or the picture is beyond the limit on pixels.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let (header, contents) = match ::image::guess_format(&bytes) {
            Ok(ImageFormat::Jpeg) => (jpeg::header(&bytes)?, Contents::Jpeg(bytes)),
            Ok(kind @ (ImageFormat::Png | ImageFormat::WebP | ImageFormat::Gif)) => {
                (other::header(kind, &bytes)?, Contents::Other(kind, bytes))
            }
            _ if bytes.is_empty() => return Err(PictureError::unreadable("the file is empty")),
            _ => return Err(PictureError::unreadable("it is not a JPEG, PNG, WebP or GIF")),
        };
        if header.size.contains(&0) {
            return Err(PictureError::unreadable("it has no pixels"));
        }
        check_picture(header.size)?;
        Ok(Self { contents, header, keeps_alpha: false })
    }

    /// Wraps the output of another decoder: `[height, width, channels]` of `u8` or `u16` on the
    /// CPU.
    #[doc(hidden)]
    pub fn from_pixels(pixels: Tensor) -> Self {
        let &[height, width, channels] = pixels.shape() else { panic!("it has three axes") };
        let bit_depth = 8 * pixels.dtype().size() as u32;
        let header = Header { size: [width, height], orientation: None, bit_depth, channels };
        Self { contents: Contents::Decoded(pixels), header, keeps_alpha: false }
    }

    /// Whether to give alpha as one more channel. It is resized like the others, and is never
    /// normalised. An image without alpha is opaque, and bars are transparent.
    #[must_use]
    pub fn alpha(self, is_kept: bool) -> Self {
        Self { keeps_alpha: is_kept, ..self }
    }

    /// The width and the height, once it is upright.
    pub fn size(&self) -> [usize; 2] {
        self.header.orientation().displayed_size(self.header.size)
    }

    /// The bits of a sample: 8 or 16.
    pub fn bit_depth(&self) -> u32 {
        self.header.bit_depth
    }

    /// The shape that [`decode`](Self::decode) gives.
    ///
    /// # Errors
    /// If the format is invalid, has a crop that does not fit, or is too large.
    pub fn shape(&self, format: &FrameFormat) -> Result<[usize; 3]> {
        let mut shape = format.shape_for(Upright { size: self.size(), pixel_aspect: SQUARE })?;
        shape[if format.layout == FrameLayout::Nchw { 0 } else { 2 }] +=
            usize::from(self.keeps_alpha);
        Ok(shape)
    }

    /// The picture in `format`, without an axis for frames, on the device of `queue`.
    ///
    /// # Errors
    /// As for [`shape`](Self::shape), and if the image is damaged or cut short, or the device fails.
    pub fn decode(&self, format: &FrameFormat, queue: &Queue) -> Result<Tensor> {
        let picture = Tensor::empty(&self.shape(format)?, format.dtype, queue)?;
        self.decode_into(format, &picture).map(|()| picture)
    }

    /// As [`decode`](Self::decode), but into `destination`, which may have any strides.
    ///
    /// # Errors
    /// Also if the destination has the wrong shape or dtype.
    pub fn decode_into(&self, format: &FrameFormat, destination: &Tensor) -> Result<()> {
        let shape = self.shape(format)?;
        check_destination("decode", destination, &shape, format.dtype, destination.device())?;
        self.decode_as_frame(format, self.size(), destination)
    }

    /// Writes it as a later frame of a video whose first picture has the size `first`.
    ///
    /// # Errors
    /// As for [`decode_into`](Self::decode_into).
    #[doc(hidden)]
    pub fn decode_as_frame(
        &self,
        format: &FrameFormat,
        first: [usize; 2],
        frame: &Tensor,
    ) -> Result<()> {
        let _span = tracing::trace_span!("image").entered();
        let planar = match format.layout {
            FrameLayout::Nchw => frame.unsqueeze(0)?,
            FrameLayout::Nhwc => frame.permute(&[2, 0, 1])?.unsqueeze(0)?,
        };
        let (count, first) =
            (format.channel_count(), Upright { size: first, pixel_aspect: SQUARE });
        let convert = |format: &FrameFormat, channels, picture: &Picture<'_>| {
            let frames = planar.slice(1, channels, 1)?;
            Converter::turning(frames, format, first, self.header.orientation(), None)?
                .convert(picture, &[0])
        };
        let is_plain = format.is_plain() && first.size == self.size();

        let mut alpha = None;
        if let Contents::Jpeg(bytes) = &self.contents
            && !is_plain
            && let Some(planes) = jpeg::planes(bytes, is_halved(format, first))?
        {
            convert(format, 0..count, &planes.picture())?;
        } else {
            let pixels = self.pixels()?.permute(&[2, 0, 1])?;
            let colours = if pixels.shape()[0] < 3 { 1 } else { 3 };
            let colour = pixels.slice(0, 0..colours, 1)?;
            if is_plain && pixels.dtype() == DType::U8 {
                let stored =
                    self.header.orientation().as_stored(planar.slice(1, 0..count, 1)?)?;
                colour.to(frame.queue())?.expand(stored.shape())?.copy_into(&stored)?;
            } else {
                with_picture(&colour, |picture| convert(format, 0..count, picture))?;
            }
            alpha =
                (pixels.shape()[0] > colours).then(|| pixels.slice(0, colours.., 1)).transpose()?;
        }
        if self.keeps_alpha {
            let [width, height] = self.header.size;
            let opaque = || Tensor::full(&[1, height, width], u8::MAX, DType::U8, &Queue::cpu());
            let alpha = alpha.map_or_else(opaque, Ok)?;
            with_picture(&alpha, |picture| {
                convert(&format.for_alpha(), count..count + 1, picture)
            })?;
        }
        Ok(())
    }

    /// `[height, width, channels]` as it is stored: grey or RGB, and then any alpha.
    fn pixels(&self) -> Result<Tensor> {
        match &self.contents {
            Contents::Jpeg(bytes) => jpeg::pixels(bytes),
            Contents::Other(kind, bytes) => other::pixels(*kind, bytes),
            Contents::Decoded(pixels) => Ok(pixels.clone()),
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Image").field("size", &self.size()).finish_non_exhaustive()
    }
}

/// Whether the frame has at most half the picture's resolution, with a filter that averages.
fn is_halved(format: &FrameFormat, picture: Upright) -> bool {
    format.interpolation != crate::Interpolation::Nearest
        && geometry::axes(format, picture, 0)
            .is_ok_and(|axes| axes.iter().all(geometry::Axis::is_halved))
}

/// Calls `read` with a [`Picture`] of a grey or RGB tensor of `[channels, height, width]`.
fn with_picture(
    channels: &Tensor,
    read: impl FnOnce(&Picture<'_>) -> core_tensor::Result<()>,
) -> core_tensor::Result<()> {
    let &[count, height, width] = channels.shape() else { unreachable!("it has three axes") };
    let (bytes, stride) =
        (channels.contiguous()?.trimmed()?.buffer().read()?, width * channels.dtype().size());
    let format = PictureFormat {
        chroma_shift: [0; 2],
        depth: 8 * channels.dtype().size() as u32,
        matrix: if count == 1 { Matrix::Grey } else { Matrix::Gbr },
        full_range: true,
        ..PictureFormat::yuv420p([width, height])
    };
    let planes = [1, 2, 0]
        .map(|channel| Plane { bytes: &bytes[channel % count * height * stride..], stride });
    read(&Picture { format, planes })
}
