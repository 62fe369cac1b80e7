//! Operators that take or give indices along one axis, and running sums and products.

use core_graph::DTypeSet;
use core_graph::shape::check_rank;
use core_tensor::internal::require;
use core_tensor::{Order, Tensor};
use core_types::internal::resolve_axis_of;
use core_types::{DType, Error, Result};

use super::Row;
use super::creation::{expanded, filled};
use super::reductions::{axes, listed_axes, summand};
use super::terms::{Literal, Term, convert};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::only("aten::argsort", &["default"], |call| argsort(call, 1)),
    Row::only("aten::argsort", &["stable", "stable_out"], |call| argsort(call, 2)),
    Row::all("aten::cumsum", |call| summand(call)?.cumsum(call.get(1, "dim")?).map(Into::into)),
    Row::all("aten::embedding", embedding),
    Row::all("aten::gather", |call| along(call, Tensor::gather)),
    Row::all("aten::index_select", |call| along(call, Tensor::index_select)),
    Row::only("aten::prod", &["default", "out"], |call| summand(call)?.prod(..).map(Into::into)),
    Row::only("aten::prod", &["dim_int", "int_out"], |call| {
        summand(call)?.prod(axes(call, listed_axes(call)?, 2)?).map(Into::into)
    }),
    Row::only("aten::repeat_interleave", &["Tensor", "Tensor_out"], repeated_indices),
    Row::only("aten::repeat_interleave", &["self_int"], repeat_each),
    Row::only("aten::scatter", &["src", "src_out", "value", "value_out"], |call| {
        scatter(call, Tensor::scatter)
    }),
    Row::all("aten::scatter_add", |call| scatter(call, Tensor::scatter_add)),
    Row::only("aten::sort", &["default", "values"], |call| sort(call, 1)),
    Row::only("aten::sort", &["stable", "values_stable"], |call| sort(call, 2)),
    Row::all("aten::topk", top_k),
];

/// The elements in row-major order, along one axis.
pub(super) fn flattened(tensor: &Tensor) -> Result<Tensor> {
    tensor.reshape(&[tensor.layout().element_count()])
}

/// As `index_select`, but the axes of the indices, however many, take the place of `axis`.
pub(super) fn take(input: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    let shape = [&input.shape()[..axis], indices.shape(), &input.shape()[axis + 1..]].concat();
    input.index_select(axis as isize, &flattened(indices)?)?.reshape(&shape)
}

/// The sum of `counts`, which are integers or `bool`, for a shape that depends on it.
pub(super) fn read_total(call: &Call<'_>, counts: &Tensor) -> Result<usize> {
    let total = call.read(&counts.sum(..)?)?[0];
    let negative =
        || Error::invalid("counts", format!("they add up to {total}, which is negative"));
    total.try_into().map_err(|_| negative())
}

/// An argument of indices that PyTorch does not count from the end, so that a padding token of -1
/// is an error and not the last row.
pub(super) fn from_start<'a>(
    call: &Call<'a>,
    position: usize,
    name: &'static str,
) -> Result<&'a Tensor> {
    let indices = call.tensor(position, name)?;
    DTypeSet::Integer.check(name, indices.dtype())?;
    require("model", &indices.ge(0)?, "an index is negative, and so out of bounds".into())?;
    Ok(indices)
}

fn embedding(call: &Call<'_>) -> Result<Value> {
    let table = call.tensor(0, "weight")?;
    check_rank::<2>("embedding", "weight", table.shape())?;
    take(table, 0, from_start(call, 1, "indices")?).map(Into::into)
}

fn along(call: &Call<'_>, read: fn(&Tensor, isize, &Tensor) -> Result<Tensor>) -> Result<Value> {
    read(call.tensor(0, "input")?, call.get(1, "dim")?, from_start(call, 2, "index")?)
        .map(Into::into)
}

fn scatter(
    call: &Call<'_>,
    write: fn(&Tensor, isize, &Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Value> {
    let (input, indices) = (call.tensor(0, "input")?, from_start(call, 2, "index")?);
    let source = match call.get(3, "src")? {
        Term::Tensor(source) => source,
        Term::Number(value) => filled(indices.shape(), value, input.dtype(), call.queue)?,
    };
    write(input, call.get(1, "dim")?, indices, &source).map(Into::into)
}

/// The argument `dim` at `position`, and the order that the next one asks for.
fn axis_and_order(
    call: &Call<'_>,
    position: usize,
    (name, default): (&'static str, bool),
) -> Result<(isize, Order)> {
    let is_descending = call.get_or(position + 1, name, default)?;
    let order = if is_descending { Order::Descending } else { Order::Ascending };
    Ok((call.get_or(position, "dim", -1)?, order))
}

fn argsort(call: &Call<'_>, position: usize) -> Result<Value> {
    let (axis, order) = axis_and_order(call, position, ("descending", false))?;
    call.tensor(0, "input")?.argsort(axis, order).map(Into::into)
}

fn sort(call: &Call<'_>, position: usize) -> Result<Value> {
    let (axis, order) = axis_and_order(call, position, ("descending", false))?;
    let (values, indices) = call.tensor(0, "input")?.sort(axis, order)?;
    Ok(Value::from_iter([values, indices]))
}

fn top_k(call: &Call<'_>) -> Result<Value> {
    let (axis, order) = axis_and_order(call, 2, ("largest", true))?;
    let (values, indices) = call.tensor(0, "input")?.top_k(call.get(1, "k")?, axis, order)?;
    Ok(Value::from_iter([values, indices]))
}

/// Each index `i`, `repeats[i]` times. The index at a place is the number of runs that have ended
/// by then.
fn repeated_indices(call: &Call<'_>) -> Result<Value> {
    const NAME: &str = "repeat_interleave";
    let given = call.tensor(0, "repeats")?;
    check_rank::<1>(NAME, "repeats", given.shape())?;
    DTypeSet::Integer.check(NAME, given.dtype())?;
    let repeats = convert(given, DType::I64)?;
    let total = match call.get(1, "output_size")? {
        Some(total) => total,
        None => read_total(call, &repeats)?,
    };
    let ones = |len| filled(&[len], Literal::Int(1), DType::I64, call.queue);
    let zeros = filled(&[total + 1], Literal::Int(0), DType::I64, call.queue)?;
    // With this bound on each, their sum cannot wrap.
    let is_valid = repeats.ge(0)?.and(repeats.le(total as i64)?)?;
    let reason = format!("the repeats must not be negative, and must add up to {total}");
    require(NAME, &is_valid, reason.clone())?;
    require(NAME, &repeats.sum(..)?.eq(total as i64)?, reason)?;

    let ends = repeats.cumsum(0)?.clamp(0, total as i64)?;
    let ending_here = zeros.scatter_add(0, &ends, &ones(ends.shape()[0])?)?;
    convert(&ending_here.slice(0, ..total, 1)?.cumsum(0)?, given.dtype()).map(Into::into)
}

/// Each slice along an axis, several times. With no axis, each element.
fn repeat_each(call: &Call<'_>) -> Result<Value> {
    let (input, repeats) = (call.tensor(0, "input")?, call.get::<usize>(1, "repeats")?);
    let (input, axis) = match call.get(2, "dim")? {
        Some(axis) => (input.clone(), resolve_axis_of("dim", axis, input.shape())?),
        None => (flattened(input)?, 0),
    };
    let mut shape = input.shape().to_vec();
    shape.insert(axis + 1, repeats);
    let repeated = expanded(&input.unsqueeze(axis as isize + 1)?, &shape)?;
    shape[axis] *= shape.remove(axis + 1);
    repeated.reshape(&shape).map(Into::into)
}
