//! The `Tensor` class.

mod creation;
mod methods;

use pyo3::prelude::*;

/// Elements of one dtype on one device, with any strides.
///
/// Views share their elements. Operands broadcast as in NumPy, and their dtypes are promoted as in
/// PyTorch. They are never moved to another device.
#[pyclass(frozen, module = "framestride")]
pub(crate) struct Tensor(pub(crate) core_tensor::Tensor);

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tensor>()?;
    creation::register(module)
}
