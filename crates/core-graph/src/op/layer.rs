//! A convolution or a matmul by weights, together with the element-wise work that follows it.

use core_types::{DType, Result};

use super::matmul;
use crate::shape::{check_rank, mismatch};
use crate::{Conv, Shape, TensorType, check_same_dtype};

/// What a layer multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// Images, by the weights of this convolution.
    Conv(Conv),
    /// Rows of `[.., terms]`, by weights of `[terms, outputs]`.
    Matmul,
}

/// The function that ends a layer. Each is the element-wise function of its name.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the table of functions describes them")]
pub enum Activation {
    Identity,
    /// It keeps NaN. A ReLU is a clamp from zero to infinity.
    Clamp {
        low: f32,
        high: f32,
    },
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    Hardswish,
}

/// `activation(product(input, weights) + bias + residual)`, which is rounded only at the end.
///
/// Its inputs are in that order. The bias has an element for each output channel, and the residual
/// has the result's shape. The weights are constant, so that they can be packed once.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula describes them")]
pub struct Layer {
    pub product: Product,
    pub has_bias: bool,
    pub has_residual: bool,
    pub activation: Activation,
}

impl Layer {
    /// How many tensors it reads.
    pub fn input_count(self) -> usize {
        2 + usize::from(self.has_bias) + usize::from(self.has_residual)
    }

    pub(super) fn infer(self, inputs: &[TensorType<'_>]) -> Result<(Shape, DType)> {
        let ((shape, dtype), outputs) = match self.product {
            Product::Conv(conv) => (conv.infer(inputs[0], inputs[1], None)?, inputs[1].shape[0]),
            Product::Matmul => {
                let [_, outputs] = check_rank("linear", "weights", inputs[1].shape)?;
                (matmul::infer(inputs[0], inputs[1])?, outputs)
            }
        };
        let expected = [(self.has_bias, &[outputs][..]), (self.has_residual, &shape)];
        let expected = expected.into_iter().filter(|&(is_given, _)| is_given);
        for ((_, expected), given) in expected.zip(&inputs[2..]) {
            check_same_dtype("layer", dtype, given.dtype)?;
            if given.shape != expected {
                return Err(mismatch(
                    "layer",
                    [expected, given.shape],
                    "they must be equal".into(),
                ));
            }
        }
        Ok((shape, dtype))
    }
}
