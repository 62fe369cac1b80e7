//! What Python may pass for a dtype, a size, a number or a tensor.

use std::ops::Deref;

use core_tensor::{Complex, DType, Number};
use core_types::MAX_RANK;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyString, PyType};

use crate::dlpack;
use crate::shutdown;
use crate::tensor::Tensor;

/// Implements `FromPyObject`, so that a function can take the type as a parameter. `$annotation` is
/// the parameter's type in the stub.
macro_rules! parameter {
    ($type:ty, $annotation:literal, |$object:ident| $body:expr) => {
        impl<'py> pyo3::FromPyObject<'_, 'py> for $type {
            type Error = pyo3::PyErr;

            const INPUT_TYPE: pyo3::inspect::PyStaticExpr = pyo3::inspect::PyStaticExpr::Constant {
                value: pyo3::inspect::PyStaticConstant::Str($annotation),
            };

            fn extract($object: pyo3::Borrowed<'_, 'py, pyo3::PyAny>) -> pyo3::PyResult<Self> {
                $body
            }
        }
    };
}
pub(crate) use parameter;

/// Looks up the name `given` in `choices`. `what` names the argument in the error.
pub(crate) fn choose<T: Copy>(what: &str, given: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
        PyValueError::new_err(format!("{what} must be one of {names:?}, not {given:?}"))
    })
}

/// A dtype, given by its name, as a NumPy dtype or scalar type, or as a PyTorch dtype.
#[derive(Clone, Copy)]
pub(crate) struct GivenDType(pub(crate) DType);

parameter!(GivenDType, "object", |object| {
    let text = match object.cast::<PyType>() {
        Ok(scalar) => scalar.name()?,
        Err(_) => object.str()?,
    };
    let name = text.to_str()?.trim_start_matches("torch.");
    let found = DType::ALL.iter().find(|&&dtype| dtype.python_name() == name);
    found.map(|&dtype| Self(dtype)).ok_or_else(|| {
        let names = Vec::from_iter(DType::ALL.iter().map(|dtype| dtype.python_name()));
        PyTypeError::new_err(format!("the dtype must be one of {names:?}, not {name:?}"))
    })
});

/// A size or a count. A negative one is a `ValueError`, not an `OverflowError`.
#[derive(Clone, Copy)]
pub(crate) struct Count(pub(crate) usize);

parameter!(Count, "int", |object| {
    let value: isize = object.extract()?;
    let refuse = |_| PyValueError::new_err(format!("a size or a count cannot be {value}"));
    usize::try_from(value).map(Self).map_err(refuse)
});

/// An integer, or a sequence of them.
pub(crate) struct Integers<T>(pub(crate) Vec<T>);

parameter!(Integers<isize>, "Integers", |object| {
    let is_one = object.is_instance_of::<PyInt>() || object.len().is_err();
    if is_one { object.extract().map(|one| vec![one]) } else { at_most(MAX_RANK, &object) }
        .map(Self)
});

/// Extracts a sequence of up to `most` items. A lazy sequence such as a `range` can have any
/// length, and PyO3 would allocate room for all of it.
pub(crate) fn at_most<'py, T>(most: usize, sequence: &Bound<'py, PyAny>) -> PyResult<Vec<T>>
where
    T: for<'a> FromPyObject<'a, 'py>,
{
    match sequence.len()? {
        len if len > most => {
            Err(PyValueError::new_err(format!("expected at most {most} items, got {len}")))
        }
        _ => sequence.extract(),
    }
}

parameter!(Integers<usize>, "Integers", |object| {
    let Integers::<isize>(values) = object.extract()?;
    let refuse = |_| PyValueError::new_err(format!("{values:?} has a negative size"));
    values.iter().map(|&value| value.try_into().map_err(refuse)).collect::<PyResult<_>>().map(Self)
});

/// A height and a width, or one number for both.
#[derive(Clone, Copy)]
pub(crate) struct Pair(pub(crate) [usize; 2]);

parameter!(Pair, "Integers", |object| match object.extract::<Integers<usize>>()?.0[..] {
    [both] => Ok(Self([both; 2])),
    [height, width] => Ok(Self([height, width])),
    ref other => Err(PyValueError::new_err(format!("expected one size or two, got {other:?}"))),
});

pub(crate) struct GivenNumber(pub(crate) Number);

parameter!(GivenNumber, "Number", |object| {
    Ok(Self(if let Ok(flag) = object.cast::<PyBool>() {
        flag.is_true().into()
    } else if object.is_instance_of::<PyInt>() {
        object.extract::<i64>()?.into()
    } else if let Ok(float) = object.cast::<PyFloat>() {
        float.value().into()
    } else if let Ok(complex) = object.cast::<PyComplex>() {
        Complex::new(complex.real(), complex.imag()).into()
    } else if object.is_instance(&object.py().import("numpy")?.getattr("generic")?)?
        && !object.is_instance_of::<PyString>()
    {
        let item = shutdown::call_method(&object, "item", ())?;
        if item.get_type().is(object.get_type()) {
            return Ok(Self(object.extract::<f64>()?.into()));
        }
        return item.extract();
    } else {
        let kind = object.get_type().name()?;
        return Err(PyTypeError::new_err(format!("expected a tensor or a number, got {kind}")));
    }))
});

/// One of our tensors, or any DLPack object, which is imported for the duration of one call.
pub(crate) struct GivenTensor<'py> {
    tensor: core_tensor::Tensor,
    pub(crate) object: Bound<'py, PyAny>,
    is_foreign: bool,
}

parameter!(GivenTensor<'py>, "TensorLike", |object| {
    let (tensor, is_foreign) = match object.cast::<Tensor>() {
        Ok(own) => (own.get().0.clone(), false),
        Err(_) => (dlpack::import(&object)?, true),
    };
    Ok(Self { tensor, object: object.to_owned(), is_foreign })
});

impl Deref for GivenTensor<'_> {
    type Target = core_tensor::Tensor;

    fn deref(&self) -> &Self::Target {
        &self.tensor
    }
}

impl Drop for GivenTensor<'_> {
    fn drop(&mut self) {
        if self.is_foreign
            && let Err(error) = dlpack::synchronize_with_owner(&self.object, &self.tensor)
        {
            error.write_unraisable(self.object.py(), Some(&self.object));
        }
    }
}

pub(crate) enum TensorOrNumber<'py> {
    Tensor(GivenTensor<'py>),
    Number(Number),
}

parameter!(TensorOrNumber<'py>, "Operand", |object| {
    let is_plain = object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>();
    if !is_plain && object.hasattr("__dlpack__")? {
        return object.extract().map(Self::Tensor);
    }
    object.extract().map(|GivenNumber(number)| Self::Number(number))
});
