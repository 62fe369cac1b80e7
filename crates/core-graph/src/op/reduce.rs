//! Reductions, and their shape rule.

use core_types::{DType, Error, Result};

use crate::{DTypeSet, Shape, TensorType};

/// Some of a tensor's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisSet(u32);

impl AxisSet {
    /// Whether `axis` is one of them.
    pub fn contains(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// `shape` without these axes; or, if `keeps_dims`, with size 1 along them.
    pub fn reduce(self, shape: &[usize], keeps_dims: bool) -> Shape {
        let size =
            |(axis, &size)| if self.contains(axis) { keeps_dims.then_some(1) } else { Some(size) };
        shape.iter().enumerate().filter_map(size).collect()
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

/// What a reduction computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the methods of `Tensor` describe them")]
pub enum ReduceKind {
    Sum,
    Mean,
    Prod,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

impl ReduceKind {
    /// The name of its method.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Prod => "prod",
            Self::Min => "min",
            Self::Max => "max",
            Self::ArgMin => "argmin",
            Self::ArgMax => "argmax",
        }
    }
}

/// The dtype of a sum or a product of elements of `dtype`.
pub(super) fn sum_dtype(dtype: DType) -> DType {
    if DTypeSet::Bits.contains(dtype) { DType::I64 } else { dtype }
}

/// A reduction over some axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reduce {
    /// What it computes.
    pub kind: ReduceKind,
    /// The axes that it runs over.
    pub axes: AxisSet,
    /// Whether those axes stay in the result, with size 1.
    pub keeps_dims: bool,
}

impl Reduce {
    pub(super) fn infer(
        self,
        TensorType { shape, dtype }: TensorType<'_>,
    ) -> Result<(Shape, DType)> {
        let Self { kind, axes, keeps_dims } = self;
        let (accepted, result_dtype) = match kind {
            ReduceKind::Sum | ReduceKind::Prod => (DTypeSet::Any, sum_dtype(dtype)),
            ReduceKind::Mean => (DTypeSet::Inexact, dtype),
            ReduceKind::Min | ReduceKind::Max => (DTypeSet::Ordered, dtype),
            ReduceKind::ArgMin | ReduceKind::ArgMax => (DTypeSet::Ordered, DType::I64),
        };
        accepted.check(kind.name(), dtype)?;
        let needs_an_element =
            !matches!(kind, ReduceKind::Sum | ReduceKind::Mean | ReduceKind::Prod);
        let is_empty = |&axis: &usize| axes.contains(axis) && shape[axis] == 0;
        if needs_an_element && let Some(axis) = (0..shape.len()).find(is_empty) {
            let reason = format!("axis {axis} of shape {shape:?} has no elements to choose from");
            return Err(Error::invalid(kind.name(), reason));
        }
        Ok((axes.reduce(shape, keeps_dims), result_dtype))
    }
}
