//! Softmax.

use core_graph::{AxisSet, Expr, Function, Map, Op, compute_dtype};
use core_types::{DType, Result};

use super::plan::{self, Kind};
use super::{Axes, gpu};
use crate::destination::layout_like;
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

    fn softmax_to(&self, axes: &Axes, destination: Option<&Self>) -> Result<Self> {
        ops::apply(&Op::Softmax(axes.resolve("softmax", self.shape())?), &[self], destination)
    }
}

pub(in crate::ops) fn run(axes: AxisSet, source: &Tensor, result: &Tensor) -> Result<()> {
    if !result.device().is_cpu() && gpu::softmax::run_if_rows_fit(axes, source, result)? {
        return Ok(());
    }
    let layout = layout_like(&axes.reduce(source.shape(), true), source.layout())?;
    let scratch =
        || Tensor::allocate(layout.clone(), compute_dtype(source.dtype()), result.queue());
    let (greatest, totals) = (scratch()?, scratch()?);
    plan::run(Kind::Max, axes, source, &greatest, None)?;
    plan::run(Kind::SumOfExponentials, axes, source, &totals, Some(&greatest))?;
    ops::run(&Op::Map(normalise(source.dtype())), &[source, &greatest, &totals], result)
}

/// `exp(element - greatest) / total`, which is rounded to `dtype` only at the end.
pub(in crate::ops) fn normalise(dtype: DType) -> Map {
    let (wide, [element, greatest, total]) = (compute_dtype(dtype), [0, 1, 2]);
    let mut expr = Expr::new([dtype, wide, wide]);
    let element = expr.push_cast(element, wide);
    let shifted = expr.push_function(Function::Sub, &[element, greatest]);
    let exponential = expr.push_function(Function::Exp, &[shifted]);
    let quotient = expr.push_function(Function::Div, &[exponential, total]);
    expr.push_cast(quotient, dtype);
    Map::of_tensors("softmax", expr)
}
