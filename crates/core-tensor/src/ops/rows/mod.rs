//! Softmax and norms in one pass over memory, for rows that stay in registers or in the cache.

mod cpu;
pub(super) mod gpu;

use core_graph::AxisSet;
use core_types::{Layout, Result};

use crate::Tensor;
use crate::walk::{Axis, Walk, broadcast_stride};

/// What is computed from each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RowFunction {
    Softmax,
    LogSoftmax,
    LayerNorm,
    RmsNorm,
}

impl RowFunction {
    fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::LayerNorm => "layer_norm",
            Self::RmsNorm => "rms_norm",
        }
    }
}

/// A norm's weight and bias.
pub(super) type Affine<'a> = [Option<&'a Tensor>; 2];

/// An operation as two walks, with positions in the source, the result, the weight and the bias.
#[derive(Clone, Debug)]
struct Plan {
    function: RowFunction,
    epsilon: f64,
    has_weight: bool,
    has_bias: bool,
    /// Over the first element of each row.
    rows: Walk<4>,
    /// The axes of one row. Their start is part of that of `rows`.
    elements: Walk<4>,
}

impl Plan {
    /// Whether a row's elements have a smaller stride in the source than the rows do.
    fn elements_are_denser(&self) -> bool {
        self.elements.axes[0].spacing() <= self.rows.axes[0].spacing()
    }
}

/// Applies `function` to the rows along the `reduced` axes, if they suit the device's kernel, and
/// returns whether they did. The source has the result's shape, which is not empty, and the weight
/// and the bias broadcast to it. Only norms use those two and `epsilon`.
pub(super) fn run_if_suited(
    function: (RowFunction, f64),
    reduced: AxisSet,
    source: &Tensor,
    affine: Affine<'_>,
    result: &Tensor,
) -> Result<bool> {
    let (plan, tensors) = plan(function, reduced, source, affine, result)?;
    tracing::trace!(?plan, "rows");
    if tensors[0].device().is_cpu() {
        cpu::run_if_suited(&plan, &tensors)
    } else {
        gpu::run_if_suited(&plan, &tensors)
    }
}

/// The plan, and the trimmed source, result, weight and bias.
fn plan(
    (function, epsilon): (RowFunction, f64),
    reduced: AxisSet,
    source: &Tensor,
    [weight, bias]: Affine<'_>,
    result: &Tensor,
) -> Result<(Plan, [Tensor; 4])> {
    // The source stands in for an absent operand, so that kernels always have four.
    let [source, result, weights, biases] =
        [source, result, weight.unwrap_or(source), bias.unwrap_or(source)].map(Tensor::trimmed);
    let tensors = [source?, result?, weights?, biases?];
    let (has_weight, has_bias, shape) = (weight.is_some(), bias.is_some(), tensors[0].shape());
    let (mut layouts, absent) = (tensors.each_ref().map(Tensor::layout), Layout::contiguous(&[])?);
    for (layout, is_given) in layouts[2..].iter_mut().zip([has_weight, has_bias]) {
        *layout = if is_given { layout } else { &absent };
    }
    let axes = |is_reduced: bool| {
        let all = shape.iter().copied().enumerate().rev();
        all.filter(move |&(axis, _)| reduced.contains(axis) == is_reduced).map(|(axis, size)| {
            let strides = layouts.map(|layout| broadcast_stride(layout, shape.len() - 1 - axis));
            Axis { size, strides }
        })
    };
    let elements = Walk::new(axes(true), layouts.map(|layout| layout.offset() as isize));
    let rows = Walk::new(axes(false), elements.start);
    Ok((Plan { function, epsilon, has_weight, has_bias, rows, elements }, tensors))
}
