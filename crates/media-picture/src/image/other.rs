//! Decoding PNG, WebP and GIF.

use std::io::Cursor;

use core_tensor::{DType, Limit, Queue, Tensor};
use image::{ImageDecoder, ImageFormat, ImageReader, Limits};

use super::{Header, Result};
use crate::PictureError;
use crate::orientation::Orientation;

/// Limits on allocations whose size the header does not state, such as a compressed colour profile.
pub(super) fn limits() -> Limits {
    let (mut limits, most_pixels) = (Limits::default(), Limit::PicturePixels.get() as u64);
    limits.max_alloc = limits.max_alloc.max(Some(most_pixels.saturating_mul(8)));
    limits
}

fn open(kind: ImageFormat, bytes: &[u8]) -> Result<impl ImageDecoder> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), kind);
    reader.limits(limits());
    reader.into_decoder().map_err(PictureError::unreadable)
}

pub(super) fn header(kind: ImageFormat, bytes: &[u8]) -> Result<Header> {
    // The decoder would not notice that a lossy WebP is truncated, so its stated size is checked
    // here.
    if kind == ImageFormat::WebP
        && let Some(stated) = bytes[4..].first_chunk()
        && bytes.len() < u32::from_le_bytes(*stated) as usize + 7
    {
        return Err(PictureError::unreadable("it is cut short"));
    }
    let mut decoder = open(kind, bytes)?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
    Ok(Header {
        size: [width as usize, height as usize],
        orientation: Orientation::from_exif(&exif),
        channels: colour.channel_count().into(),
        bit_depth: 8 * u32::from(colour.bytes_per_pixel() / colour.channel_count()),
    })
}

pub(super) fn pixels(kind: ImageFormat, bytes: &[u8]) -> Result<Tensor> {
    let decoder = open(kind, bytes)?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let dtype =
        if colour.bytes_per_pixel() == colour.channel_count() { DType::U8 } else { DType::U16 };
    let shape = [height as usize, width as usize, colour.channel_count().into()];
    let pixels = Tensor::zeros(&shape, dtype, &Queue::cpu())?;
    decoder
        .read_image(&mut pixels.trimmed()?.buffer().write()?)
        .map_err(PictureError::unreadable)?;
    Ok(pixels)
}
