//! Resampling along one axis by a table, which serves interpolation and separable pooling.

use core_types::{DType, Result};

use crate::shape::{check_rank, mismatch};
use crate::{DTypeSet, PoolKind, Shape, TensorType, check_dtype, compute_dtype};

/// What resampling computes from the taps of each output, and what its third input is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResampleKind {
    /// Their sum, by weights of `[outputs, taps]` in the compute dtype. For `u8` the weights are
    /// fixed-point numbers, and the sum is rounded and saturates.
    Weighted,
    /// Their sum, over one of the divisors of `[outputs]`, which are in the compute dtype.
    Mean,
    /// The greatest, or NaN. There is no third input.
    Maximum,
    /// Where the first greatest or the last NaN is: its index along the axis times
    /// [`Resample::index_scale`], plus its element of an `i64` tensor of the source's shape.
    ArgMax,
}

impl From<PoolKind> for ResampleKind {
    fn from(kind: PoolKind) -> Self {
        match kind {
            PoolKind::Max => Self::Maximum,
            PoolKind::Average => Self::Mean,
        }
    }
}

/// Each output along an axis is a function of a few evenly spaced elements of the source, its taps.
///
/// The inputs are the source, the spans, and what the kind needs. The spans are `i64` of
/// `[outputs, 2]`: the index of the first tap, and the number of taps, which is at least 1. Their
/// maker ensures that every tap is within the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resample {
    /// The method that users called.
    pub name: &'static str,
    /// What it computes.
    pub kind: ResampleKind,
    /// The axis whose size changes.
    pub axis: usize,
    /// The most taps that an output has.
    pub taps: usize,
    /// The distance between taps.
    pub step: usize,
    /// Only [`ResampleKind::ArgMax`] uses it.
    pub index_scale: usize,
    /// That of the result.
    pub dtype: DType,
}

impl Resample {
    /// How many bits of a fixed-point weight follow the point.
    pub const FRACTION_BITS: u32 = 22;

    /// How many tensors it reads.
    pub fn input_count(self) -> usize {
        if self.kind == ResampleKind::Maximum { 2 } else { 3 }
    }

    pub(super) fn infer(self, inputs: &[TensorType<'_>]) -> Result<(Shape, DType)> {
        let (Self { name, kind, axis, taps, dtype, .. }, source) = (self, inputs[0]);
        let [outputs, _] = check_rank(name, "spans", inputs[1].shape)?;
        let wide = compute_dtype(source.dtype);
        let (accepted, third): (_, (&[usize], _)) = match kind {
            ResampleKind::Weighted if dtype == DType::U8 => {
                (DTypeSet::Real, (&[outputs, taps], wide))
            }
            ResampleKind::Weighted => (DTypeSet::Float, (&[outputs, taps], wide)),
            ResampleKind::Mean => (DTypeSet::Float, (&[outputs], wide)),
            _ => (DTypeSet::Ordered, (source.shape, DType::I64)),
        };
        accepted.check(name, source.dtype)?;
        let computed = if kind == ResampleKind::ArgMax { DType::I64 } else { wide };
        check_dtype(name, computed, compute_dtype(dtype))?;
        for (given, (shape, dtype)) in
            inputs[1..].iter().zip([(&[outputs, 2][..], DType::I64), third])
        {
            check_dtype(name, dtype, given.dtype)?;
            if given.shape != shape {
                return Err(mismatch(name, [shape, given.shape], "they must be equal".into()));
            }
        }
        let mut shape = Shape::from(source.shape);
        let lacks_axis =
            || mismatch(name, [source.shape, inputs[1].shape], format!("there is no axis {axis}"));
        *shape.get_mut(axis).ok_or_else(lacks_axis)? = outputs;
        Ok((shape, dtype))
    }
}
