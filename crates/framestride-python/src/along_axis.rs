//! Gathering, scattering, sorting and cumulative sums, along one axis.

use core_tensor::{Order, Tensor as Core};
use pyo3::prelude::*;

use crate::arguments::{Count, GivenTensor, TensorOrNumber};
use crate::calls::without_gil;
use crate::operations::{Object, Out, either_form};
use crate::tensor::Tensor;

macro_rules! gathers {
    ($($doc:literal $name:ident $into:ident;)*) => {$(
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (x, axis, index, *, out = None) -> "Tensor")]
        pub(crate) fn $name<'py>(
            x: GivenTensor<'py>,
            axis: isize,
            index: GivenTensor<'py>,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let (py, x, index) = (x.object.py(), &*x, &*index);
            either_form!(py, out, Core::$name, Core::$into, x, axis, index)
        }
    )*};
}

gathers! {
    "As in PyTorch: for axis 1, `result[i, j]` is `x[i, index[i, j]]`." gather gather_into;
    "The slices along an axis that a vector of indices names." index_select index_select_into;
}

macro_rules! scatters {
    ($($doc:literal $name:ident $into:ident;)*) => {$(
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (x, axis, index, src, *, out = None) -> "Tensor")]
        pub(crate) fn $name<'py>(
            x: GivenTensor<'py>,
            axis: isize,
            index: GivenTensor<'py>,
            src: TensorOrNumber<'py>,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let (py, x, index) = (x.object.py(), &*x, &*index);
            let source = &match src {
                TensorOrNumber::Tensor(ref tensor) => Core::clone(tensor),
                TensorOrNumber::Number(number) => without_gil(py, || {
                    Core::full(&[], number, x.dtype(), x.queue())?.expand(index.shape())
                })?,
            };
            either_form!(py, out, Core::$name, Core::$into, x, axis, index, source)
        }
    )*};
}

scatters! {
    "A copy in which, for axis 1, `[i, index[i, j]]` is `src[i, j]`. The last one wins."
    scatter scatter_into;
    "As `scatter`, but each element of `src` is added to what is there."
    scatter_add scatter_add_into;
}

/// The running sum along an axis. That of integers or bools is int64.
#[pyfunction]
#[pyo3(signature = (x, axis, *, out = None) -> "Tensor")]
pub(crate) fn cumsum<'py>(
    x: GivenTensor<'py>,
    axis: isize,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.object.py(), &*x);
    either_form!(py, out, Core::cumsum, Core::cumsum_into, x, axis)
}

fn order(descending: bool) -> Order {
    if descending { Order::Descending } else { Order::Ascending }
}

/// The indices that sort each line along an axis. It is always stable, and NaN is the greatest.
#[pyfunction]
#[pyo3(signature = (x, axis = -1, descending = false, *, stable = true, out = None) -> "Tensor")]
#[pyo3(text_signature = "(x, axis=-1, descending=False, *, stable=True, out=None)")]
pub(crate) fn argsort<'py>(
    x: GivenTensor<'py>,
    axis: isize,
    descending: bool,
    stable: bool,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, x, order, _) = (x.object.py(), &*x, order(descending), stable);
    either_form!(py, out, Core::argsort, Core::argsort_into, x, axis, order)
}

/// The sorted values and their indices: the first `count` of each line, or all. `_sorting.py` has
/// the functions that users see.
#[pyfunction]
pub(crate) fn sort(
    x: GivenTensor<'_>,
    count: Option<Count>,
    axis: isize,
    descending: bool,
) -> PyResult<(Tensor, Tensor)> {
    let (py, x, order) = (x.object.py(), &*x, order(descending));
    let (values, indices) = without_gil(py, || match count {
        None => x.sort(axis, order),
        Some(count) => x.top_k(count.0, axis, order),
    })?;
    Ok((Tensor(values), Tensor(indices)))
}
