//! Operators that put a new tensor together from parts of others.

use core_tensor::Tensor;
use core_tensor::internal::promote;
use core_types::{DType, DimOrder, Error, Layout, Result};

use super::Row;
use super::creation::{check_size, filled, progression};
use super::terms::{Literal, convert};
use super::views::{axes_of, select, slice};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::cat", concat),
    Row::all("aten::repeat", repeat),
    Row::all("aten::roll", roll),
    Row::all("aten::select_scatter", |call| replace_part(call, select)),
    Row::all("aten::slice_scatter", |call| replace_part(call, slice)),
    Row::all("aten::stack", |call| {
        Tensor::stack(&promoted_list(call)?, call.get_or(1, "dim", 0)?).map(Into::into)
    }),
    Row::all("aten::tril", lower_triangle),
    Row::all("executorch_prim::et_copy_index", append),
];

fn promoted_list(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let tensors: Vec<&Tensor> = call.get(0, "tensors")?;
    let dtype = tensors.iter().map(|tensor| tensor.dtype()).fold(DType::Bool, promote);
    tensors.into_iter().map(|tensor| convert(tensor, dtype)).collect()
}

fn concat(call: &Call<'_>) -> Result<Value> {
    let (all, axis) = (promoted_list(call)?, call.get_or(1, "dim", 0)?);
    // PyTorch ignores a tensor of shape [0], whatever the shapes of the others are.
    let parts = Vec::from_iter(all.iter().filter(|part| part.shape() != [0]));
    if let ([only], _) | ([], Some(only)) = (&parts[..], &all.first()) {
        return Ok((*only).clone().into());
    }
    // A part with one channel is in both orders, and a broadcast one in neither, so the first part
    // alone cannot tell the order of the result.
    let has_only = |ours: fn(&Layout) -> bool, other: fn(&Layout) -> bool| {
        parts.iter().any(|part| ours(part.layout()) && !other(part.layout()))
    };
    if !has_only(Layout::is_channels_last, Layout::is_contiguous)
        || has_only(Layout::is_contiguous, Layout::is_channels_last)
        || parts.iter().any(|part| part.shape().len() != parts[0].shape().len())
    {
        return Tensor::concat(&parts, axis).map(Into::into);
    }
    let mut shape = parts[0].shape().to_vec();
    let joined = parts[0].layout().axis("dim", axis)?;
    shape[joined] = parts.iter().map(|part| part.shape()[joined]).fold(0, usize::saturating_add);
    let layout = Layout::with_dim_order(&shape, &DimOrder::channels_last(shape.len())?)?;
    let memory = Tensor::empty(&shape, parts[0].dtype(), call.queue)?;
    let result = Tensor::from_buffer(memory.buffer().clone(), memory.dtype(), layout)?;
    Tensor::concat_into(&parts, axis, &result).map(|()| result.into())
}

fn repeat(call: &Call<'_>) -> Result<Value> {
    let (input, repeats) = (call.tensor(0, "input")?, call.get::<Vec<usize>>(1, "repeats")?);
    let added = repeats.len().checked_sub(input.shape().len()).ok_or_else(|| {
        Error::invalid("repeats", format!("{repeats:?} is too short for {:?}", input.shape()))
    })?;
    let sizes = std::iter::repeat_n(1, added).chain(input.shape().iter().copied()).zip(&repeats);
    let shape = Vec::from_iter(sizes.clone().map(|(size, &times)| size.saturating_mul(times)));
    check_size(&shape, input.dtype())?;
    if shape.contains(&0) {
        return filled(&shape, Literal::Int(0), input.dtype(), call.queue).map(Into::into);
    }
    // Each axis gets a broadcast one before it. Those of size 1 are left out, to keep the rank low.
    let (apart, repeated): (Vec<_>, Vec<_>) = sizes
        .flat_map(|(size, &times)| [(1, times), (size, size)])
        .filter(|&(_, repeated)| repeated != 1)
        .unzip();
    input.reshape(&apart)?.expand(&repeated)?.reshape(&shape).map(Into::into)
}

fn roll(call: &Call<'_>) -> Result<Value> {
    let (input, shifts) = (call.tensor(0, "input")?, call.get::<Vec<i64>>(1, "shifts")?);
    let axes: Vec<isize> = call.get_or(2, "dims", Vec::new())?;
    if shifts.len() != axes.len().max(1) {
        let reason = format!("there are {} for {} axes", shifts.len(), axes.len());
        return Err(Error::invalid("shifts", reason));
    }
    // Without axes, all the elements are rolled as one row.
    let (mut rolled, axes) = match axes.is_empty() {
        true => (input.reshape(&[input.layout().element_count()])?, vec![0]),
        false => (input.clone(), axes),
    };
    let mut totals = vec![0_i128; rolled.shape().len()];
    for (axis, shift) in axes.into_iter().zip(shifts) {
        for axis in axes_of(&rolled, "dims", &[axis])? {
            totals[axis as usize] += i128::from(shift);
        }
    }
    for (axis, total) in (0..).zip(totals) {
        let size = rolled.shape()[axis as usize];
        let cut = (-total).rem_euclid(size.max(1) as i128) as usize;
        if cut != 0 {
            let parts = [rolled.slice(axis, cut.., 1)?, rolled.slice(axis, ..cut, 1)?];
            rolled = Tensor::concat(&parts, axis)?;
        }
    }
    rolled.reshape(input.shape()).map(Into::into)
}

fn replace_part(
    call: &Call<'_>,
    part: fn(&Call<'_>, &Tensor, usize) -> Result<Tensor>,
) -> Result<Value> {
    let result = call.tensor(0, "input")?.to_dim_order(None, None)?;
    convert(call.tensor(1, "src")?, result.dtype())?.copy_into(&part(call, &result, 2)?)?;
    Ok(result.into())
}

fn lower_triangle(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let &[.., rows, columns] = input.shape() else {
        let reason = format!("it must have rank 2 or more, and has shape {:?}", input.shape());
        return Err(Error::invalid("input", reason));
    };
    let diagonal = call.get_or(1, "diagonal", 0_i64)?.clamp(-(rows as i64), columns as i64);
    let from = |start, count| {
        progression(Literal::Int(start), Literal::Int(1), count, DType::I64, call.queue)
    };
    let is_kept = from(diagonal, rows)?.unsqueeze(1)?.ge(from(0, columns)?)?;
    is_kept.where_cond(input, Literal::Int(0).to_number(input.dtype())).map(Into::into)
}

/// Puts the result of one turn of a loop after those of the earlier turns.
///
/// Their memory doubles whenever it is full, so a loop takes linear time. Writing beyond the earlier
/// results changes no tensor that any slot holds.
fn append(call: &Call<'_>) -> Result<Value> {
    let latest = call.tensor(1, "copy_from")?.unsqueeze(0)?;
    let index = call.get::<usize>(2, "index")?;
    if index == 0 {
        return Ok(latest.into());
    }
    let earlier = call.tensor(0, "copy_to")?.slice(0, ..index, 1)?;
    let mut shape = latest.shape().to_vec();
    shape[0] = (index + 1).next_power_of_two();
    let (layout, dtype) = (Layout::contiguous(&shape)?, latest.dtype());
    let has_room = !index.is_power_of_two()
        && (earlier.dtype(), earlier.layout()) == (dtype, &layout.slice(0, ..index, 1)?)
        && earlier.buffer().len() == layout.element_count() * dtype.size();
    let all = if has_room {
        Tensor::from_buffer(earlier.buffer().clone(), dtype, layout)?
    } else {
        let all = Tensor::empty(&shape, dtype, call.queue)?;
        earlier.copy_into(&all.slice(0, ..index, 1)?)?;
        all
    };
    latest.copy_into(&all.slice(0, index..=index, 1)?)?;
    all.slice(0, ..=index, 1).map(Into::into)
}
