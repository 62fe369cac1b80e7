//! A product by weights that are packed once, with its epilogue, on the CPU.

use core_graph::{Activation, Layer, Product};
use core_types::{Layout, Result};

use crate::Tensor;
use crate::ops::{conv, matmul};

/// How weights are arranged for the kernel that suits a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Packing;

impl Packing {
    /// A pure function of the layer and of the layouts of its input and its weights.
    pub(crate) fn choose(_layer: Layer, _input: &Layout, _weights: &Layout) -> Self {
        Self
    }

    /// A new tensor with the weights in this arrangement.
    pub(crate) fn pack(self, weights: &Tensor) -> Result<Tensor> {
        weights.to_dim_order(None, None)
    }
}

/// Packs the weights, and runs the layer.
pub(crate) fn run(layer: Layer, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    let packing = Packing::choose(layer, inputs[0].layout(), inputs[1].layout());
    let packed = packing.pack(inputs[1])?;
    run_packed(layer, (packing, inputs[1].shape(), &packed), inputs[0], &inputs[2..], result)
}

/// Runs a layer on weights of this shape that were packed so. `addends` are its bias and its
/// residual, if it has them. The result overlaps no operand.
pub(crate) fn run_packed(
    layer: Layer,
    (_, _, packed): (Packing, &[usize], &Tensor),
    input: &Tensor,
    addends: &[&Tensor],
    result: &Tensor,
) -> Result<()> {
    let bias = layer.has_bias.then(|| addends[0]);
    match layer.product {
        Product::Conv(conv) => conv::run(conv, [input, packed], bias, result)?,
        Product::Matmul => {
            matmul::run(input, packed, result)?;
            bias.map(|bias| result.add_into(bias, result)).transpose()?;
        }
    }
    if layer.has_residual {
        result.add_into(addends[addends.len() - 1], result)?;
    }
    match layer.activation {
        Activation::Identity => Ok(()),
        Activation::Clamp { low, high } => result.clamp_into(low, high, result),
        Activation::Sigmoid => result.sigmoid_into(result),
        Activation::Silu => result.silu_into(result),
        Activation::Gelu => result.gelu_into(result),
        Activation::GeluTanh => result.gelu_tanh_into(result),
        Activation::Hardswish => result.hardswish_into(result),
    }
}
