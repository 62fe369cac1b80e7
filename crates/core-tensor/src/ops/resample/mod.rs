//! Resampling along one axis at a time, by tables that the host makes. Interpolation and separable
//! pooling are chains of such passes.

mod cpu;
pub(crate) mod gpu;
mod table;

use core_graph::{Op, Resample, ResampleKind, Shape, compute_dtype};
use core_types::{DType, Result};

pub(crate) use self::table::Table;
use crate::destination::layout_like;
use crate::walk::{Axis, Walk, broadcast_stride};
use crate::{Tensor, ops};

/// Applies each table in turn. The result is not empty, and has passed its checks.
pub(crate) fn chain(mut tables: Vec<Table>, input: &Tensor, result: &Tensor) -> Result<()> {
    tables.retain(|table| !table.is_identity());
    let Some((last, others)) = tables.split_last() else { return input.copy_into(result) };
    // Sums of floats are rounded only at the end.
    let is_rounded = last.op.kind != ResampleKind::Maximum && input.dtype().is_float();
    let dtype = if is_rounded { compute_dtype(input.dtype()) } else { input.dtype() };
    let source = others.iter().try_fold(input.clone(), |source, table| {
        let next = new_result(table, &source, dtype)?;
        apply(table, &source, &next).map(|()| next)
    })?;
    apply(last, &source, result)
}

/// Puts tables, which are in the order of their axes, in the order that costs least. Axes that
/// shrink go first. The last axis is often the slowest to resample, so it meets the least data.
pub(crate) fn cheapest_order(tables: Vec<Table>) -> Vec<Table> {
    let (mut shrinking, growing): (Vec<_>, Vec<_>) = tables.into_iter().partition(Table::shrinks);
    shrinking.extend(growing.into_iter().rev());
    shrinking
}

/// Where each maximum of a chain of these tables is, counted through their axes in row-major order.
/// There is a table for each of the last axes, in order.
pub(crate) fn positions_of_maxima(tables: &[Table], input: &Tensor) -> Result<Tensor> {
    let mut positions = Tensor::from_slice(&[0_i64], &[], input.queue())?.expand(input.shape())?;
    let (mut maxima, mut index_scale) = (input.clone(), 1);
    // The last axis goes first, so that the first of equal elements in row-major order wins.
    for (remaining, table) in tables.iter().enumerate().rev() {
        let op =
            Resample { kind: ResampleKind::ArgMax, index_scale, dtype: DType::I64, ..table.op };
        let spans = table.spans(input.queue())?;
        positions = ops::apply(&Op::Resample(op), &[&maxima, &spans, &positions], None)?;
        index_scale *= input.shape()[op.axis];
        if remaining > 0 {
            let op = Resample { dtype: input.dtype(), ..table.op };
            maxima = ops::apply(&Op::Resample(op), &[&maxima, &spans], None)?;
        }
    }
    Ok(positions)
}

fn new_result(table: &Table, source: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut shape = Shape::from(source.shape());
    shape[table.op.axis] = table.outputs();
    Tensor::allocate(layout_like(&shape, source.layout())?, dtype, source.queue())
}

fn apply(table: &Table, source: &Tensor, result: &Tensor) -> Result<()> {
    let op = Op::Resample(Resample { dtype: result.dtype(), ..table.op });
    let spans = table.spans(result.queue())?;
    let factors = table.factors(compute_dtype(source.dtype()), result.queue())?;
    let inputs = Vec::from_iter([source, &spans].into_iter().chain(&factors));
    ops::apply(&op, &inputs, Some(result)).map(drop)
}

/// One pass, on trimmed tensors.
struct Pass {
    op: Resample,
    result: Tensor,
    source: Tensor,
    /// It is contiguous.
    spans: Tensor,
    /// Contiguous weights or divisors, or the positions of an argmax. A maximum repeats the spans.
    third: Tensor,
    plan: Plan,
}

/// Each axis has four strides: in the result, the source and the positions of an argmax, and then in
/// the number of the output.
#[derive(Clone)]
struct Plan {
    start: [isize; 4],
    /// The resampled axis. It has stride 0 in the source and the positions.
    outputs: Axis<4>,
    others: Vec<Axis<4>>,
    /// The strides of the resampled axis in the source and the positions.
    strides: [isize; 2],
}

impl Plan {
    fn walk(&self) -> Walk<4> {
        Walk::new(self.others.iter().copied().chain([self.outputs]), self.start)
    }
}

pub(super) fn run(op: Resample, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    let (result, source) = (result.trimmed()?, inputs[0].trimmed()?);
    let (spans, last) = (inputs[1].contiguous()?.trimmed()?, inputs[inputs.len() - 1]);
    let has_positions = op.kind == ResampleKind::ArgMax;
    let third = if has_positions { last.trimmed() } else { last.contiguous()?.trimmed() }?;
    let layouts = [Some(&result), Some(&source), has_positions.then_some(&third), None]
        .map(|tensor| tensor.map(Tensor::layout));
    let axis = |(axis, &size): (usize, &usize)| {
        let from_end = result.layout().rank() - 1 - axis;
        Axis {
            size,
            strides: layouts
                .map(|layout| layout.map_or(0, |layout| broadcast_stride(layout, from_end))),
        }
    };
    let mut others = Vec::from_iter(result.shape().iter().enumerate().map(axis));
    let Axis { size, strides: [in_result, in_source, in_positions, _] } = others.remove(op.axis);
    let plan = Plan {
        start: layouts.map(|layout| layout.map_or(0, |layout| layout.offset() as isize)),
        outputs: Axis { size, strides: [in_result, 0, 0, 1] },
        others,
        strides: [in_source, in_positions],
    };
    let pass = Pass { op, result, source, spans, third, plan };
    if pass.result.device().is_cpu() { cpu::run(&pass) } else { gpu::run(&pass) }
}
