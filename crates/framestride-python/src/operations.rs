//! Reductions, joins, padding and matmul.

use core_tensor::internal::check_destination;
use core_tensor::{Axes, DType, Padding, Result};
use pyo3::prelude::*;

use crate::arguments::{GivenNumber, GivenTensor, Integers, Pair, at_most, choose};
use crate::calls::without_gil;
use crate::promotion::{Kind, in_dtype, promote};
use crate::tensor::Tensor;

pub(crate) type Object<'py> = Bound<'py, PyAny>;
pub(crate) type Out<'py> = Option<GivenTensor<'py>>;

/// Runs `work` without the GIL. With no `out`, it returns a new tensor. Otherwise it writes to
/// `out`, and the result is the same Python object that the caller passed, as in NumPy.
pub(crate) fn produce<'py>(
    py: Python<'py>,
    out: Option<&GivenTensor<'py>>,
    work: impl FnOnce(Option<&core_tensor::Tensor>) -> Result<Option<core_tensor::Tensor>> + Send,
) -> PyResult<Object<'py>> {
    let destination = out.map(|out| &**out);
    match without_gil(py, || work(destination))? {
        Some(new) => Ok(Bound::new(py, Tensor(new))?.into_any()),
        None => Ok(out.map_or(py.None().into_bound(py), |out| out.object.clone())),
    }
}

/// Calls an operation's allocating form, or its `_into` form if there is an `out`.
macro_rules! either_form {
    ($py:expr, $out:expr, $new:path, $into:path, $($argument:ident),*) => {
        $crate::operations::produce($py, $out.as_ref(), |out| match out {
            None => $new($($argument),*).map(Some),
            Some(out) => $into($($argument,)* out).map(|_| None),
        })
    };
}
pub(crate) use either_form;

use core_tensor::Tensor as Core;

fn axes(axis: Option<Integers<isize>>, keepdims: bool) -> Axes {
    let axes = axis.map_or((..).into(), |listed| Axes::from(&listed.0[..]));
    if keepdims { axes.keep_dims() } else { axes }
}

macro_rules! reductions {
    ($($doc:literal $name:ident $new:path, $into:path;)*) => {$(
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (x, axis = None, *, keepdims = false, out = None) -> "Tensor")]
        pub(crate) fn $name<'py>(
            x: GivenTensor<'py>,
            axis: Option<Integers<isize>>,
            keepdims: bool,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let (py, x, axes) = (x.object.py(), &*x, axes(axis, keepdims));
            either_form!(py, out, $new, $into, x, axes)
        }
    )*};
}

reductions! {
    "The sum over some axes, or all. The sum of integers or bools is int64."
    sum Core::sum, Core::sum_into;
    "The mean over some axes, or all. The mean of integers or bools is float32."
    mean mean_of_any, mean_of_any_into;
    "The product over some axes, or all. The product of integers or bools is int64."
    prod Core::prod, Core::prod_into;
    "The minimum over some axes, or all. It is NaN if any element is."
    min Core::min, Core::min_into;
    "The maximum over some axes, or all. It is NaN if any element is."
    max Core::max, Core::max_into;
    "The index of the first minimum, counting through the axes in row-major order."
    argmin Core::argmin, Core::argmin_into;
    "The index of the first maximum, counting through the axes in row-major order."
    argmax Core::argmax, Core::argmax_into;
}

/// The sums of an integer tensor as float32, and the number of elements in each sum.
fn integer_sums(x: &Core, axes: Axes) -> Result<(Core, usize)> {
    // Narrower integers cannot overflow their int64 sum, so uint8 frames need not be copied as
    // floats.
    let summed = in_dtype(x, if x.dtype() == DType::I64 { DType::F32 } else { x.dtype() })?;
    let totals = summed.sum(axes)?.cast(DType::F32)?;
    let count = x.layout().element_count().checked_div(totals.layout().element_count());
    Ok((totals, count.unwrap_or(0)))
}

fn mean_of_any(x: &Core, axes: Axes) -> Result<Core> {
    if Kind::of(x.dtype()) >= Kind::Float {
        return x.mean(axes);
    }
    integer_sums(x, axes).and_then(|(totals, count)| totals.div(count))
}

fn mean_of_any_into(x: &Core, axes: Axes, out: &Core) -> Result<()> {
    if Kind::of(x.dtype()) >= Kind::Float {
        return x.mean_into(axes, out);
    }
    let (totals, count) = integer_sums(x, axes)?;
    check_destination("mean", out, totals.shape(), totals.dtype(), totals.device())?;
    totals.div_into(count, out)
}

macro_rules! softmaxes {
    ($($doc:literal $name:ident $into:ident;)*) => {$(
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (x, axis, *, out = None) -> "Tensor")]
        pub(crate) fn $name<'py>(
            x: GivenTensor<'py>,
            axis: Integers<isize>,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let (py, x, axes) = (x.object.py(), &*x, axes(Some(axis), false));
            either_form!(py, out, Core::$name, Core::$into, x, axes)
        }
    )*};
}

softmaxes! {
    "`e ** x`, scaled so that it sums to 1 over the axes." softmax softmax_into;
    "The logarithm of `softmax`, which stays accurate where that would underflow."
    log_softmax log_softmax_into;
}

const MAX_PARTS: usize = 1 << 22;

macro_rules! joins {
    ($($doc:literal $name:ident $into:ident;)*) => {$(
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (tensors: "Sequence[TensorLike]", axis = 0, *, out = None) -> "Tensor")]
        pub(crate) fn $name<'py>(
            py: Python<'py>,
            tensors: Object<'py>,
            axis: isize,
            out: Out<'py>,
        ) -> PyResult<Object<'py>> {
            let tensors: Vec<GivenTensor<'py>> = at_most(MAX_PARTS, &tensors)?;
            let parts = Vec::from_iter(tensors.iter().map(|tensor| &**tensor));
            let dtype = parts.iter().map(|part| part.dtype()).fold(DType::Bool, promote);
            produce(py, out.as_ref(), |out| {
                let parts = parts.iter().map(|part| in_dtype(part, dtype));
                let parts = &parts.collect::<Result<Vec<_>>>()?;
                match out {
                    None => Core::$name(parts, axis).map(Some),
                    Some(out) => Core::$into(parts, axis, out).map(|()| None),
                }
            })
        }
    )*};
}

joins! {
    "Joins tensors along an existing axis." concat concat_into;
    "Joins tensors of one shape along a new axis." stack stack_into;
}

/// Adds `(before, after)` elements to each axis. The mode is constant, edge, reflect or wrap.
#[pyfunction]
#[pyo3(signature = (
    x, widths: "Sequence[Integers]",
    mode: "Literal['constant', 'edge', 'reflect', 'wrap']" = "constant",
    *, value = None, out = None,
) -> "Tensor")]
pub(crate) fn pad<'py>(
    x: GivenTensor<'py>,
    widths: Object<'py>,
    mode: &str,
    value: Option<GivenNumber>,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let widths: Vec<Pair> = at_most(core_types::MAX_RANK, &widths)?;
    let modes = [
        ("constant", Padding::Constant(value.map_or(0.into(), |value| value.0))),
        ("edge", Padding::Edge),
        ("reflect", Padding::Reflect),
        ("wrap", Padding::Wrap),
    ];
    let (py, x, padding) = (x.object.py(), &*x, choose("mode", mode, &modes)?);
    let widths = &Vec::from_iter(widths.iter().map(|pair| pair.0));
    either_form!(py, out, Core::pad, Core::pad_into, x, widths, padding)
}

/// The matrix product `a @ b` of floating-point tensors, with NumPy's broadcasting rules.
#[pyfunction]
#[pyo3(signature = (a, b, out = None) -> "Tensor")]
pub(crate) fn matmul<'py>(
    a: GivenTensor<'py>,
    b: GivenTensor<'py>,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, a, b) = (a.object.py(), &*a, &*b);
    either_form!(py, out, Core::matmul, Core::matmul_into, a, b)
}
