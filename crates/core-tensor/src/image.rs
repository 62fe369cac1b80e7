//! Pictures of the `image` crate, as tensors of `[height, width, channels]`.

use ::image::{ImageBuffer, Pixel};
use core_graph::shape::check_rank;
use core_types::{Element, Error, Layout, Result};

use crate::Tensor;

impl Tensor {
    /// A tensor of the CPU that takes over a picture's memory, as `[height, width, channels]`.
    ///
    /// # Errors
    /// If the picture has too many elements for a layout.
    pub fn from_image<P>(image: ImageBuffer<P, Vec<P::Subpixel>>) -> Result<Self>
    where
        P: Pixel<Subpixel: Element>,
    {
        let shape = [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()];
        Self::adopt(image.into_raw(), Layout::contiguous(&shape)?)
    }

    /// A picture with a copy of this tensor of `[height, width, channels]`, from any device. For a
    /// planar frame, call `permute(&[1, 2, 0])` first.
    ///
    /// # Errors
    /// If the dtype or the number of channels is not the pixel's, or a side is beyond 32 bits.
    pub fn to_image<P>(&self) -> Result<ImageBuffer<P, Vec<P::Subpixel>>>
    where
        P: Pixel<Subpixel: Element>,
    {
        let [height, width, channels] = check_rank("to_image", "input", self.shape())?;
        let (shape, wanted) = (self.shape(), usize::from(P::CHANNEL_COUNT));
        let size = u32::try_from(width).ok().zip(u32::try_from(height).ok());
        let Some((width, height)) = size.filter(|_| channels == wanted) else {
            let reason = format!("shape {shape:?} is not a picture's [height, width, {wanted}]");
            return Err(Error::invalid("to_image", reason));
        };
        Ok(ImageBuffer::from_raw(width, height, self.to_vec()?).expect("the shape fits"))
    }
}
