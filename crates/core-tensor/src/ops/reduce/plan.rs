//! A reduction as two walks: one over its outputs, and one over the elements of each.

use core_graph::{AxisSet, ReduceKind};
use core_types::{Layout, Result};

use super::{cpu, gpu};
use crate::Tensor;
use crate::walk::{Axis, Walk};

/// What the kernels can compute: each [`ReduceKind`], and two sums that other operations need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Sum,
    Mean,
    Prod,
    /// The sum of `exp(element - shift)`, with a shift for each output.
    SumOfExponentials,
    /// A dot product. The second vector is passed in place of the shifts. Only a GPU does this.
    SumOfProducts,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

impl From<ReduceKind> for Kind {
    fn from(kind: ReduceKind) -> Self {
        match kind {
            ReduceKind::Sum => Self::Sum,
            ReduceKind::Mean => Self::Mean,
            ReduceKind::Prod => Self::Prod,
            ReduceKind::Min => Self::Min,
            ReduceKind::Max => Self::Max,
            ReduceKind::ArgMin => Self::ArgMin,
            ReduceKind::ArgMax => Self::ArgMax,
        }
    }
}

impl Kind {
    pub(super) fn is_extreme(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::ArgMin | Self::ArgMax)
    }

    pub(super) fn gives_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }
}

/// A reduction of at least one element to each of at least one output.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) kind: Kind,
    /// Positions in the source, the result and the shifts.
    pub(super) outputs: Walk<3>,
    /// Each reduced element's offset in the source from its output's position, and its index for
    /// `argmin` or `argmax`.
    pub(super) elements: Walk<2>,
}

impl Plan {
    /// Whether the reduced axes have a smaller stride in the source than the outputs do.
    pub(super) fn elements_are_denser(&self) -> bool {
        self.elements.axes[0].spacing() <= self.outputs.axes[0].spacing()
    }

    pub(super) fn divisor(&self) -> usize {
        if self.kind == Kind::Mean { self.elements.count() } else { 1 }
    }
}

/// The result and the shifts have the source's rank, and size 1 along the reduced axes.
pub(super) fn run(
    kind: Kind,
    reduced: AxisSet,
    source: &Tensor,
    result: &Tensor,
    shifts: Option<&Tensor>,
) -> Result<()> {
    if source.layout().is_empty() {
        return match kind {
            Kind::Mean => result.fill(f64::NAN),
            Kind::Prod => result.fill(1),
            _ => result.fill(0),
        };
    }
    let (source, result) = (source.trimmed()?, result.trimmed()?);
    let layouts = [source.layout(), result.layout(), shifts.unwrap_or(&result).layout()];
    let axes = source.shape().iter().copied().enumerate().rev();
    let outputs = (axes.clone().filter(|&(axis, _)| !reduced.contains(axis)))
        .map(|(axis, size)| Axis { size, strides: layouts.map(|layout| layout.strides()[axis]) });
    // Unless the result is an index, the index's strides are 0, so that they do not keep axes from
    // merging.
    let mut index_stride = isize::from(kind.gives_index());
    let elements = axes.filter(|&(axis, _)| reduced.contains(axis)).map(|(axis, size)| {
        let strides = [source.strides()[axis], index_stride];
        index_stride *= size as isize;
        Axis { size, strides }
    });
    let start = layouts.map(|layout| Layout::offset(layout) as isize);
    let plan =
        Plan { kind, outputs: Walk::new(outputs, start), elements: Walk::new(elements, [0; 2]) };
    tracing::trace!(?plan, "reduce");
    if result.device().is_cpu() {
        cpu::run(plan, &source, &result, shifts)
    } else {
        gpu::run(plan, &source, &result, shifts)
    }
}
