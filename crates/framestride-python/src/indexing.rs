//! NumPy's basic indexing, as views; and the copies that `_indexing.py` needs for lists and masks.

use core_tensor::{Result, Tensor};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyString, PyTuple};

use crate::arguments::GivenTensor;
use crate::calls::without_gil;
use crate::errors::OrRaise;

/// Checks an index or an axis against `count`. A negative one counts from the end.
pub(crate) fn resolve(what: &str, index: isize, count: usize) -> PyResult<usize> {
    core_types::internal::resolve_index(index, count).ok_or_else(|| {
        PyIndexError::new_err(format!("{what} {index} is out of range: there are {count}"))
    })
}

/// The view `tensor[key]`. `None` if the key has a list, an array or a mask, which needs a copy.
pub(crate) fn view(tensor: &Tensor, key: &Bound<'_, PyAny>) -> PyResult<Option<Tensor>> {
    let parts = key.cast::<PyTuple>().map_or(vec![key.clone()], |parts| parts.iter().collect());
    let count =
        |test: fn(&Bound<'_, PyAny>) -> bool| parts.iter().filter(|part| test(part)).count();
    if count(is_list) > 0 {
        return Ok(None);
    }
    let ellipses = count(|part| part.is_instance_of::<PyEllipsis>());
    let (rank, named) = (tensor.layout().rank(), count(|part| !part.is_none()) - ellipses);
    if named > rank || ellipses > 1 {
        return Err(PyIndexError::new_err(format!("{key} has too many indices for rank {rank}")));
    }
    let (mut view, mut axis) = (tensor.clone(), 0);
    for part in &parts {
        if part.is_instance_of::<PyEllipsis>() {
            axis += rank - named;
        } else if part.is_none() {
            (view, axis) = (view.unsqueeze(axis as isize).or_raise()?, axis + 1);
        } else if let Ok(slice) = part.cast::<PySlice>() {
            let found = slice.indices(view.shape()[axis] as isize)?;
            let last = found.start + found.step * (found.slicelength.max(1) as isize - 1);
            let range = match found.slicelength {
                0 => 0..0,
                _ => found.start.min(last) as usize..found.start.max(last) as usize + 1,
            };
            (view, axis) = (view.slice(axis as isize, range, found.step).or_raise()?, axis + 1);
        } else if part.is_instance_of::<crate::tensor::Tensor>() {
            // If the tensor is not a valid index, its `__index__` gives the clearest error.
            let index = resolve("index", part.extract()?, view.shape()[axis])?;
            view = view.select(axis as isize, index).or_raise()?;
        } else if let Some(index) = part.extract().ok().filter(|_| !part.is_instance_of::<PyBool>())
        {
            let index = resolve("index", index, view.shape()[axis])?;
            view = view.select(axis as isize, index).or_raise()?;
        } else {
            let reason = format!(
                "an index is an integer, a slice, a list, a mask, None or ..., not {part:?}"
            );
            return Err(PyTypeError::new_err(reason));
        }
    }
    Ok(Some(view))
}

fn is_list(part: &Bound<'_, PyAny>) -> bool {
    let is_basic = part.is_instance_of::<PyInt>() || part.is_instance_of::<PySlice>();
    !is_basic && !part.is_instance_of::<PyString>() && part.len().is_ok()
}

/// Calls `copy` with a view of `tensor` and one of `listed` for each run of evenly spaced
/// `positions`, which are in range. Along `axis`, index `i` of `listed` corresponds to index
/// `positions[i]` of `tensor`.
fn for_each_run(
    (tensor, listed): (&Tensor, &Tensor),
    axis: isize,
    positions: &[i64],
    copy: impl Fn(&Tensor, &Tensor) -> Result<()>,
) -> Result<()> {
    let mut start = 0;
    while let rest @ [first, ..] = &positions[start..] {
        // A slice cannot have a step of 0, so a repeated position starts another run.
        let step = rest.get(1).map(|next| next - first).filter(|&step| step != 0).unwrap_or(1);
        let len = 1 + rest.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
        let (first, last) = (*first as usize, rest[len - 1] as usize);
        let span = first.min(last)..first.max(last) + 1;
        copy(
            &tensor.slice(axis, span, step as isize)?,
            &listed.slice(axis, start..start + len, 1)?,
        )?;
        start += len;
    }
    Ok(())
}

/// Copies these positions of an axis of `x` to `out`.
#[pyfunction]
pub(crate) fn take(
    x: GivenTensor<'_>,
    axis: isize,
    positions: GivenTensor<'_>,
    out: GivenTensor<'_>,
) -> PyResult<()> {
    let (py, pair, positions) = (x.object.py(), (&*x, &*out), &*positions);
    without_gil(py, || for_each_run(pair, axis, &positions.to_vec()?, Tensor::copy_into))
}

/// Copies `values` to these positions of an axis of `x`. A repeated position gets its last value.
#[pyfunction]
pub(crate) fn put(
    x: GivenTensor<'_>,
    axis: isize,
    positions: GivenTensor<'_>,
    values: GivenTensor<'_>,
) -> PyResult<()> {
    let (py, pair, positions) = (x.object.py(), (&*x, &*values), &*positions);
    without_gil(py, || {
        for_each_run(pair, axis, &positions.to_vec()?, |run, new| new.copy_into(run))
    })
}
