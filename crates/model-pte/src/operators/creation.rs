//! Operators that make a tensor from numbers. The file gives its dtype as that of the result.

use core_tensor::Tensor;
use core_types::{DType, Error, Limit, Queue, Result};

use super::Row;
use super::terms::{Literal, Term, convert};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::only("aten::arange", &["default", "out"], |call| {
        arange(call, Literal::Int(0), call.get(0, "end")?, Literal::Int(1))
    }),
    Row::only("aten::arange", &["start_step", "start_out"], |call| {
        let step = call.get_or(2, "step", Literal::Int(1))?;
        arange(call, call.get(0, "start")?, call.get(1, "end")?, step)
    }),
    Row::all("aten::empty", |call| full(call, Literal::Int(0))),
    Row::all("aten::fill", |call| full_like(call, &call.get(1, "value")?)),
    Row::all("aten::full", |call| full(call, call.get(1, "fill_value")?)),
    Row::all("aten::full_like", |call| full_like(call, &call.get(1, "fill_value")?)),
    Row::all("aten::ones", |call| full(call, Literal::Int(1))),
    Row::all("aten::ones_like", |call| full_like(call, &1.0.into())),
    Row::all("aten::scalar_tensor", |call| {
        call.get::<Term>(0, "value")?.to_tensor(call.declared()?.dtype, call.queue).map(Into::into)
    }),
    Row::all("aten::zeros", |call| full(call, Literal::Int(0))),
    Row::all("aten::zeros_like", |call| full_like(call, &0.0.into())),
    Row::all("dim_order_ops::_empty_dim_order", |call| full(call, Literal::Int(0))),
];

/// Fails if such a tensor would be too large. A view that repeats elements is held to this too,
/// because reading it takes as long.
pub(super) fn check_size(shape: &[usize], dtype: DType) -> Result<()> {
    let bytes = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
    Limit::TensorBytes.check(bytes, || format!("a tensor of {dtype} {shape:?}"))
}

pub(super) fn expanded(tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let view = tensor.expand(shape)?;
    check_size(shape, tensor.dtype()).map(|()| view)
}

/// One element, which is repeated.
pub(super) fn filled(
    shape: &[usize],
    value: Literal,
    dtype: DType,
    queue: &Queue,
) -> Result<Tensor> {
    expanded(&value.to_tensor(dtype, queue)?, shape)
}

fn full(call: &Call<'_>, value: Literal) -> Result<Value> {
    let shape: Vec<usize> = call.get(0, "size")?;
    filled(&shape, value, call.declared()?.dtype, call.queue).map(Into::into)
}

fn full_like(call: &Call<'_>, value: &Term) -> Result<Value> {
    let element = value.to_tensor(call.declared()?.dtype, call.queue)?.reshape(&[])?;
    expanded(&element, call.tensor(0, "input")?.shape()).map(Into::into)
}

fn arange(call: &Call<'_>, start: Literal, end: Literal, step: Literal) -> Result<Value> {
    let count = match (start, end, step) {
        (Literal::Int(start), Literal::Int(end), Literal::Int(step)) if step != 0 => {
            let distance = (i128::from(end) - i128::from(start)) * i128::from(step.signum());
            u128::try_from(distance).ok().map(|far| far.div_ceil(step.unsigned_abs().into()))
        }
        _ => Some((end.to_f64() - start.to_f64()) / step.to_f64())
            .filter(|steps| steps.is_finite() && *steps >= 0.0)
            .map(|steps| steps.ceil() as u128),
    };
    let count = count.ok_or_else(|| {
        let [start, end, step] = [start, end, step].map(Literal::to_f64);
        Error::invalid("step", format!("steps of {step} do not lead from {start} to {end}"))
    })?;
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    progression(start, step, count, call.declared()?.dtype, call.queue).map(Into::into)
}

/// `start + step * i` for each `i` below `count`.
pub(super) fn progression(
    start: Literal,
    step: Literal,
    count: usize,
    dtype: DType,
    queue: &Queue,
) -> Result<Tensor> {
    /// A longer one is the sum of two tables, so that the host holds little.
    const ROW: usize = 1 << 16;

    check_size(&[count], dtype)?;
    let needs_f64 = dtype == DType::F64 || count > ROW && queue.device().limits().computes_f64;
    let table = |start: Literal, stride: usize, len: usize| {
        let indices = (0..len).map(|index| index * stride);
        let floats = indices.clone().map(|index| start.to_f64() + step.to_f64() * index as f64);
        if dtype.is_integer() {
            let at = |index| start.to_i64().wrapping_add(step.to_i64().wrapping_mul(index as i64));
            Tensor::from_slice(&Vec::from_iter(indices.map(at)), &[len], queue)
        } else if needs_f64 {
            Tensor::from_slice(&Vec::from_iter(floats), &[len], queue)
        } else {
            Tensor::from_slice(&Vec::from_iter(floats.map(|value| value as f32)), &[len], queue)
        }
    };
    if count <= ROW {
        return convert(&table(start, 1, count)?, dtype);
    }
    let rows = count.div_ceil(ROW);
    let sums = table(start, ROW, rows)?.unsqueeze(1)?.add(table(Literal::Int(0), 1, ROW)?)?;
    convert(&sums, dtype)?.reshape(&[rows * ROW])?.slice(0, ..count, 1)
}
