//! The primitive operations, and their shape rules.

pub(crate) mod attention;
pub(crate) mod grid_sample;
pub(crate) mod index;
pub(crate) mod layer;
pub(crate) mod map;
mod matmul;
pub(crate) mod norm;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod window;

use core_types::{DType, Error, Result};

use self::reduce::sum_dtype;
use crate::{
    Argsort, Attention, AxisSet, Conv, DTypeSet, Gather, Layer, Map, Norm, Pool, Product, Reduce,
    Scatter, Shape, TensorType,
};

/// A primitive operation with its options, but without its tensors. It has one result.
///
/// Views are no operations, since they are only layouts. Copies, casts and fills are maps, and
/// concatenation and padding are several such copies.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "an eager map should not allocate")]
pub enum Op {
    /// An element-wise expression of any number of inputs, with broadcasting.
    Map(Map),
    /// A sum, a mean or an extreme of one input.
    Reduce(Reduce),
    /// Softmax of one input over these axes.
    Softmax(AxisSet),
    /// The logarithm of that.
    LogSoftmax(AxisSet),
    /// A layer, group or RMS norm of one input, with an optional weight and bias.
    Norm(Norm),
    /// Attention of a query, a key and a value, with an optional mask.
    Attention(Attention),
    /// The elements of a source that indices name.
    Gather(Gather),
    /// A copy of a base, in which indices name the places for the elements of a source.
    Scatter(Scatter),
    /// The first indices of those that sort one input.
    Argsort(Argsort),
    /// The running sums of one input along this axis.
    Cumsum(usize),
    /// NumPy's `matmul` of two inputs.
    Matmul,
    /// A 2-D convolution of images, weights and an optional bias.
    Conv(Conv),
    /// 2-D pooling of images.
    Pool(Pool),
    /// Resampling along one axis by a table.
    Resample(crate::Resample),
    /// Sampling of images or volumes at the points of a grid.
    GridSample(crate::GridSample),
    /// A product by constant weights, with its epilogue. Only passes make one, and only for the CPU.
    Layer(Layer),
}

impl Op {
    /// The name of the method that users call, which starts every error message.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Map(map) => map.name,
            Self::Reduce(reduce) => reduce.kind.name(),
            Self::Softmax(_) => "softmax",
            Self::LogSoftmax(_) => "log_softmax",
            Self::Norm(norm) => norm.kind.name(),
            Self::Attention(_) => "attention",
            Self::Gather(gather) => gather.name,
            Self::Scatter(scatter) => scatter.name(),
            Self::Argsort(argsort) => argsort.name,
            Self::Cumsum(_) => "cumsum",
            Self::Matmul => "matmul",
            Self::Conv(_) => "conv2d",
            Self::Pool(pool) => pool.kind.name(),
            Self::Resample(resample) => resample.name,
            Self::GridSample(_) => "grid_sample",
            Self::Layer(Layer { product: Product::Conv(_), .. }) => "conv2d",
            Self::Layer(_) => "linear",
        }
    }

    /// The shape and the dtype of the result.
    ///
    /// # Errors
    /// If the inputs do not fit each other or the operation.
    pub fn infer(&self, inputs: &[TensorType<'_>]) -> Result<(Shape, DType)> {
        match (self, inputs) {
            (Self::Map(map), _) if inputs.len() == map.tensor_inputs().count() => map.infer(inputs),
            (Self::Reduce(reduce), &[input]) => reduce.infer(input),
            (Self::Softmax(_) | Self::LogSoftmax(_), &[input]) => {
                DTypeSet::Float.check(self.name(), input.dtype)?;
                Ok((input.shape.into(), input.dtype))
            }
            (Self::Norm(norm), _) if inputs.len() == norm.input_count() => norm.infer(inputs),
            (Self::Attention(_), &[query, key, value] | &[query, key, value, _]) => {
                attention::infer([query, key, value], inputs.get(3).copied())
            }
            (Self::Gather(gather), &[source, indices]) => gather.infer(source, indices),
            (Self::Scatter(scatter), &[base, indices, source]) => {
                scatter.infer(base, indices, source)
            }
            (Self::Argsort(argsort), &[input]) => argsort.infer(input),
            (Self::Cumsum(_), &[input]) => Ok((input.shape.into(), sum_dtype(input.dtype))),
            (Self::Matmul, &[left, right]) => matmul::infer(left, right),
            (Self::Conv(conv), &[images, weights]) => conv.infer(images, weights, None),
            (Self::Conv(conv), &[images, weights, bias]) => conv.infer(images, weights, Some(bias)),
            (Self::Pool(pool), &[images]) => pool.infer(images),
            (Self::Resample(resample), _) if inputs.len() == resample.input_count() => {
                resample.infer(inputs)
            }
            (Self::GridSample(_), &[input, grid]) => crate::GridSample::infer(input, grid),
            (Self::Layer(layer), _) if inputs.len() == layer.input_count() => layer.infer(inputs),
            _ => {
                Err(Error::invalid(self.name(), format!("it cannot take {} tensors", inputs.len())))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Function, PoolKind, ReduceKind, Sliding};

    fn infer(op: &Op, shapes: &[&[usize]]) -> Result<(Vec<usize>, DType)> {
        let inputs = shapes.iter().map(|shape| TensorType { shape, dtype: DType::F16 });
        op.infer(&Vec::from_iter(inputs)).map(|(shape, dtype)| (shape.to_vec(), dtype))
    }

    #[test]
    fn each_operation_gives_the_type_that_pytorch_does() {
        let sliding = Sliding { stride: [2, 1], padding: [1, 0], dilation: [1; 2] };
        let argmax =
            Reduce { kind: ReduceKind::ArgMax, axes: [1].into_iter().collect(), keeps_dims: false };
        let less = Map::of_tensors("lt", crate::Expr::function(Function::Lt, DType::F16));
        let pool = Pool { kind: PoolKind::Max, size: [3, 3], sliding };
        let expect = |op, shapes: &[&[usize]], shape: &[usize], dtype| {
            assert_eq!(infer(&op, shapes).unwrap(), (shape.to_vec(), dtype), "{op:?}");
        };
        expect(Op::Map(less), &[&[4, 1, 3], &[2, 1]], &[4, 2, 3], DType::Bool);
        expect(Op::Reduce(argmax), &[&[4, 5, 6]], &[4, 6], DType::I64);
        expect(Op::Matmul, &[&[3], &[7, 3, 5]], &[7, 5], DType::F16);
        let conv = Op::Conv(Conv { sliding, groups: 2 });
        expect(conv, &[&[1, 4, 9, 9], &[6, 2, 3, 3], &[6]], &[1, 6, 5, 7], DType::F16);
        expect(Op::Pool(pool), &[&[2, 4, 8, 8]], &[2, 4, 4, 6], DType::F16);
    }

    #[test]
    fn a_wrong_number_of_inputs_is_an_error() {
        let error = infer(&Op::Matmul, &[&[3]]).unwrap_err();
        assert_eq!(error.to_string(), "matmul: it cannot take 1 tensors");
    }
}
