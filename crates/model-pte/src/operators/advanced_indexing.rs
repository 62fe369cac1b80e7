//! Indexing several axes at once with tensors and masks, as in `x[:, rows, columns]`.
//!
//! The indexed axes are merged into one, and their indices into positions along it.

use std::ops::Range;

use core_graph::Shape;
use core_graph::shape::broadcast;
use core_tensor::Tensor;
use core_tensor::internal::{require, resolve_indices};
use core_types::{DType, Error, Result};

use super::Row;
use super::creation::{expanded, filled};
use super::indexing::{read_total, take};
use super::masks::true_positions;
use super::terms::{Literal, convert};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] =
    &[Row::all("aten::index", index), Row::all("aten::index_put", index_put)];

/// An entry of the argument `indices` that is not `None`.
struct Entry {
    /// Integers index one axis, and a mask as many as it has.
    axes: Range<usize>,
    tensor: Tensor,
}

impl Entry {
    fn is_mask(&self) -> bool {
        self.tensor.dtype() == DType::Bool
    }
}

fn entries(call: &Call<'_>, input: &Tensor) -> Result<Vec<Entry>> {
    let (shape, mut entries, mut next) = (input.shape(), Vec::new(), 0);
    for given in call.get::<Vec<Option<&Tensor>>>(1, "indices")? {
        let mask = given.filter(|tensor| matches!(tensor.dtype(), DType::Bool | DType::U8));
        let axes = next..next + mask.map_or(1, |mask| mask.shape().len());
        next = axes.end;
        let Some(sizes) = shape.get(axes.clone()) else {
            return Err(Error::invalid(
                "indices",
                format!("there are too many for shape {shape:?}"),
            ));
        };
        let tensor = match (mask, given) {
            (Some(mask), _) if mask.shape() != sizes => {
                let (own, first) = (mask.shape(), axes.start);
                let reason = format!("a mask of {own:?} does not fit {shape:?} from axis {first}");
                return Err(Error::invalid("indices", reason));
            }
            (Some(mask), _) => convert(mask, DType::Bool)?,
            (None, Some(indices)) => indices.clone(),
            (None, None) => continue,
        };
        entries.push(Entry { axes, tensor });
    }
    Ok(entries)
}

/// The elements that some entries select.
struct Selection {
    /// The input's axes, with the indexed ones together. As in NumPy, those stay where they are if
    /// they are neighbours, and come first otherwise.
    order: Vec<isize>,
    /// The input in that order, with the indexed axes as one.
    merged: Tensor,
    axis: usize,
    /// Indices along that axis, in the shape that the entries broadcast to.
    positions: Tensor,
}

impl Selection {
    /// `count` tells how many elements of a mask are true.
    fn new(
        input: &Tensor,
        entries: &[Entry],
        count: impl Fn(&Tensor) -> Result<usize>,
    ) -> Result<Self> {
        let indexed = Vec::from_iter(entries.iter().flat_map(|entry| entry.axes.clone()));
        let are_neighbours = entries.is_sorted_by(|a, b| a.axes.end == b.axes.start);
        let axis = entries.first().filter(|_| are_neighbours).map_or(0, |first| first.axes.start);
        let mut order = Vec::from_iter((0..input.shape().len()).filter(|at| !indexed.contains(at)));
        let mut shape = Vec::from_iter(order.iter().map(|&at| input.shape()[at]));
        shape.insert(axis, indexed.iter().map(|&at| input.shape()[at]).product());
        order.splice(axis..axis, indexed);
        let order = Vec::from_iter(order.into_iter().map(|at| at as isize));

        let indices = entries.iter().map(|entry| match entry.is_mask() {
            true => true_positions(&entry.tensor, count(&entry.tensor)?),
            false => Ok(entry.tensor.clone()),
        });
        let positions = match indices.collect::<Result<Vec<_>>>()?.as_slice() {
            [only] => only.clone(),
            indices => combine(input, entries, indices)?,
        };
        Ok(Self { merged: input.permute(&order)?.reshape(&shape)?, order, axis, positions })
    }

    /// The shape of the selected elements, if the positions have shape `middle`.
    fn shape_with(&self, middle: &[usize]) -> Vec<usize> {
        let shape = self.merged.shape();
        [&shape[..self.axis], middle, &shape[self.axis + 1..]].concat()
    }
}

/// Row-major positions in the indexed axes. Each index is checked against its own axis, since a
/// position could be in bounds when an index is not.
fn combine(input: &Tensor, entries: &[Entry], indices: &[Tensor]) -> Result<Tensor> {
    let mut shapes = indices.iter().map(Tensor::shape);
    let shape = shapes.try_fold(Shape::new(), |all, one| broadcast("indices", &all, one))?;
    let zeros = |shape: &[usize]| filled(shape, Literal::Int(0), DType::I64, input.queue());
    if shape.contains(&0) {
        return zeros(&shape);
    }
    entries.iter().zip(indices).try_fold(zeros(&[])?, |outer, (Entry { axes, .. }, indices)| {
        let size = input.shape()[axes.clone()].iter().product();
        outer.mul(size as i64)?.add(resolve_indices("indices", indices, axes.start, size)?)
    })
}

fn index(call: &Call<'_>) -> Result<Value> {
    let input = call.tensor(0, "input")?;
    let selection = Selection::new(input, &entries(call, input)?, |mask| read_total(call, mask))?;
    take(&selection.merged, selection.axis, &selection.positions).map(Into::into)
}

fn index_put(call: &Call<'_>) -> Result<Value> {
    let (input, adds) = (call.tensor(0, "input")?, call.get_or(3, "accumulate", false)?);
    let (entries, values) = (entries(call, input)?, call.tensor(2, "values")?);
    // A single value may have any rank, even more axes than the selection has.
    let leading_ones = values.shape().iter().take_while(|&&size| size == 1).count();
    let values = convert(values, input.dtype())?.reshape(&values.shape()[leading_ones..])?;

    // With one mask, the values tell how many elements it selects, or else that does not matter.
    let selection = match &entries[..] {
        [mask] if mask.is_mask() => {
            let later_axes = input.shape().len() - mask.axes.end;
            let count = values.shape().iter().rev().nth(later_axes).copied().unwrap_or(1);
            if count == 1 {
                return put_everywhere(input, mask, &values, adds).map(Into::into);
            }
            Selection::new(input, &entries, |mask| expect_count(mask, count))?
        }
        _ => Selection::new(input, &entries, |mask| read_total(call, mask))?,
    };

    let Selection { order, merged, axis, positions } = &selection;
    let count = positions.layout().element_count();
    let shape = selection.shape_with(&[count]);
    let values = expanded(&values, &selection.shape_with(positions.shape()))?.reshape(&shape)?;
    let mut column = vec![1; shape.len() - axis];
    column[0] = count;
    let positions = positions.reshape(&column)?.expand(&shape)?;
    let write = if adds { Tensor::scatter_add } else { Tensor::scatter };
    let written = write(merged, *axis as isize, &positions, &values)?;

    let mut inverse = Vec::from_iter(0..order.len() as isize);
    inverse.sort_by_key(|&at| order[at as usize]);
    written.reshape(input.permute(order)?.shape())?.permute(&inverse).map(Into::into)
}

fn expect_count(mask: &Tensor, count: usize) -> Result<usize> {
    let reason = format!("there are {count} values, and the mask selects another number");
    if count > mask.layout().element_count() {
        return Err(Error::invalid("index_put", reason));
    }
    require("index_put", &mask.sum(..)?.eq(count as i64)?, reason).map(|()| count)
}

/// Puts the same values at every place that a mask selects.
fn put_everywhere(input: &Tensor, mask: &Entry, values: &Tensor, adds: bool) -> Result<Tensor> {
    let (earlier, later) = (&input.shape()[..mask.axes.start], &input.shape()[mask.axes.end..]);
    let with_ones = |count: usize| [earlier, &vec![1; count], later].concat();
    let values = values.expand(&with_ones(1))?.reshape(&with_ones(mask.axes.len()))?;
    let values = match input.dtype() {
        _ if !adds => values,
        DType::Bool => input.or(values)?,
        _ => input.add(values)?,
    };
    let condition = mask.tensor.reshape(&[mask.tensor.shape(), &vec![1; later.len()]].concat())?;
    condition.where_cond(values, input)
}
