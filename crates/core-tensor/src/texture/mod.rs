//! Tensors in three-dimensional textures, four elements to a texel.

mod copy;
mod map;

use std::fmt;

use core_graph::Shape;
use core_types::internal::ImageShape;
use core_types::{Buffer, DType, Device, Error, KernelSource, Queue, Result};

use crate::checks::Description;

/// Which axis of `[.., channels, height, width]` has four neighbours in each texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Packing {
    /// The last axis.
    Width,
    /// The second from last.
    Height,
    /// The third from last.
    Channels,
}

impl Packing {
    /// The packed axis of the texture (0 for x), which is also the tensor's axis counted from the
    /// last.
    fn axis(self) -> usize {
        self as usize
    }
}

impl fmt::Display for Packing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["width", "height", "channels"][self.axis()])
    }
}

/// A tensor in a Vulkan 3-D texture, made by [`Tensor::to_texture`](crate::Tensor::to_texture).
///
/// The width runs along x, the height along y, and the channels of one image after another along z.
/// Missing axes count as 1. Like a tensor, it is a handle: clones share their elements.
#[derive(Clone)]
pub struct Texture {
    /// Every texel is initialised, but lanes beyond the shape hold unspecified values. An empty
    /// shape has an empty buffer and no image.
    image: Buffer,
    shape: Shape,
    dtype: DType,
    packing: Packing,
}

impl Texture {
    /// # Safety
    /// The caller writes every texel before anything else sees it.
    unsafe fn allocate(
        operation: &'static str,
        shape: &[usize],
        dtype: DType,
        packing: Packing,
        queue: &Queue,
    ) -> Result<Self> {
        let unsupported =
            |feature: String| Err(Error::unsupported(operation, queue.device(), feature));
        let mut texture = Self { image: queue.allocate(0)?, shape: shape.into(), dtype, packing };
        let (extent, Some(limit)) = (texture.extent(), queue.device().limits().texture_extent)
        else {
            return unsupported("textures, which are Vulkan's".into());
        };
        if dtype.size() > 4 {
            return unsupported(format!("textures of {dtype}: an element has at most 4 bytes"));
        }
        if extent.contains(&0) {
            return Ok(texture);
        }
        if extent.iter().any(|&size| size > limit as usize) {
            return unsupported(format!(
                "shape {shape:?} packed by {packing}: that is {extent:?} texels, and its limit is {limit} along each axis"
            ));
        }
        let shape = ImageShape { extent: extent.map(|size| size as u32), lane_bytes: dtype.size() };
        // SAFETY: the shape is within the limit, the buffer stays private, and the caller writes it.
        texture.image = unsafe { queue.allocate_image(shape) }?;
        Ok(texture)
    }

    /// The size of each axis of the tensor.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Which axis is packed.
    pub fn packing(&self) -> Packing {
        self.packing
    }

    /// The texels along x, y and z.
    pub fn extent(&self) -> [usize; 3] {
        let [x, y, layers] = self.image_extent();
        [x, y, self.batch().iter().fold(layers, |all, &size| all.saturating_mul(size))]
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        self.image.device()
    }

    /// The queue on which operations that write this texture, or make a new one from it, run.
    pub fn queue(&self) -> &Queue {
        self.image.queue()
    }

    /// The width, the height and the channels.
    fn sizes(&self) -> [usize; 3] {
        [0, 1, 2].map(|from_end| self.shape.iter().rev().nth(from_end).copied().unwrap_or(1))
    }

    fn batch(&self) -> &[usize] {
        &self.shape[..self.shape.len().saturating_sub(3)]
    }

    /// The texels of one image of the batch.
    fn image_extent(&self) -> [usize; 3] {
        let mut extent = self.sizes();
        extent[self.packing.axis()] = extent[self.packing.axis()].div_ceil(4);
        extent
    }

    fn describe(&self) -> Description<'_> {
        Description { shape: &self.shape, dtype: self.dtype, device: self.device() }
    }

    fn check_same_packing(&self, operation: &'static str, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.packing, other.packing);
        if ours == theirs {
            return Ok(());
        }
        let reason = format!(
            "packings by {ours} and by {theirs} differ; repack one of them, as in x.repack(Packing::{ours:?})"
        );
        Err(Error::invalid(operation, reason))
    }
}

impl fmt::Debug for Texture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shape, dtype, packing, .. } = self;
        write!(formatter, "Texture({dtype} {shape:?} packed by {packing} on {})", self.device())
    }
}

/// Makes `source` a kernel on `textures.glsl`, with a thread for each texel of `dtype`.
fn on_texels(mut source: KernelSource, dtype: DType) -> KernelSource {
    source.uses_images = true;
    source.group_size([8, 8, 1]).define("FORMAT", format_args!("rgba{}ui", 8 * dtype.size()))
}

/// The specialisations that are compiled ahead of time, for Vulkan alone.
pub(crate) fn standard() -> Vec<KernelSource> {
    [copy::standard(), map::standard()].concat()
}
