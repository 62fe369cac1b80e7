//! Convolution and pooling of channels-last images. A product of rows by a matrix of weights is a
//! convolution with a window of one pixel.
//!
//! No patches are copied. For a block of output pixels, a table has the address of the input pixel
//! under each tap of the window (`indirection`). A `strip` is that block times a few vectors of
//! output channels, and is computed in register tiles from one panel of the packed weights (`filter`).
//!
//! The order of each sum depends only on the shapes, so results do not depend on the threads.

mod channelwise;
mod direct;
mod filter;
mod fold;
mod indirection;
mod planar;
mod strip;
mod tasks;
#[cfg(test)]
mod tests;
mod weights;
mod winograd;

use core_graph::{Activation, Geometry, PoolKind};
use core_types::Result;

pub use self::filter::{Filter, Method};
pub use self::planar::{Planar, PlanarFold};
use crate::vector::{Vectors, with_vector};

/// A batch of images in memory. The channels of each pixel are contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Images {
    /// The first channel of the first pixel.
    pub first: *mut f32,
    /// The distances between images, between rows and between columns.
    pub strides: [isize; 3],
}

/// A window that slides over `input`, and makes one pixel of `result` at each position. The geometry's
/// padding is that before the image, and may be negative. Whatever lies outside the image is padding.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the summary describes them")]
pub struct Sweep {
    pub batch: usize,
    pub geometry: Geometry,
    pub input: Images,
    pub result: Images,
}

impl Sweep {
    fn pixels(&self) -> usize {
        self.batch * self.geometry.output[0] * self.geometry.output[1]
    }

    /// Whether any tap along this axis lies outside the image.
    fn is_padded(&self, axis: usize) -> bool {
        let Geometry { image, window, output, stride, padding, dilation, .. } = self.geometry;
        let reach = (output[axis] as isize - 1) * stride[axis]
            + (window[axis] as isize - 1) * dilation[axis];
        padding[axis] > 0 || reach - padding[axis] >= image[axis]
    }

    fn taps(&self) -> usize {
        self.geometry.window[0] * self.geometry.window[1]
    }
}

/// What turns a sum into a result: `activation(sum + bias + residual)`.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue {
    /// One contiguous element for each output channel.
    pub bias: Option<*const f32>,
    /// It has the result's shape.
    pub residual: Option<Images>,
    /// The bounds of a clamp are not NaN.
    pub activation: Activation,
}

impl Epilogue {
    const NONE: Self = Self { bias: None, residual: None, activation: Activation::Identity };
}

// SAFETY: these only hold addresses, and the functions that use them are unsafe.
unsafe impl Sync for Images {}
// SAFETY: as above.
unsafe impl Sync for Epilogue {}

/// Convolves by the weights that [`Filter::pack`] packed for these vectors, on several threads.
///
/// # Errors
/// If the system refuses scratch memory.
///
/// # Safety
/// The geometry has the filter's window and suits its method, and no size is zero. Every pixel of
/// the operands has all the filter's channels in bounds. The result overlaps neither itself nor
/// another operand, and nothing else uses it during the call.
pub unsafe fn convolve(
    vectors: Vectors,
    sweep: &Sweep,
    (filter, packed): (Filter, &[f32]),
    epilogue: &Epilogue,
) -> Result<()> {
    assert_eq!(packed.len(), filter.packed_len(vectors));
    // SAFETY: the caller's promise.
    with_vector!(vectors, V => unsafe {
        match filter.method {
            Method::Direct => direct::convolve::<V>(*sweep, filter, packed, epilogue),
            Method::Depthwise => channelwise::convolve::<V>(sweep, filter.groups, packed, epilogue),
            Method::Winograd { tile } => {
                winograd::convolve::<V>(sweep, tile, filter, packed, epilogue)
            }
        }
    })
}

/// Pools each of the `channels`, on several threads. An average counts the padding as zeros.
///
/// # Errors
/// If the system refuses scratch memory.
///
/// # Safety
/// As for [`convolve`].
pub unsafe fn pool(vectors: Vectors, sweep: &Sweep, channels: usize, kind: PoolKind) -> Result<()> {
    // SAFETY: the caller's promise.
    with_vector!(vectors, V => unsafe { channelwise::pool::<V>(sweep, channels, kind) })
}
