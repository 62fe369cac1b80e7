//! Still images: from a tensor to a file's bytes.

use std::io::Write;
use std::path::Path;

use core_tensor::{DType, Error, Queue, Result, Tensor};
use core_types::internal::write_atomically;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};

use super::jpeg;
use crate::FrameLayout;
use crate::validation::channels_first;

const OPERATION: &str = "save_image";
const USUAL_QUALITY: u8 = 90;

/// How a tensor is written as an image.
///
/// The tensor is `[channels, height, width]`, `[height, width, channels]` or `[height, width]`, on
/// any device. It is grey or RGB, and for a PNG may have alpha too. Its values are `u8`, floats
/// from 0 to 1, or `u16`, which gives a PNG of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ImageEncoding {
    is_jpeg: bool,
    quality: Option<u8>,
    compression: Option<u8>,
    layout: Option<FrameLayout>,
}

impl ImageEncoding {
    /// A PNG, which loses nothing.
    pub fn png() -> Self {
        Self { is_jpeg: false, quality: None, compression: None, layout: None }
    }

    /// A JPEG.
    pub fn jpeg() -> Self {
        Self { is_jpeg: true, ..Self::png() }
    }

    /// The kind that a file's extension names.
    ///
    /// # Errors
    /// Unless it is `png`, `jpg` or `jpeg`, in either case.
    pub fn for_extension(extension: &str) -> Result<Self> {
        match &*extension.trim_start_matches('.').to_ascii_lowercase() {
            "png" => Ok(Self::png()),
            "jpg" | "jpeg" => Ok(Self::jpeg()),
            _ => Err(Error::invalid(
                OPERATION,
                format!("an image is written as png, jpg or jpeg, not {extension:?}"),
            )),
        }
    }

    /// The quality of a JPEG, from 1 to 100. The default is 90.
    pub fn quality(self, quality: u8) -> Self {
        Self { quality: Some(quality), ..self }
    }

    /// How hard a PNG is compressed, from 0 for not at all to 9. The default is a fast method.
    pub fn compression(self, level: u8) -> Self {
        Self { compression: Some(level), ..self }
    }

    /// Sets the axis of the channels, which is otherwise inferred from the shape.
    pub fn layout(self, layout: FrameLayout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// The bytes of the file.
    ///
    /// # Errors
    /// If the tensor is not one picture that this kind of file can hold, or the quality is wrong.
    pub fn encode(&self, picture: &Tensor) -> Result<Vec<u8>> {
        let refuse = |reason: String| Error::invalid(OPERATION, reason);
        let quality = match self.quality {
            Some(_) if !self.is_jpeg => return Err(refuse("a PNG has no quality to set".into())),
            Some(quality @ (0 | 101..)) => {
                return Err(refuse(format!("the quality is from 1 to 100, not {quality}")));
            }
            quality => quality.unwrap_or(USUAL_QUALITY),
        };
        let compression = match self.compression {
            Some(_) if self.is_jpeg => {
                return Err(refuse("a JPEG has no level of compression to set".into()));
            }
            Some(level @ 10..) => {
                return Err(refuse(format!(
                    "the level of compression is from 0 to 9, not {level}"
                )));
            }
            Some(0) => CompressionType::Uncompressed,
            Some(level) => CompressionType::Level(level),
            None => CompressionType::default(),
        };
        let channels: &[usize] = if self.is_jpeg { &[1, 3] } else { &[1, 2, 3, 4] };
        let planar = channels_first(OPERATION, picture, self.layout, channels)?;
        let &[1, channels, height, width] = planar.shape() else {
            return Err(refuse(format!("shape {:?} is not one picture", picture.shape())));
        };
        let pixels =
            self.levels(&planar.permute(&[0, 2, 3, 1])?)?.to(&Queue::cpu())?.contiguous()?;
        let bytes = pixels.trimmed()?.buffer().read()?;
        if self.is_jpeg {
            return jpeg::encode(&bytes, [width, height], quality).map_err(refuse);
        }
        use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
        let colour = [[L8, La8, Rgb8, Rgba8], [L16, La16, Rgb16, Rgba16]]
            [pixels.dtype().size() - 1][channels - 1];
        let side = |side: usize| {
            u32::try_from(side).map_err(|_| refuse(format!("a side of {side} is too long")))
        };
        let mut file = Vec::new();
        let written = PngEncoder::new_with_quality(&mut file, compression, FilterType::default())
            .write_image(&bytes, side(width)?, side(height)?, colour);
        written.map(|()| file).map_err(|error| refuse(error.to_string()))
    }

    /// Writes the file, which appears only when it is complete.
    ///
    /// # Errors
    /// As for [`encode`](Self::encode), and if the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>, picture: &Tensor) -> Result<()> {
        let (path, bytes) = (path.as_ref(), self.encode(picture)?);
        write_atomically(path, |file| file.write_all(&bytes))
            .map_err(|cause| Error::File { path: path.into(), cause })
    }

    /// The integers that the file holds.
    fn levels(&self, pixels: &Tensor) -> Result<Tensor> {
        let scale = match pixels.dtype() {
            DType::U16 if self.is_jpeg => 1.0 / 257.0,
            DType::U8 | DType::U16 => return Ok(pixels.clone()),
            _ => 255.0,
        };
        // The cast truncates and saturates.
        pixels.cast(DType::F32)?.mul(scale)?.add(0.5)?.cast(DType::U8)
    }
}

/// Writes a PNG or a JPEG, as the extension of `path` says. [`ImageEncoding`] has the options.
///
/// # Errors
/// As for [`ImageEncoding::save`], and if the extension is another.
pub fn save_image(path: impl AsRef<Path>, picture: &Tensor) -> Result<()> {
    let extension = path.as_ref().extension().unwrap_or_default().to_string_lossy();
    ImageEncoding::for_extension(&extension)?.save(&path, picture)
}
