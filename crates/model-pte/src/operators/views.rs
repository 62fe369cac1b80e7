//! Operators that only rearrange elements. Nothing writes to a value, so what PyTorch copies is a
//! view here, and a dim order that the file asks for is ignored.

use core_tensor::Tensor;
use core_types::internal::{resolve_axes, resolve_axis, resolve_index};
use core_types::{Error, Layout, Result};

use super::Row;
use super::creation::{check_size, expanded};
use super::terms::convert;
use crate::call::Call;
use crate::method::{Declared, Sizes};
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::_to_copy", to_dtype),
    Row::all("aten::alias_copy", same),
    Row::all("aten::as_strided_copy", as_strided),
    Row::all("aten::clone", same),
    Row::all("aten::copy", copy),
    Row::all("aten::detach_copy", same),
    Row::all("aten::diagonal_copy", diagonal),
    Row::all("aten::expand_copy", expand),
    Row::all("aten::flip", flip),
    Row::all("aten::lift_fresh_copy", same),
    Row::all("aten::narrow_copy", narrow),
    Row::all("aten::permute_copy", |call| {
        call.tensor(0, "input")?.permute(&call.get::<Vec<_>>(1, "dims")?).map(Into::into)
    }),
    Row::all("aten::select_copy", |call| select(call, call.tensor(0, "input")?, 1).map(Into::into)),
    Row::all("aten::slice_copy", |call| slice(call, call.tensor(0, "input")?, 1).map(Into::into)),
    Row::only("aten::split_copy", &["Tensor", "Tensor_out"], split),
    Row::all("aten::split_with_sizes_copy", |call| {
        pieces(call, &call.get::<Vec<_>>(1, "split_sizes")?)
    }),
    Row::all("aten::squeeze_copy", squeeze),
    Row::all("aten::t_copy", |call| transposed(call.tensor(0, "input")?, 0, -1).map(Into::into)),
    Row::all("aten::transpose_copy", |call| {
        let (first, second) = (call.get(1, "dim0")?, call.get(2, "dim1")?);
        transposed(call.tensor(0, "input")?, first, second).map(Into::into)
    }),
    Row::all("aten::unbind_copy", unbind),
    Row::all("aten::unfold_copy", unfold),
    Row::all("aten::unsqueeze_copy", |call| {
        call.tensor(0, "input")?.unsqueeze(call.get(1, "dim")?).map(Into::into)
    }),
    Row::only("aten::view_copy", &["default", "out"], reshape),
    Row::all("dim_order_ops::_clone_dim_order", same),
    Row::all("dim_order_ops::_to_dim_order_copy", to_dtype),
    Row::all("et_copy::_d2h_copy", same),
    Row::all("et_copy::_h2d_copy", same),
    Row::all("executorch_prim::et_view", reshape),
];

/// Resolves distinct axes. As in PyTorch, a tensor of rank 0 accepts 0 and -1, which name nothing.
pub(super) fn axes_of(input: &Tensor, name: &'static str, axes: &[isize]) -> Result<Vec<isize>> {
    let rank = input.shape().len();
    let resolved = resolve_axes(name, axes, rank.max(1))?;
    Ok(resolved.into_iter().filter(|&axis| axis < rank).map(|axis| axis as isize).collect())
}

/// The axis that the argument `dim` names, which is 0 by default, and its size.
fn axis_and_size(call: &Call<'_>, input: &Tensor, position: usize) -> Result<(isize, usize)> {
    let axis = input.layout().axis("dim", call.get_or(position, "dim", 0)?)?;
    Ok((axis as isize, input.shape()[axis]))
}

fn strided(input: &Tensor, shape: &[usize], strides: &[isize], offset: usize) -> Result<Tensor> {
    let layout = Layout::new(shape, strides, offset)?;
    check_size(shape, input.dtype())?;
    Tensor::from_buffer(input.buffer().clone(), input.dtype(), layout)
}

fn same(call: &Call<'_>) -> Result<Value> {
    Ok(call.tensor(0, "input")?.clone().into())
}

fn to_dtype(call: &Call<'_>) -> Result<Value> {
    convert(call.tensor(0, "input")?, call.declared()?.dtype).map(Into::into)
}

/// The destination gives only the shape and the dtype. That of a loop may not have a value yet.
fn copy(call: &Call<'_>) -> Result<Value> {
    let source = call.tensor(1, "src")?;
    let destination = call.get_or(0, "input", source)?;
    expanded(&convert(source, destination.dtype())?, destination.shape()).map(Into::into)
}

fn reshape(call: &Call<'_>) -> Result<Value> {
    let (input, sizes) = (call.tensor(0, "input")?, call.get::<Vec<isize>>(1, "size")?);
    let given = sizes.iter().filter(|&&size| size != -1);
    let known =
        given.clone().try_fold(1, |count, &size| usize::try_from(size).ok()?.checked_mul(count));
    let inferred = match sizes.len() - given.count() {
        0 => known,
        1 => known.and_then(|known| input.layout().element_count().checked_div(known)),
        _ => None,
    };
    let inferred = inferred.ok_or_else(|| {
        Error::invalid("size", format!("shape {:?} cannot become {sizes:?}", input.shape()))
    })?;
    let shape = Vec::from_iter(sizes.iter().map(|&size| size.try_into().unwrap_or(inferred)));
    input.reshape(&shape).map(Into::into)
}

/// A size of -1 keeps that of the input.
fn expand(call: &Call<'_>) -> Result<Value> {
    let (input, sizes) = (call.tensor(0, "input")?, call.get::<Vec<isize>>(1, "size")?);
    let size = |(axis, &size): (usize, &isize)| match size {
        -1 => Some(input.shape()[(axis + input.shape().len()).checked_sub(sizes.len())?]),
        _ => size.try_into().ok(),
    };
    let shape =
        sizes.iter().enumerate().map(size).collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::invalid(
                "size",
                format!("shape {:?} does not expand to {sizes:?}", input.shape()),
            )
        })?;
    expanded(input, &shape).map(Into::into)
}

/// The strides count through the input's elements as they lay when the model was exported.
fn as_strided(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let input = match call.declared_input.filter(|declared| declared.sizes != Sizes::Unknown) {
        Some(Declared { dim_order, .. }) if input.layout().has_dim_order(dim_order) => {
            input.clone()
        }
        Some(Declared { dim_order, .. }) => input.to_dim_order(dim_order, None)?,
        None => input.contiguous()?,
    };
    let (shape, strides): (Vec<_>, Vec<_>) = (call.get(1, "size")?, call.get(2, "stride")?);
    let layout = Layout::new(&shape, &strides, call.get_or(3, "storage_offset", 0)?)?;
    let (needed, count) = (layout.span().end, input.layout().element_count());
    if needed > count {
        let reason = format!("the view needs {needed} elements, and the input has {count}");
        return Err(Error::invalid("stride", reason));
    }
    strided(&input, &shape, &strides, input.layout().offset() + layout.offset()).map(Into::into)
}

fn diagonal(call: &Call<'_>) -> Result<Value> {
    let (input, offset) = (call.tensor(0, "input")?, call.get_or(1, "offset", 0_isize)?);
    let axes = [call.get_or(2, "dim1", 0)?, call.get_or(3, "dim2", 1)?];
    let axes = resolve_axes("dim2", &axes, input.shape().len())?;
    let shifted = axes[usize::from(offset > 0)];
    let skipped = offset.unsigned_abs().min(input.shape()[shifted]);
    let input = input.slice(shifted as isize, skipped.., 1)?;
    let others = (0..input.shape().len()).filter(|axis| !axes.contains(axis));
    let (mut shape, mut strides): (Vec<_>, Vec<_>) =
        others.map(|axis| (input.shape()[axis], input.strides()[axis])).unzip();
    shape.push(input.shape()[axes[0]].min(input.shape()[axes[1]]));
    strides.push(input.strides()[axes[0]] + input.strides()[axes[1]]);
    strided(&input, &shape, &strides, input.layout().offset()).map(Into::into)
}

/// The windows along an axis, whose elements are a new last axis.
fn unfold(call: &Call<'_>) -> Result<Value> {
    let (input, window, step) =
        (call.tensor(0, "input")?, call.get::<usize>(2, "size")?, step(call, 3)?);
    let (mut shape, mut strides) = (input.shape().to_vec(), input.strides().to_vec());
    let axis = resolve_axis("dimension", call.get(1, "dimension")?, shape.len().max(1))?;
    let (size, stride) = (*shape.get(axis).unwrap_or(&1), *strides.get(axis).unwrap_or(&0));
    let spare = size.checked_sub(window).ok_or_else(|| {
        Error::invalid("size", format!("a window of {window} does not fit in an axis of {size}"))
    })?;
    if axis < shape.len() {
        shape[axis] = spare / step as usize + 1;
        strides[axis] *= step.min(size as isize);
    }
    shape.push(window);
    strides.push(stride);
    strided(input, &shape, &strides, input.layout().offset()).map(Into::into)
}

fn flip(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let axes = axes_of(input, "dims", &call.get::<Vec<_>>(1, "dims")?)?;
    axes.into_iter().try_fold(input.clone(), |view, axis| view.flip(axis)).map(Into::into)
}

/// An axis of another size than 1 stays.
fn squeeze(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let every = Vec::from_iter(0..input.shape().len() as isize);
    let axes = axes_of(input, "dim", &call.get_or(1, "dim", every.clone())?)?;
    (every.into_iter().rev())
        .filter(|axis| axes.contains(axis) && input.shape()[*axis as usize] == 1)
        .try_fold(input.clone(), |view, axis| view.squeeze(axis))
        .map(Into::into)
}

fn transposed(input: &Tensor, first: isize, second: isize) -> Result<Tensor> {
    match (&axes_of(input, "dim0", &[first])?[..], &axes_of(input, "dim1", &[second])?[..]) {
        (&[first], &[second]) => input.transpose(first, second),
        _ => Ok(input.clone()),
    }
}

fn step(call: &Call<'_>, position: usize) -> Result<isize> {
    match call.get_or(position, "step", 1)? {
        step @ 1.. => Ok(step),
        step => Err(Error::invalid("step", format!("it must be positive, and is {step}"))),
    }
}

/// The view that the arguments `dim` and `index` name, from position `first` on.
pub(super) fn select(call: &Call<'_>, input: &Tensor, first: usize) -> Result<Tensor> {
    let ((axis, size), index) = (axis_and_size(call, input, first)?, call.get(first + 1, "index")?);
    let index = resolve_index(index, size).ok_or_else(|| {
        Error::invalid("index", format!("{index} is out of range for an axis of {size}"))
    })?;
    input.select(axis, index)
}

/// The view that the arguments `dim`, `start`, `end` and `step` name, from position `first` on.
/// The bounds are clamped, as in Python.
pub(super) fn slice(call: &Call<'_>, input: &Tensor, first: usize) -> Result<Tensor> {
    let (axis, size) = axis_and_size(call, input, first)?;
    let bound = |index: isize| match usize::try_from(index) {
        Ok(index) => index.min(size),
        Err(_) => size.saturating_add_signed(index),
    };
    let start = bound(call.get_or(first + 1, "start", 0)?);
    let end = bound(call.get_or(first + 2, "end", isize::MAX)?);
    input.slice(axis, start..end.max(start), step(call, first + 3)?)
}

fn narrow(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let ((axis, size), start) = (axis_and_size(call, input, 1)?, call.get::<isize>(2, "start")?);
    let start = start.try_into().ok().or_else(|| resolve_index(start, size)).ok_or_else(|| {
        Error::invalid("start", format!("{start} is out of range for an axis of {size}"))
    })?;
    input.slice(axis, start..start + call.get::<usize>(3, "length")?, 1).map(Into::into)
}

/// The file has a slot for each piece, which bounds how many are made.
fn check_piece_count(call: &Call<'_>, count: usize) -> Result<()> {
    let expected = call.results.len();
    if count == expected {
        return Ok(());
    }
    Err(Error::invalid("input", format!("it has {count} pieces, and the model expects {expected}")))
}

fn split(call: &Call<'_>) -> Result<Value> {
    let (_, size) = axis_and_size(call, call.tensor(0, "input")?, 2)?;
    let piece: usize = call.get(1, "split_size")?;
    let count = size.div_ceil(piece.max(1)).max(1);
    check_piece_count(call, count)?;
    pieces(call, &Vec::from_iter((0..count).map(|index| piece.min(size - index * piece))))
}

fn pieces(call: &Call<'_>, sizes: &[usize]) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let (axis, size) = axis_and_size(call, input, 2)?;
    let total = sizes.iter().copied().fold(0, usize::saturating_add);
    if total != size {
        let reason = format!("the pieces add up to {total}, and the axis has size {size}");
        return Err(Error::invalid("split_sizes", reason));
    }
    let mut end = 0;
    let piece = |&size| {
        end += size;
        input.slice(axis, end - size..end, 1)
    };
    sizes.iter().map(piece).collect()
}

fn unbind(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let (axis, size) = axis_and_size(call, input, 1)?;
    check_piece_count(call, size)?;
    (0..size).map(|index| input.select(axis, index)).collect()
}
