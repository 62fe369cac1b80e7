//! The methods and operators of `Tensor`. `_methods.py` adds those that are built from them.

use core_tensor::{DType, DimOrder, Queue, Tensor as Core};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyList, PyTuple};

use super::Tensor;
use crate::arguments::{GivenDType, GivenTensor, Integers, TensorOrNumber};
use crate::calls::without_gil;
use crate::device::GivenDevice;
use crate::errors::OrRaise;
use crate::operations::{self, Object, either_form};
use crate::promotion::{check_storable, in_dtype};
use crate::shutdown;
use crate::{dlpack, elementwise, indexing};

type This<'py> = Bound<'py, Tensor>;

/// As in NumPy, the source may share memory with the destination, and have more leading axes of
/// size 1.
fn assign(source: &Core, destination: &Core) -> core_tensor::Result<()> {
    let mut source = source.clone();
    while source.shape().len() > destination.shape().len() && source.shape()[0] == 1 {
        source = source.select(0, 0)?;
    }
    let copy = |source: &Core| source.expand(destination.shape())?.cast_into(destination);
    match copy(&source) {
        Err(core_tensor::Error::Overlap { .. }) => copy(&source.to_dim_order(None, None)?),
        outcome => outcome,
    }
}

/// The right operand of an in-place operator such as `/=`, copied if it overlaps `destination`.
fn unaliased<'py>(destination: &Core, operand: &Object<'py>) -> PyResult<Object<'py>> {
    let py = operand.py();
    if let TensorOrNumber::Tensor(given) = operand.extract()?
        && core_tensor::internal::overlap(destination, &given).or_raise()?
    {
        let tensor = &*given;
        return Ok(Bound::new(py, Tensor(without_gil(py, || tensor.to_dim_order(None, None))?))?
            .into_any());
    }
    Ok(operand.clone())
}

impl Tensor {
    fn resolve_axes(&self, axes: &[isize]) -> PyResult<Vec<usize>> {
        axes.iter().map(|&axis| indexing::resolve("axis", axis, self.ndim())).collect()
    }

    /// The values as a NumPy array, from any device and of any dtype.
    fn on_host<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let dtype = numpy_dtype(self.0.dtype());
        let host = without_gil(py, || in_dtype(&self.0, dtype)?.to(&Queue::cpu()))?;
        Self::numpy(&Bound::new(py, Self(host))?)
    }
}

/// The dtype itself if NumPy has it, else the narrowest of NumPy's that holds its values.
fn numpy_dtype(dtype: DType) -> DType {
    match dtype {
        DType::BF16 => DType::F32,
        DType::ComplexF16 => DType::ComplexF32,
        other => other,
    }
}

/// A function of `_indexing.py`, which handles lists and masks.
fn advanced_indexing<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    py.import("framestride._indexing")?.getattr(name)
}

/// The integers of a call that is written either as `f(2, 3)` or as `f((2, 3))`.
fn variadic_integers(arguments: &Bound<'_, PyTuple>) -> PyResult<Vec<isize>> {
    let list =
        if arguments.len() == 1 { arguments.get_item(0)? } else { arguments.clone().into_any() };
    list.extract().map(|Integers(values)| values)
}

/// Generates the whole `#[pymethods]` block, because PyO3 allows only one and expands no macro in
/// it.
macro_rules! methods {
    (
        $class:ident;
        reductions: $($reduction:ident),*;
        unary: $($unary:ident $unary_function:ident),*;
        binary: $($forward:ident $reflected:ident $in_place:ident $function:ident),*;
        $($written:tt)*
    ) => {
        #[pymethods]
        impl $class {
            $($written)*

            $(
                /// Calls the function of the same name with this tensor.
                #[pyo3(signature = (axis = None, *, keepdims = false, out = None) -> "Tensor")]
                fn $reduction<'py>(
                    this: &This<'py>,
                    axis: Option<Integers<isize>>,
                    keepdims: bool,
                    out: Option<GivenTensor<'py>>,
                ) -> PyResult<Object<'py>> {
                    operations::$reduction(this.extract()?, axis, keepdims, out)
                }
            )*

            $(fn $unary<'py>(this: &This<'py>) -> PyResult<Object<'py>> {
                elementwise::$unary_function(this.py(), this.extract()?, None)
            })*

            $(
                fn $forward<'py>(this: &This<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    elementwise::$function(this.py(), this.extract()?, other.extract()?, None)
                }

                fn $reflected<'py>(this: &This<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    elementwise::$function(this.py(), other.extract()?, this.extract()?, None)
                }

                fn $in_place<'py>(this: &This<'py>, other: &Object<'py>) -> PyResult<()> {
                    let out = Some(this.extract()?);
                    let other = unaliased(&this.get().0, other)?;
                    elementwise::$function(this.py(), this.extract()?, other.extract()?, out).map(drop)
                }
            )*
        }
    };
}

methods! {
    Tensor;
    reductions: sum, prod, mean, min, max, argmin, argmax;
    unary: __neg__ neg, __abs__ abs, __invert__ bitwise_not;
    binary:
        __add__ __radd__ __iadd__ add,
        __sub__ __rsub__ __isub__ sub,
        __mul__ __rmul__ __imul__ mul,
        __truediv__ __rtruediv__ __itruediv__ div,
        __and__ __rand__ __iand__ bitwise_and,
        __or__ __ror__ __ior__ bitwise_or,
        __xor__ __rxor__ __ixor__ bitwise_xor,
        __lshift__ __rlshift__ __ilshift__ bitwise_left_shift,
        __rshift__ __rrshift__ __irshift__ bitwise_right_shift;

    /// The size of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The distance between consecutive elements along each axis, counted in elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.strides())
    }

    /// The axes in their order in memory, outermost first.
    #[getter]
    fn dim_order<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.layout().dim_order().axes())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.layout().rank()
    }

    /// The name of the elements' type, such as "float32".
    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().python_name()
    }

    /// The name of the device, such as "cuda:0".
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// The size of one element in bytes.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.dtype().size()
    }

    /// A view of the real parts.
    #[getter]
    fn real(&self) -> PyResult<Self> {
        if !self.0.dtype().is_complex() {
            return Ok(Self(self.0.clone()));
        }
        self.0.real().map(Self).or_raise()
    }

    /// A view of the imaginary parts of complex numbers.
    #[getter]
    fn imag(&self) -> PyResult<Self> {
        self.0.imag().map(Self).or_raise()
    }

    /// Whether the elements are in row-major order, without gaps.
    fn is_contiguous(&self) -> bool {
        self.0.layout().is_contiguous()
    }

    /// Whether axis 1 of a tensor of rank 4 or 5 is innermost, without gaps.
    fn is_channels_last(&self) -> bool {
        self.0.layout().is_channels_last()
    }

    /// This tensor on a device, in a dtype, or both: a view if nothing changes, else a copy. As in
    /// PyTorch, a dtype may come first.
    #[pyo3(signature = (device: "object" = None, dtype = None))]
    fn to(&self, py: Python<'_>, device: Option<Object<'_>>, dtype: Option<GivenDType>) -> PyResult<Self> {
        let (queue, dtype) = match device.as_ref().map(|first| (first, first.extract::<GivenDevice>())) {
            None => (self.0.queue().clone(), dtype),
            Some((_, Ok(device))) => (device.0, dtype),
            Some((first, Err(error))) => {
                let first = first.extract::<GivenDType>().ok().filter(|_| dtype.is_none());
                (self.0.queue().clone(), Some(first.ok_or(error)?))
            }
        };
        let dtype = dtype.map_or(self.0.dtype(), |dtype| dtype.0);
        // The transfer between devices uses the narrower of the two dtypes.
        let transfer_dtype = if dtype.size() < self.itemsize() { dtype } else { self.0.dtype() };
        without_gil(py, || {
            let moved = in_dtype(&self.0, transfer_dtype)?.to(&queue)?;
            in_dtype(&moved, dtype).map(|cast| Self(cast.into_owned()))
        })
    }

    /// A copy with the same shape and values, whose axes lie in memory in `order`, outermost
    /// first. It converts to `dtype` on the way. None keeps this tensor's order, or its dtype.
    #[pyo3(signature = (order: "Sequence[int] | None" = None, dtype = None, out = None) -> "Tensor")]
    fn to_dim_order<'py>(
        &self,
        py: Python<'py>,
        order: Option<Integers<isize>>,
        dtype: Option<GivenDType>,
        out: Option<GivenTensor<'py>>,
    ) -> PyResult<Object<'py>> {
        let order = order.map(|axes| DimOrder::new(&self.resolve_axes(&axes.0)?).or_raise());
        let order = order.transpose()?;
        let (x, order, dtype) = (&self.0, order.as_ref(), dtype.map(|dtype| dtype.0));
        either_form!(py, out, Core::to_dim_order, Core::to_dim_order_into, x, order, dtype)
    }

    /// A copy in another dtype. Integers wrap; a float is truncated to an integer, and saturates.
    fn cast(&self, py: Python<'_>, dtype: GivenDType) -> PyResult<Self> {
        without_gil(py, || self.0.cast(dtype.0)).map(Self)
    }

    /// This tensor if it is contiguous, else a copy that is.
    fn contiguous(&self, py: Python<'_>) -> PyResult<Self> {
        without_gil(py, || self.0.contiguous()).map(Self)
    }

    /// The same elements in a new shape, in which one size may be -1. It is a view if possible.
    #[pyo3(signature = (*shape: "Integers"))]
    fn reshape(&self, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let (given, count) = (variadic_integers(shape)?, self.0.layout().element_count());
        let known = given.iter().fold(1, |all: usize, size| all.saturating_mul(size.unsigned_abs()));
        let free = count.checked_div(known).filter(|_| given.iter().filter(|&&size| size < 0).count() == 1);
        let sizes = given.iter().map(|&size| if size == -1 { free } else { size.try_into().ok() });
        let sizes = sizes.collect::<Option<Vec<_>>>().ok_or_else(|| {
            PyValueError::new_err(format!("reshape: {count} elements cannot take shape {given:?}"))
        })?;
        without_gil(shape.py(), || self.0.reshape(&sizes)).map(Self)
    }

    /// A view whose axis `i` is axis `axes[i]` of this tensor.
    #[pyo3(signature = (*axes: "Integers"))]
    fn permute(&self, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let axes = variadic_integers(axes)?;
        self.resolve_axes(&axes)?;
        self.0.permute(&axes).map(Self).or_raise()
    }

    /// A view with two axes swapped.
    fn transpose(&self, first: isize, second: isize) -> PyResult<Self> {
        self.0.transpose(first, second).map(Self).or_raise()
    }

    /// A view with an axis reversed.
    fn flip(&self, axis: isize) -> PyResult<Self> {
        self.0.flip(axis).map(Self).or_raise()
    }

    /// A view without an axis of size 1, or without all of them.
    #[pyo3(signature = (axis = None))]
    fn squeeze(&self, axis: Option<isize>) -> PyResult<Self> {
        let others = || Vec::from_iter(self.0.shape().iter().copied().filter(|&size| size != 1));
        axis.map_or_else(|| self.0.reshape(&others()), |axis| self.0.squeeze(axis)).map(Self).or_raise()
    }

    /// A view with a new axis of size 1.
    fn unsqueeze(&self, axis: isize) -> PyResult<Self> {
        self.0.unsqueeze(axis).map(Self).or_raise()
    }

    /// A view that is broadcast to a shape.
    fn expand(&self, shape: Integers<usize>) -> PyResult<Self> {
        self.0.expand(&shape.0).map(Self).or_raise()
    }

    /// A NumPy array that shares this tensor's memory, which must be on the CPU.
    #[pyo3(signature = () -> "NDArray[Any]")]
    fn numpy<'py>(this: &This<'py>) -> PyResult<Object<'py>> {
        let tensor = this.get();
        if tensor.0.device() != Queue::cpu().device() {
            let reason = format!("the tensor is on {}; call .to(\"cpu\") first", tensor.device());
            return Err(PyTypeError::new_err(reason));
        }
        let (name, wider) = (tensor.dtype(), numpy_dtype(tensor.0.dtype()).python_name());
        if name != wider {
            return Err(PyTypeError::new_err(format!("NumPy has no {name}; call .cast({wider:?}) first")));
        }
        this.py().import("numpy")?.call_method1("from_dlpack", (this,))
    }

    /// The values as nested lists, from any device.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.on_host(py)?.call_method0("tolist")
    }

    /// The value of a tensor with one element, from any device.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.on_host(py)?.call_method0("item")
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        self.on_host(py)?.is_truthy()
    }

    fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
        self.item(py)?.extract()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.item(py)?.call_method0("__int__")
    }

    fn __len__(&self) -> PyResult<usize> {
        self.0.shape().first().copied().ok_or_else(|| PyTypeError::new_err("a scalar has no len()"))
    }

    fn __getitem__<'py>(this: &This<'py>, key: &Object<'py>) -> PyResult<Object<'py>> {
        match indexing::view(&this.get().0, key)? {
            Some(view) => Ok(Bound::new(this.py(), Self(view))?.into_any()),
            None => shutdown::call(&advanced_indexing(this.py(), "gather")?, (this, key)),
        }
    }

    fn __setitem__<'py>(this: &This<'py>, key: &Object<'py>, value: &Object<'py>) -> PyResult<()> {
        let Some(view) = indexing::view(&this.get().0, key)? else {
            return shutdown::call(&advanced_indexing(this.py(), "scatter")?, (this, key, value)).map(drop);
        };
        let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
        let value = if is_list { &shutdown::call(&advanced_indexing(this.py(), "as_values")?, (value, this))? } else { value };
        match &value.extract()? {
            TensorOrNumber::Number(number) => without_gil(key.py(), || view.fill(*number)),
            TensorOrNumber::Tensor(source) => {
                let source = &**source;
                check_storable("assignment", source.dtype(), view.dtype())?;
                without_gil(key.py(), || assign(source, &view))
            }
        }
    }

    fn __richcmp__<'py>(this: &This<'py>, other: TensorOrNumber<'py>, op: CompareOp) -> PyResult<Object<'py>> {
        let compare = match op {
            CompareOp::Lt => elementwise::lt,
            CompareOp::Le => elementwise::le,
            CompareOp::Eq => elementwise::eq,
            CompareOp::Ne => elementwise::ne,
            CompareOp::Gt => elementwise::gt,
            CompareOp::Ge => elementwise::ge,
        };
        compare(this.py(), this.extract()?, other, None)
    }

    fn __pow__<'py>(this: &This<'py>, other: &Object<'py>, modulus: &Object<'py>) -> PyResult<Object<'py>> {
        refuse_modulus(modulus)?;
        elementwise::pow(this.py(), this.extract()?, other.extract()?, None)
    }

    fn __rpow__<'py>(this: &This<'py>, other: &Object<'py>, modulus: &Object<'py>) -> PyResult<Object<'py>> {
        refuse_modulus(modulus)?;
        elementwise::pow(this.py(), other.extract()?, this.extract()?, None)
    }

    fn __rmatmul__<'py>(this: &This<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
        operations::matmul(other.extract()?, this.extract()?, None)
    }

    fn __matmul__<'py>(this: &This<'py>, other: &Object<'py>) -> PyResult<Object<'py>> {
        operations::matmul(this.extract()?, other.extract()?, None)
    }

    #[pyo3(signature = () -> "tuple[Any, ...]")]
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, Bound<'py, PyTuple>)> {
        let dense = without_gil(py, || self.0.contiguous()?.to(&Queue::cpu())?.trimmed())?;
        let bytes = PyBytes::new_with(py, dense.buffer().len(), |bytes| {
            without_gil(py, || dense.queue().download(dense.buffer(), bytes))
        })?;
        let state = (bytes, self.shape(py)?, self.dtype(), self.device()).into_pyobject(py)?;
        Ok((py.import("framestride._native")?.getattr("unpickle_tensor")?, state))
    }

    // Makes a NumPy operand on the left of an operator defer to this tensor's reflected method.
    #[classattr]
    fn __array_priority__() -> f64 {
        1000.0
    }

    #[pyo3(signature = (dtype: "Any" = None, copy = None) -> "NDArray[Any]")]
    fn __array__<'py>(this: &This<'py>, dtype: Option<Object<'py>>, copy: Option<bool>) -> PyResult<Object<'py>> {
        let options = PyDict::new(this.py());
        options.set_item("copy", copy)?;
        let array = this.py().import("numpy")?.getattr("array")?;
        shutdown::call_with(&array, (Self::numpy(this)?, dtype), Some(&options))
    }

    /// Exports the memory through DLPack, as the array API standard specifies.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None) -> "Any")]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        dlpack::export(py, &self.0, stream, max_version, dl_device, copy)
    }

    /// The DLPack device type, and the device's ordinal.
    fn __dlpack_device__(&self) -> (u32, i32) {
        dlpack::device_of(&self.0)
    }
}

fn refuse_modulus(modulus: &Object<'_>) -> PyResult<()> {
    let refusal = || PyTypeError::new_err("a power of a tensor takes no modulus");
    modulus.is_none().then_some(()).ok_or_else(refusal)
}
