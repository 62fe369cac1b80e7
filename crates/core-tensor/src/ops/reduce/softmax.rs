//! Softmax, and its logarithm.

use core_graph::{AxisSet, Expr, Function, Map, Op, compute_dtype};
use core_types::{DType, Result};

use super::Axes;
use super::plan::{self, Kind};
use crate::destination::layout_like;
use crate::ops::rows::{self, RowFunction};
use crate::{Tensor, ops};

impl Tensor {
    /// `e^x`, scaled so that it sums to 1 over `axes`. Large values do not overflow.
    ///
    /// # Errors
    /// If an axis is out of bounds or repeated, the dtype is not a float, or memory runs out.
    pub fn softmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.softmax_to(&axes.into(), None)
    }

    /// As [`softmax`](Self::softmax), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn softmax_into(&self, axes: impl Into<Axes>, destination: &Self) -> Result<()> {
        self.softmax_to(&axes.into(), Some(destination)).map(drop)
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays accurate where that would underflow.
    ///
    /// # Errors
    /// Those of `softmax`.
    pub fn log_softmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.log_softmax_to(&axes.into(), None)
    }

    /// As [`log_softmax`](Self::log_softmax), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn log_softmax_into(&self, axes: impl Into<Axes>, destination: &Self) -> Result<()> {
        self.log_softmax_to(&axes.into(), Some(destination)).map(drop)
    }

    fn log_softmax_to(&self, axes: &Axes, destination: Option<&Self>) -> Result<Self> {
        let axes = axes.resolve("log_softmax", self.shape())?;
        ops::apply(&Op::LogSoftmax(axes), &[self], destination)
    }

    fn softmax_to(&self, axes: &Axes, destination: Option<&Self>) -> Result<Self> {
        ops::apply(&Op::Softmax(axes.resolve("softmax", self.shape())?), &[self], destination)
    }
}

pub(in crate::ops) fn run(
    axes: AxisSet,
    is_log: bool,
    source: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let function = if is_log { RowFunction::LogSoftmax } else { RowFunction::Softmax };
    if rows::run_if_suited((function, 0.0), axes, source, [None; 2], result)? {
        return Ok(());
    }
    composed(axes, is_log, source, result)
}

/// Softmax as two reductions and a map, for rows that are long, or are not runs of memory.
pub(in crate::ops) fn composed(
    axes: AxisSet,
    is_log: bool,
    source: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let layout = layout_like(&axes.reduce(source.shape(), true), source.layout())?;
    let scratch =
        || Tensor::allocate(layout.clone(), compute_dtype(source.dtype()), result.queue());
    let (greatest, totals) = (scratch()?, scratch()?);
    plan::run(Kind::Max, axes, source, &greatest, None)?;
    plan::run(Kind::SumOfExponentials, axes, source, &totals, Some(&greatest))?;
    if is_log {
        totals.log_into(&totals)?;
    }
    ops::run(&Op::Map(normalise(source.dtype(), is_log)), &[source, &greatest, &totals], result)
}

/// `exp(element - greatest) / total`, which is rounded to `dtype` only at the end. If `is_log`, it is
/// `element - greatest - total`, for a total that is a logarithm.
pub(in crate::ops) fn normalise(dtype: DType, is_log: bool) -> Map {
    let (wide, [element, greatest, total]) = (compute_dtype(dtype), [0, 1, 2]);
    let mut expr = Expr::new([dtype, wide, wide]);
    let element = expr.push_cast(element, wide);
    let shifted = expr.push_function(Function::Sub, &[element, greatest]);
    let value = if is_log {
        expr.push_function(Function::Sub, &[shifted, total])
    } else {
        let exponential = expr.push_function(Function::Exp, &[shifted]);
        expr.push_function(Function::Div, &[exponential, total])
    };
    expr.push_cast(value, dtype);
    Map::of_tensors("softmax", expr)
}
