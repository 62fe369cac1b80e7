//! NumPy's basic indexing, as views.

use core_tensor::Tensor;
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};

use crate::errors::OrRaise;

/// An index or an axis among `count`, of which a negative one counts from the end.
pub(crate) fn resolve(what: &str, index: isize, count: usize) -> PyResult<usize> {
    let resolved = if index < 0 { count.checked_add_signed(index) } else { Some(index as usize) };
    resolved.filter(|&resolved| resolved < count).ok_or_else(|| {
        PyIndexError::new_err(format!("{what} {index} is out of range: there are {count}"))
    })
}

pub(crate) fn view(tensor: &Tensor, key: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let parts = key.cast::<PyTuple>().map_or(vec![key.clone()], |parts| parts.iter().collect());
    let count =
        |test: fn(&Bound<'_, PyAny>) -> bool| parts.iter().filter(|part| test(part)).count();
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
        } else if let Some(index) = part.extract().ok().filter(|_| !part.is_instance_of::<PyBool>())
        {
            let index = resolve("index", index, view.shape()[axis])?;
            view = view.select(axis as isize, index).or_raise()?;
        } else {
            let reason = format!("an index is an integer, a slice, None or ..., not {part:?}");
            return Err(PyTypeError::new_err(reason));
        }
    }
    Ok(view)
}
