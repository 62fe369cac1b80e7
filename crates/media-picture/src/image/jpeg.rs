//! JPEG, by libjpeg-turbo's code as MozJPEG carries it.

use std::io;

use core_tensor::{DType, Queue, Tensor};
use memchr::memmem;
use mozjpeg::{ColorSpace, CompInfoExt, Compress, Decompress, Marker};

use super::jpeg_errors::{END_OF_IMAGE, catch_error, error_manager};
use super::{Header, Result};
use crate::PictureError;
use crate::orientation::Orientation;
use crate::picture::{Matrix, Picture, PictureFormat, Plane};

const START_OF_SCAN: &[u8] = b"\xff\xda";
/// Each scan is a pass over the whole picture, and encoders write about ten.
const MAX_SCANS: usize = 500;
/// From this quality on, the chroma keeps its full resolution.
const QUALITY_OF_FULL_CHROMA: u8 = 90;

fn open(bytes: &[u8]) -> Result<Decompress<&[u8]>> {
    let builder = Decompress::builder().with_err(error_manager()).with_markers(&[Marker::APP(1)]);
    Ok(catch_error(|| builder.from_mem(bytes))?)
}

/// Reads to the end of the image. Damage often shows only here, as leftover data. Leftover zeros
/// are accepted, since cameras pad with them.
fn finish(bytes: &[u8], read_to_the_end: impl FnOnce() -> io::Result<()>) -> Result<()> {
    let end = memmem::rfind(bytes, &[0xff, END_OF_IMAGE]).unwrap_or(0);
    let is_padded = || bytes[..end].ends_with(&[0; 3]);
    match catch_error(read_to_the_end) {
        Err(error) if !(error.is_trailing_data && is_padded()) => Err(error.into()),
        _ => Ok(()),
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let (image, scan_headers) = (open(bytes)?, memmem::find_iter(bytes, START_OF_SCAN));
    // The length field distinguishes a real scan header from the same two bytes in a thumbnail's or
    // a profile's data.
    if scan_headers.filter(|&at| matches!(bytes[at + 2..], [0, 8 | 10 | 12 | 14, ..])).count()
        > MAX_SCANS
    {
        return Err(PictureError::unreadable(format!("it has more than {MAX_SCANS} scans")));
    }
    let exif = image.markers().find_map(|marker| marker.data.strip_prefix(b"Exif\0\0"));
    let orientation = Orientation::from_exif(exif.unwrap_or_default());
    Ok(Header {
        size: image.size().into(),
        orientation,
        bit_depth: 8,
        channels: image.components().len(),
    })
}

/// `[height, width, channels]` of grey or RGB.
pub(super) fn pixels(bytes: &[u8]) -> Result<Tensor> {
    let pixels = samples(bytes)?;
    if pixels.shape()[2] < 4 {
        return Ok(pixels);
    }
    for [colours @ .., black] in pixels.trimmed()?.buffer().write()?.as_chunks_mut::<4>().0 {
        *colours = colours.map(|ink| ((u16::from(ink) * u16::from(*black) + 127) / 255) as u8);
    }
    Ok(pixels.slice(2, 0..3, 1)?)
}

/// `[height, width, channels]` of grey, RGB or CMYK. Each ink is stored as the share of the light
/// that it lets through.
pub(super) fn samples(bytes: &[u8]) -> Result<Tensor> {
    let image = open(bytes)?;
    let (space, channels) = match image.color_space() {
        ColorSpace::JCS_GRAYSCALE => (ColorSpace::JCS_GRAYSCALE, 1),
        ColorSpace::JCS_CMYK | ColorSpace::JCS_YCCK => (ColorSpace::JCS_CMYK, 4),
        _ => (ColorSpace::JCS_RGB, 3),
    };
    let pixels =
        Tensor::empty(&[image.height(), image.width(), channels], DType::U8, &Queue::cpu())?;
    let mut samples = pixels.trimmed()?.buffer().write()?;
    let mut image = catch_error(|| image.to_colorspace(space))?;
    catch_error(|| image.read_scanlines_into::<u8>(&mut samples).map(drop))?;
    finish(bytes, || image.finish())?;
    Ok(pixels)
}

/// The YCbCr planes as they are coded, which saves the library's upsampling and colour conversion.
pub(super) struct Planes {
    format: PictureFormat,
    samples: [Vec<u8>; 3],
    strides: [usize; 3],
}

impl Planes {
    pub(super) fn picture(&self) -> Picture<'_> {
        let plane = |at: usize| Plane { bytes: &self.samples[at], stride: self.strides[at] };
        Picture { format: self.format, planes: [0, 1, 2].map(plane) }
    }
}

/// `None` unless the image is in Y, Cb and Cr. JPEG decoders interpolate subsampled chroma, while
/// our conversion replicates it. So subsampled planes are used only if the frame `is_halved`, where
/// the two methods agree.
pub(super) fn planes(bytes: &[u8], is_halved: bool) -> Result<Option<Planes>> {
    let image = open(bytes)?;
    let (ColorSpace::JCS_YCbCr, [luma, blue, red]) = (image.color_space(), image.components())
    else {
        return Ok(None);
    };
    let chroma_shift = match [luma, blue, red].map(CompInfoExt::sampling) {
        [(1, 1), (1, 1), (1, 1)] => [0, 0],
        [(x @ 1..=2, y @ 1..=2), (1, 1), (1, 1)] if is_halved => {
            [x, y].map(|factor| u32::from(factor) - 1)
        }
        _ => return Ok(None),
    };
    let usual = PictureFormat::yuv420p(image.size().into());
    let format = PictureFormat { chroma_shift, matrix: Matrix::BT601, full_range: true, ..usual };
    let strides = [luma, blue, red].map(CompInfoExt::row_stride);
    let mut samples: [Vec<u8>; 3] = Default::default();
    for (samples, plane) in samples.iter_mut().zip([luma, blue, red]) {
        let bytes = plane.row_stride() * (plane.col_stride() + 8);
        let refused = |_| core_types::Error::OutOfMemory { device: "cpu".into(), bytes };
        samples.try_reserve_exact(bytes).map_err(refused)?;
    }
    let mut image = catch_error(|| image.raw())?;
    catch_error(|| {
        image.read_raw_data(&mut samples.each_mut());
        Ok(())
    })?;
    finish(bytes, || image.finish())?;
    Ok(Some(Planes { format, samples, strides }))
}

/// `pixels` are rows of grey or RGB.
pub(super) fn encode(
    pixels: &[u8],
    [width, height]: [usize; 2],
    quality: u8,
) -> std::result::Result<Vec<u8>, String> {
    let is_grey = pixels.len() == width * height;
    let space = if is_grey { ColorSpace::JCS_GRAYSCALE } else { ColorSpace::JCS_RGB };
    let encoded = catch_error(|| {
        let mut encoder = Compress::new_err(Box::new(error_manager()), space);
        // MozJPEG's own defaults save a few percent, in ten times the time.
        encoder.set_fastest_defaults();
        encoder.set_size(width, height);
        encoder.set_quality(quality.into());
        if quality >= QUALITY_OF_FULL_CHROMA {
            encoder.set_chroma_sampling_pixel_sizes((1, 1), (1, 1));
        }
        let mut encoder = encoder.start_compress(Vec::new())?;
        encoder.write_scanlines(pixels)?;
        encoder.finish()
    });
    encoded.map_err(|error| error.message)
}
