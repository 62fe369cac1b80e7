//! Normalisation by a tensor's own statistics, and its shape rule.

use core_types::{DType, Error, Result};

use crate::shape::check_broadcasts_to;
use crate::{AxisSet, DTypeSet, Shape, TensorType, check_same_dtype};

/// Which method a norm serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// `(x - mean) / sqrt(variance + epsilon)`.
    Layer,
    /// The same, on a view in which the groups have an axis of their own.
    Group,
    /// `x / sqrt(mean(x²) + epsilon)`.
    Rms,
}

impl NormKind {
    /// The name of its method.
    pub fn name(self) -> &'static str {
        match self {
            Self::Layer => "layer_norm",
            Self::Group => "group_norm",
            Self::Rms => "rms_norm",
        }
    }
}

/// `normalised(input) * weight + bias`, which is rounded only at the end.
///
/// Its inputs are in that order. The weight and the bias broadcast to the input's shape.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formulas describe them")]
pub struct Norm {
    pub kind: NormKind,
    /// The statistics are taken over this many of the last axes.
    pub axes_count: usize,
    pub has_weight: bool,
    pub has_bias: bool,
    pub epsilon: f64,
}

impl Norm {
    /// How many tensors it reads.
    pub fn input_count(self) -> usize {
        1 + usize::from(self.has_weight) + usize::from(self.has_bias)
    }

    /// The axes that it runs over, in an input that has passed the shape rule.
    pub fn axes(self, rank: usize) -> AxisSet {
        (rank - self.axes_count..rank).collect()
    }

    pub(super) fn infer(self, inputs: &[TensorType<'_>]) -> Result<(Shape, DType)> {
        let (name, TensorType { shape, dtype }) = (self.kind.name(), inputs[0]);
        DTypeSet::Float.check(name, dtype)?;
        if !(1..=shape.len()).contains(&self.axes_count) {
            let reason =
                format!("it cannot run over the last {} axes of {shape:?}", self.axes_count);
            return Err(Error::invalid(name, reason));
        }
        let roles = ["weight", "bias"].into_iter().skip(usize::from(!self.has_weight));
        for (role, given) in roles.zip(&inputs[1..]) {
            check_same_dtype(name, dtype, given.dtype)?;
            check_broadcasts_to(name, role, given.shape, shape)?;
        }
        Ok((shape.into(), dtype))
    }
}
