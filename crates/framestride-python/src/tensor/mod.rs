//! The `Tensor` class.

mod creation;
mod methods;

use pyo3::prelude::*;

pub(crate) use self::creation::{
    empty, from_dlpack, full, load_safetensors, save_safetensors, unpickle_tensor, zeros,
};

/// Elements of one dtype on one device, with any strides.
///
/// Views share their elements. Operands broadcast as in NumPy, and their dtypes are promoted as in
/// PyTorch. Operands are never moved to another device.
#[pyclass(frozen, module = "framestride")]
pub(crate) struct Tensor(pub(crate) core_tensor::Tensor);

pub(crate) fn wrapped(tensors: &[core_tensor::Tensor]) -> Vec<Tensor> {
    tensors.iter().cloned().map(Tensor).collect()
}
