//! An image's metadata and unconverted pixels: its own channels and bit depth, and every frame of
//! an animation.

use std::io::Cursor;

use core_tensor::{DType, Limit, Queue, Tensor};
use image::codecs::gif::GifDecoder;
use image::codecs::webp::WebPDecoder;
use image::{AnimationDecoder, Frames, ImageDecoder, ImageFormat};

use super::{Contents, Image, Result, jpeg, other};
use crate::PictureError;
use crate::orientation::Orientation;

/// The offset of the bit depth in a PNG. The colour type follows it.
const PNG_DEPTH_AT: usize = 24;
const PNG_PALETTE: u8 = 3;

/// What the headers of an image say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageMetadata {
    /// Such as `jpeg`.
    pub format: &'static str,
    /// The width and the height, once it is upright.
    pub size: [usize; 2],
    /// Grey, RGB or CMYK, and then any alpha.
    pub channels: usize,
    /// The bits of a sample in the file.
    pub bit_depth: u32,
    /// More than one for an animation.
    pub num_frames: usize,
    /// The clockwise rotation in degrees, after any mirroring, if the file states one.
    pub rotation: Option<u32>,
}

impl Image {
    /// The kind of image that these bytes start as, such as `jpeg`, if it is one that is read here.
    #[doc(hidden)]
    pub fn format_of(bytes: &[u8]) -> Option<&'static str> {
        match image::guess_format(bytes).ok()? {
            ImageFormat::Jpeg => Some("jpeg"),
            ImageFormat::Png => Some("png"),
            ImageFormat::WebP => Some("webp"),
            ImageFormat::Gif => Some("gif"),
            _ => None,
        }
    }

    /// Reads the metadata without decoding any pixels.
    ///
    /// # Errors
    /// If the list of an animation's frames is damaged.
    #[doc(hidden)]
    pub fn metadata(&self) -> Result<ImageMetadata> {
        let still = |format| ImageMetadata {
            format,
            size: self.size(),
            channels: self.header.channels,
            bit_depth: self.header.bit_depth,
            num_frames: 1,
            rotation: self.header.orientation.map(|orientation| {
                match orientation.turn_and_mirror() {
                    (turn, true) => (360 - turn) % 360,
                    (turn, false) => turn,
                }
            }),
        };
        Ok(match &self.contents {
            Contents::Jpeg(_) => still("jpeg"),
            Contents::Decoded(_) => still("pixels"),
            Contents::Other(ImageFormat::Gif, bytes) => {
                let (num_frames, has_alpha) =
                    survey_gif(bytes).map_err(PictureError::unreadable)?;
                ImageMetadata { num_frames, channels: 3 + usize::from(has_alpha), ..still("gif") }
            }
            Contents::Other(ImageFormat::WebP, bytes) => {
                let file = image_webp::WebPDecoder::new(Cursor::new(bytes));
                let listed = file.map_err(PictureError::unreadable)?.num_frames();
                ImageMetadata { num_frames: listed.max(1) as usize, ..still("webp") }
            }
            Contents::Other(_, bytes) => match bytes[PNG_DEPTH_AT..] {
                [bits, colours, ..] if colours != PNG_PALETTE => {
                    ImageMetadata { bit_depth: bits.into(), ..still("png") }
                }
                _ => still("png"),
            },
        })
    }

    /// Upright `[frames, height, width, channels]` of `u8` or `u16`: grey or RGB, and then any
    /// alpha. With `keeps_inks`, a JPEG in CMYK gives the amounts of its four inks.
    ///
    /// # Errors
    /// If the image is damaged or cut short, or beyond a limit.
    #[doc(hidden)]
    pub fn frames(&self, keeps_inks: bool) -> Result<Tensor> {
        let ImageMetadata { num_frames, channels, .. } = self.metadata()?;
        let stored = match &self.contents {
            Contents::Jpeg(bytes) if keeps_inks && channels == 4 => {
                jpeg::samples(bytes)?.not()?.unsqueeze(0)?
            }
            Contents::Other(kind, bytes) if num_frames > 1 => {
                let frames = animation(*kind, bytes).map_err(PictureError::unreadable)?;
                self.stack(frames, num_frames)?
            }
            _ => self.pixels()?.unsqueeze(0)?,
        };
        let stored = stored.slice(3, ..channels.min(stored.shape()[3]), 1)?;
        if self.header.orientation() == Orientation::default() {
            return Ok(stored.contiguous()?);
        }
        let [width, height] = self.size();
        let shape = [num_frames, height, width, stored.shape()[3]];
        let upright = Tensor::empty(&shape, stored.dtype(), &Queue::cpu())?;
        let planar = |frames: &Tensor| frames.permute(&[0, 3, 1, 2]);
        planar(&stored)?.copy_into(&self.header.orientation().as_stored(planar(&upright)?)?)?;
        Ok(upright)
    }

    /// `count` frames of RGBA.
    fn stack(&self, mut frames: Frames<'_>, count: usize) -> Result<Tensor> {
        Limit::Frames.check(count, || format!("an animation of {count} frames"))?;
        let [width, height] = self.header.size;
        let stacked = Tensor::empty(&[count, height, width, 4], DType::U8, &Queue::cpu())?;
        for room in stacked.trimmed()?.buffer().write()?.chunks_exact_mut(height * width * 4) {
            let frame = frames.next().ok_or_else(|| PictureError::unreadable("it is cut short"))?;
            room.copy_from_slice(frame.map_err(PictureError::unreadable)?.buffer());
        }
        Ok(stacked)
    }
}

/// The frames of a GIF or a WebP as they are shown, each at the size of the whole image.
fn animation(kind: ImageFormat, bytes: &[u8]) -> image::ImageResult<Frames<'_>> {
    if kind == ImageFormat::WebP {
        return Ok(WebPDecoder::new(Cursor::new(bytes))?.into_frames());
    }
    let mut decoder = GifDecoder::new(Cursor::new(bytes))?;
    decoder.set_limits(other::limits())?;
    Ok(decoder.into_frames())
}

/// How many frames a GIF has, and whether any of them can leave a pixel transparent.
fn survey_gif(bytes: &[u8]) -> std::result::Result<(usize, bool), gif::DecodingError> {
    let mut options = gif::DecodeOptions::new();
    options.skip_frame_decoding(true);
    let mut file = options.read_info(bytes)?;
    let (screen, mut count, mut has_alpha) = ([file.width(), file.height()], 0, false);
    while let Some(frame) = file.next_frame_info()? {
        let covers = [frame.left, frame.top] == [0, 0]
            && frame.width >= screen[0]
            && frame.height >= screen[1];
        has_alpha |= frame.transparent.is_some() || count == 0 && !covers;
        count += 1;
    }
    Ok((count.max(1), has_alpha))
}
