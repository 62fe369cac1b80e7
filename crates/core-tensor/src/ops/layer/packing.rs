//! Choosing how a layer's weights are packed, and packing them.

use core_graph::{Geometry, Layer, Product};
use core_types::{DType, Layout, Result};
use cpu_kernels::{Filter, Vectors};

use super::as_f32;
use crate::Tensor;

/// How weights are arranged for the kernel that suits a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packing {
    pub(super) filter: Filter,
    source: Source,
}

/// Which of the weights are packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Source {
    /// All of a matrix of `[terms, outputs]`.
    Matrix,
    /// A window of this size, from this tap of the whole window on.
    Window { first: [usize; 2], size: [usize; 2] },
    /// None, since the sums have no terms. Each output gets one weight of zero.
    Nothing { outputs: usize },
}

impl Packing {
    /// A pure function of the layer and of the layouts of its input and its weights.
    ///
    /// It takes two liberties, which show only if a number is infinite or NaN. It may choose Winograd's
    /// method, and it leaves out the edges of a window that never meet anything but padding.
    pub(crate) fn choose(layer: Layer, input: &Layout, weights: &Layout) -> Self {
        let (images, shape) = (input.shape(), weights.shape());
        if input.is_empty() || weights.is_empty() {
            let outputs = shape[usize::from(layer.product == Product::Matmul)];
            let filter = Filter::new(1, [outputs, 1, 1, 1]);
            return Self { filter, source: Source::Nothing { outputs } };
        }
        let plain = Self::plain(layer.product, shape);
        let Product::Conv(conv) = layer.product else { return plain };
        let geometry =
            conv.sliding.geometry("conv2d", [images[2], images[3]], [shape[2], shape[3]]);
        let Ok(geometry) = geometry else { return plain };
        let [(top, rows), (left, columns)] = [0, 1].map(|axis| used_taps(&geometry, axis));
        let filter = Filter::new(conv.groups, [shape[0], shape[1], rows, columns]);
        Self {
            filter: filter.or_winograd(images[0], &geometry),
            source: Source::Window { first: [top, left], size: [rows, columns] },
        }
    }

    /// All the weights, which are not empty, for a method that takes each sum as it is written.
    pub(super) fn plain(product: Product, weights: &[usize]) -> Self {
        match product {
            Product::Matmul => Self {
                filter: Filter::new(1, [weights[1], weights[0], 1, 1]),
                source: Source::Matrix,
            },
            Product::Conv(conv) => Self {
                filter: Filter::new(conv.groups, [0, 1, 2, 3].map(|axis| weights[axis])),
                source: Source::Window { first: [0; 2], size: [weights[2], weights[3]] },
            },
        }
    }

    /// The geometry of the part of the window that is packed.
    pub(super) fn trim(self, geometry: Geometry) -> Geometry {
        let Source::Window { first, size } = self.source else { return geometry };
        let padding = [0, 1]
            .map(|axis| geometry.padding[axis] - first[axis] as isize * geometry.dilation[axis]);
        Geometry { window: size, padding, ..geometry }
    }

    /// A new tensor of `f32` with the weights in this arrangement.
    pub(crate) fn pack(self, weights: &Tensor) -> Result<Tensor> {
        let (vectors, filter, queue) = (Vectors::chosen()?, self.filter, weights.queue());
        let packed = Tensor::empty(&[filter.packed_len(vectors)], DType::F32, queue)?;
        if packed.layout().is_empty() {
            return Ok(packed);
        }
        let weights = match self.source {
            Source::Matrix => weights.transpose(0, 1)?.unsqueeze(2)?.unsqueeze(3)?,
            Source::Window { first: [top, left], size: [rows, columns] } => {
                weights.slice(2, top..top + rows, 1)?.slice(3, left..left + columns, 1)?
            }
            Source::Nothing { outputs } => Tensor::zeros(&[outputs, 1, 1, 1], DType::F32, queue)?,
        };
        let weights = as_f32(&weights)?.trimmed()?;
        let place = (weights.layout().offset(), [0, 1, 2, 3].map(|axis| weights.strides()[axis]));
        queue.run_on_slices("layer", [weights.buffer()], packed.buffer(), move |[from], to| {
            filter.pack(vectors, bytemuck::cast_slice(from), place, bytemuck::cast_slice_mut(to));
        })?;
        Ok(packed)
    }
}

/// The first tap along this axis that may lie inside the image, and how many there are to the last.
/// That matters for an image that is smaller than the window. At least one tap remains.
fn used_taps(geometry: &Geometry, axis: usize) -> (usize, usize) {
    let (padding, dilation) = (geometry.padding[axis], geometry.dilation[axis] as usize);
    let last_start = (geometry.output[axis] as isize - 1) * geometry.stride[axis];
    let last = (geometry.image[axis] - 1 + padding) as usize / dilation;
    let last = last.min(geometry.window[axis] - 1);
    let first = ((padding - last_start).max(0) as usize).div_ceil(dilation).min(last);
    (first, last + 1 - first)
}
