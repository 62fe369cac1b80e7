//! A norm as reductions and maps, for rows that are long, or are not runs of memory.

use core_graph::{Expr, Function, Map, Norm, NormKind, Op, compute_dtype};
use core_types::{DType, Result};
use smallvec::SmallVec;

use crate::ops::rows::Affine;
use crate::{Axes, Tensor, ops};

pub(in crate::ops) fn run(
    norm: Norm,
    source: &Tensor,
    affine: Affine<'_>,
    result: &Tensor,
) -> Result<()> {
    let dtype = source.dtype();
    let wide = compute_dtype(dtype);
    let source = if dtype == wide { source.clone() } else { source.cast(wide)? };
    let centre = match norm.kind {
        NormKind::Rms => Tensor::full(&[], 0, wide, result.queue())?,
        NormKind::Layer | NormKind::Group => mean(&source, norm.axes_count)?,
    };
    let squares = ops::apply(&Op::Map(squared_distance(wide)), &[&source, &centre], None)?;
    let scale = mean(&squares, norm.axes_count)?.add(norm.epsilon)?.rsqrt()?;
    let inputs: SmallVec<[_; 5]> =
        [&source, &centre, &scale].into_iter().chain(affine.into_iter().flatten()).collect();
    ops::run(&Op::Map(normalise(norm, dtype)), &inputs, result)
}

/// The mean over the last `axes_count` axes, which stay with size 1.
///
/// In a group norm of channels-last images, a group has only short runs of memory. Then the mean of
/// each channel is taken first, which reads whole pixels. The result has a copy of the group's mean for
/// each channel, so that the maps which use it run over whole pixels too.
fn mean(tensor: &Tensor, axes_count: usize) -> Result<Tensor> {
    let over = |axes: std::ops::Range<usize>| {
        Axes::from(&SmallVec::<[_; 5]>::from_iter(axes.map(|axis| axis as isize))[..]).keep_dims()
    };
    let (rank, strides) = (tensor.shape().len(), tensor.strides());
    let first = rank - axes_count;
    if axes_count > 1 && strides[first].abs() < strides[rank - 1].abs() {
        let means = tensor.mean(over(first + 1..rank))?;
        return means.mean(over(first..first + 1))?.expand(means.shape())?.contiguous();
    }
    tensor.mean(over(first..rank))
}

/// `(element - centre)²`.
fn squared_distance(dtype: DType) -> Map {
    let mut expr = Expr::new([dtype; 2]);
    let distance = expr.push_function(Function::Sub, &[0, 1]);
    expr.push_function(Function::Mul, &[distance, distance]);
    Map::of_tensors("variance", expr)
}

/// `(element - centre) * scale * weight + bias`. The first three are in the compute dtype.
fn normalise(norm: Norm, dtype: DType) -> Map {
    let (wide, [element, centre, scale]) = (compute_dtype(dtype), [0, 1, 2]);
    let affine = [(norm.has_weight, Function::Mul), (norm.has_bias, Function::Add)];
    let affine = affine.into_iter().filter_map(|(is_given, function)| is_given.then_some(function));
    let mut expr = Expr::new([wide; 3].into_iter().chain(affine.clone().map(|_| dtype)));
    let distance = expr.push_function(Function::Sub, &[element, centre]);
    let mut value = expr.push_function(Function::Mul, &[distance, scale]);
    for (function, input) in affine.zip(scale + 1..) {
        let operand = expr.push_cast(input, wide);
        value = expr.push_function(function, &[value, operand]);
    }
    expr.push_cast(value, dtype);
    Map::of_tensors(norm.kind.name(), expr)
}
