//! A product by weights that are packed once, with its epilogue, on the CPU.
//!
//! The kernels are in `cpu-kernels`. They take channels-last images of `f32`, so the rows of a matmul
//! are viewed as pixels, and any operand that does not suit them goes through scratch.

mod operands;
mod packing;
#[cfg(test)]
mod tests;

use core_graph::{Activation, Conv, Geometry, Layer, Product, Sliding};
use core_types::internal::Bytes;
use core_types::{DType, Result};
use cpu_kernels::{Epilogue, Sweep, Vectors};
use smallvec::SmallVec;

pub(crate) use self::operands::{Pixels, as_f32};
pub(crate) use self::packing::Packing;
use crate::Tensor;

/// The sliding of a window of one pixel.
const POINTWISE: Sliding = Sliding { stride: [1; 2], padding: [0; 2], dilation: [1; 2] };

/// Packs the weights, and runs the layer.
pub(crate) fn run(layer: Layer, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    let packing = Packing::choose(layer, inputs[0].layout(), inputs[1].layout());
    let packed = packing.pack(inputs[1])?;
    run_packed(layer, (packing, inputs[1].shape(), &packed), inputs[0], &inputs[2..], result)
}

/// Runs a convolution that is no layer, and so has exactly the terms of its definition.
pub(super) fn convolve(
    conv: Conv,
    [images, weights]: [&Tensor; 2],
    bias: Option<&Tensor>,
    result: &Tensor,
) -> Result<()> {
    let (product, activation) = (Product::Conv(conv), Activation::Identity);
    let layer = Layer { product, has_bias: bias.is_some(), has_residual: false, activation };
    let packing = Packing::plain(product, weights.shape());
    let packed = packing.pack(weights)?;
    run_packed(layer, (packing, weights.shape(), &packed), images, bias.as_slice(), result)
}

/// Runs a layer on weights of this shape that were packed so. `addends` are its bias and its
/// residual, if it has them. The result overlaps no operand.
pub(crate) fn run_packed(
    layer: Layer,
    (packing, weights, packed): (Packing, &[usize], &Tensor),
    input: &Tensor,
    addends: &[&Tensor],
    result: &Tensor,
) -> Result<()> {
    if result.layout().is_empty() {
        return Ok(());
    }
    if matches!(layer.activation, Activation::Clamp { low, high } if low.is_nan() || high.is_nan())
    {
        return result.fill(f32::NAN);
    }
    let channels_last = |tensor: &Tensor| match layer.product {
        Product::Conv(_) => tensor.permute(&[0, 2, 3, 1]),
        Product::Matmul => Ok(tensor.clone()),
    };
    let (input, result) = (channels_last(input)?, channels_last(result)?);
    let [batch, rows, columns, _] = Pixels::shape_of(&result);
    let pointwise = || POINTWISE.geometry("linear", [rows, columns], [1; 2]);
    let (input, geometry) = match layer.product {
        _ if input.layout().is_empty() => {
            let zero = Tensor::zeros(&[], DType::F32, result.queue())?;
            (Pixels::read(&zero.expand(&[batch, rows, columns, 1])?)?, pointwise()?)
        }
        Product::Matmul => (Pixels::read(&input)?, pointwise()?),
        Product::Conv(Conv { sliding, groups }) => {
            let image = [input.shape()[1], input.shape()[2]];
            let geometry = sliding.geometry("conv2d", image, [weights[2], weights[3]])?;
            let (input, geometry) = read_images(&input, geometry, groups)?;
            (input, packing.trim(geometry))
        }
    };
    let bias = layer.has_bias.then(|| Pixels::read(addends[0])).transpose()?;
    let residual =
        layer.has_residual.then(|| Pixels::read(&channels_last(addends[addends.len() - 1])?));
    let (residual, packed) = (residual.transpose()?, packed.trimmed()?);
    let (vectors, filter) = (Vectors::chosen()?, packing.filter);
    Pixels::write(&result, |result| {
        let inputs = [&input].into_iter().chain(&bias).chain(&residual).map(Pixels::buffer);
        let inputs = [packed.buffer()].into_iter().chain(inputs).map(|buffer| (buffer, false));
        let operands: SmallVec<[_; 5]> =
            [(result.buffer(), true)].into_iter().chain(inputs).collect();
        let (to, from) = (result.place, input.place);
        let [bias, residual] = [&bias, &residual].map(|it| it.as_ref().map(|pixels| pixels.place));
        let routine = move |bytes: &[Bytes]| {
            let sweep = Sweep {
                batch,
                geometry,
                input: from.images(bytes[2]),
                result: to.images(bytes[0]),
            };
            let epilogue = Epilogue {
                bias: bias.map(|bias| bias.images(bytes[3]).first.cast_const()),
                residual: residual.map(|residual| residual.images(bytes[bytes.len() - 1])),
                activation: layer.activation,
            };
            // SAFETY: the operands are leased and have the layer's shapes, and the result overlaps
            // no input.
            unsafe {
                let packed = bytemuck::cast_slice(bytes[1].0.as_ref());
                cpu_kernels::convolve(vectors, &sweep, (filter, packed), &epilogue)
            }
        };
        packed.queue().run_routine("layer", &operands, routine).map(drop)
    })
}

/// Images of a few channels are copied with their padding on the left and the right. Each row of a
/// window is then one run of memory, which is much faster than a short run for each tap.
fn read_images(images: &Tensor, geometry: Geometry, groups: usize) -> Result<(Pixels, Geometry)> {
    const MAX_CHANNELS: usize = 8;
    let ([batch, height, width, channels], window) = (Pixels::shape_of(images), geometry.window[1]);
    let padding = geometry.padding[1] as usize;
    let is_worthwhile = groups == 1 && channels <= MAX_CHANNELS && geometry.dilation[1] == 1;
    if !is_worthwhile || !(1..window).contains(&padding) {
        return Ok((Pixels::read(images)?, geometry));
    }
    let shape = [batch, height, width + 2 * padding, channels];
    let padded = Tensor::empty(&shape, DType::F32, images.queue())?;
    padded.slice(2, ..padding, 1)?.fill(0)?;
    padded.slice(2, padding + width.., 1)?.fill(0)?;
    images.cast_into(&padded.slice(2, padding..padding + width, 1)?)?;
    let (image, padding) = ([height as isize, shape[2] as isize], [geometry.padding[0], 0]);
    Ok((Pixels::read(&padded)?, Geometry { image, padding, ..geometry }))
}
