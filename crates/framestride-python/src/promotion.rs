//! PyTorch's rules for the dtype of a result, and for where one may be stored.

use core_tensor::DType;
pub(crate) use core_tensor::internal::{Kind, Plan, in_dtype, promote};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

/// As PyTorch does, refuses to store values in a tensor of a lower kind, such as floats in integers.
pub(crate) fn check_storable(operation: &str, values: DType, destination: DType) -> PyResult<()> {
    if Kind::of(values) <= Kind::of(destination) {
        return Ok(());
    }
    let (values, destination) = (values.python_name(), destination.python_name());
    Err(PyTypeError::new_err(format!(
        "{operation}: a tensor of {destination} cannot hold values of {values}; make a new tensor"
    )))
}
