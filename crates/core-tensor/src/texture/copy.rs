//! Copies to, from and between textures.

use core_types::internal::{Input, KernelParameter, KernelSpec, Output};
use core_types::{Buffer, DType, KernelSource, Launch, Result, kernel_arguments};

use super::{Packing, Texture, on_texels};
use crate::Tensor;
use crate::checks::check_destination;
use crate::gpu::{self, Indexing, WalkArguments, integer_of_same_size};
use crate::walk::{Axis, Walk, broadcast_stride};

impl Tensor {
    /// A copy in a texture, on a Vulkan device. The dtype has at most 4 bytes.
    ///
    /// # Errors
    /// If the device has no such textures, the shape is beyond its limit, or memory runs out.
    pub fn to_texture(&self, packing: Packing) -> Result<Texture> {
        // SAFETY: the copy writes it.
        let texture = unsafe {
            Texture::allocate("to_texture", self.shape(), self.dtype(), packing, self.queue())
        }?;
        self.to_texture_into(&texture).map(|()| texture)
    }

    /// Copies the values to a texture.
    ///
    /// # Errors
    /// If that has another shape, dtype or device.
    pub fn to_texture_into(&self, destination: &Texture) -> Result<()> {
        self.describe().expect("to_texture", destination.describe())?;
        copy(Direction::Pack, destination, Other::Tensor(&self.trimmed()?))
    }
}

impl Texture {
    /// A contiguous tensor with these values.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn to_tensor(&self) -> Result<Tensor> {
        let tensor = Tensor::empty(&self.shape, self.dtype, self.queue())?;
        self.to_tensor_into(&tensor).map(|()| tensor)
    }

    /// Copies the values to `destination`, which may have any strides.
    ///
    /// # Errors
    /// If that has another shape, dtype or device, or overlaps itself.
    pub fn to_tensor_into(&self, destination: &Tensor) -> Result<()> {
        check_destination("to_tensor", destination, &self.shape, self.dtype, self.device())?;
        copy(Direction::Unpack, self, Other::Tensor(&destination.trimmed()?))
    }

    /// A copy with another packing.
    ///
    /// # Errors
    /// If the shape is then beyond the device's limit, or memory runs out.
    pub fn repack(&self, packing: Packing) -> Result<Self> {
        // SAFETY: the copy writes it.
        let texture =
            unsafe { Self::allocate("repack", &self.shape, self.dtype, packing, self.queue()) }?;
        self.repack_into(&texture).map(|()| texture)
    }

    /// Copies the values to a texture of any packing.
    ///
    /// # Errors
    /// If that has another shape, dtype or device.
    pub fn repack_into(&self, destination: &Self) -> Result<()> {
        self.describe().expect("repack", destination.describe())?;
        copy(Direction::Repack, destination, Other::Texture(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Direction {
    Pack,
    Unpack,
    Repack,
}

#[derive(Clone, Copy)]
enum Other<'a> {
    /// The tensor is trimmed.
    Tensor(&'a Tensor),
    Texture(&'a Texture),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec(Direction, DType, Indexing);

kernel_arguments! {
    /// Each array is for x, y and z.
    struct Arguments<'a>(indexing: Indexing) {
        result: Output<'a>,
        source: Input<'a>,
        extent: [isize; 3],
        /// 1 for the packed axis of the texture that the threads cover, and 0 for the other axes.
        packed_axis: [isize; 3],
        /// The same for the other operand, if that is a texture.
        other_packed_axis: [isize; 3],
        /// The strides of the other operand, if that is a tensor.
        strides: [isize; 3],
        /// Over the images of the batch.
        walk: WalkArguments = (indexing, 1),
    }
}

impl KernelSpec for Spec {
    fn source(&self) -> KernelSource {
        let Self(direction, dtype, indexing) = *self;
        let name = format!("texture_{direction:?}").to_lowercase();
        let source =
            on_texels(indexing.source(&name, framestride_shaders::TEXTURE_COPY, &[dtype]), dtype)
                .define("FROM_TEXTURE", u8::from(direction != Direction::Pack))
                .define("TO_TEXTURE", u8::from(direction != Direction::Unpack));
        Arguments::declare(source, "", indexing)
    }
}

/// Launches one thread for each texel of `own`. Both operands have the same shape, dtype and
/// device.
fn copy(direction: Direction, own: &Texture, other: Other<'_>) -> Result<()> {
    if own.image.is_empty() {
        return Ok(());
    }
    let (buffer, tensor, packing): (&Buffer, _, _) = match other {
        Other::Tensor(tensor) => (tensor.buffer(), Some(tensor), own.packing),
        Other::Texture(texture) => (&texture.image, None, texture.packing),
    };
    let stride = |from_end| tensor.map_or(0, |tensor| broadcast_stride(tensor.layout(), from_end));
    // `Walk::new` would sort and reverse the axes, but the images must stay in the texture's order.
    let images = (3..)
        .zip(own.batch().iter().rev())
        .map(|(from_end, &size)| Axis { size, strides: [stride(from_end)] });
    let start = [tensor.map_or(0, |tensor| tensor.layout().offset() as isize)];
    let walk = Walk { axes: images.filter(|axis| axis.size > 1).collect(), start };
    let indexing = Indexing::new(walk.axes.len(), 0, tensor);
    let kernel =
        own.device().kernel(&Spec(direction, integer_of_same_size(own.dtype), indexing))?;

    let buffers =
        if direction == Direction::Unpack { [buffer, &own.image] } else { [&own.image, buffer] };
    let one_hot = |packing: Packing| [0, 1, 2].map(|axis| isize::from(axis == packing.axis()));
    let arguments = Arguments {
        result: Output(buffers[0]),
        source: Input(buffers[1]),
        extent: own.sizes().map(|size| size as isize),
        packed_axis: one_hot(own.packing),
        other_packed_axis: one_hot(packing),
        strides: [0, 1, 2].map(stride),
        walk: WalkArguments::new(&walk, indexing),
    };
    // SAFETY: the kernel visits only the texels and the tensor's positions, and one thread stores each.
    unsafe { buffers[0].queue().launch(&kernel, &Launch::new(&own.extent()), &arguments.list()) }
        .map(drop)
}

pub(super) fn standard() -> Vec<KernelSource> {
    let directions = [Direction::Pack, Direction::Unpack, Direction::Repack];
    gpu::sources(
        [DType::U8, DType::U16, DType::I32]
            .into_iter()
            .flat_map(|dtype| directions.map(|direction| Spec(direction, dtype, Indexing::USUAL))),
    )
}
