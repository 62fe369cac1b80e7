//! Creating tensors, and saving and loading them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use core_tensor::DType;
use pyo3::prelude::*;

use super::Tensor;
use crate::arguments::{GivenDType, GivenNumber, GivenTensor, Integers};
use crate::calls::without_gil;
use crate::device::GivenDevice;
use crate::dlpack;

type Shape = Integers<usize>;

fn or_f32(dtype: Option<GivenDType>) -> DType {
    dtype.map_or(DType::F32, |dtype| dtype.0)
}

/// A view of any DLPack object or capsule, such as a NumPy array or a PyTorch tensor.
#[pyfunction]
#[pyo3(signature = (x: "object", /))]
pub(crate) fn from_dlpack(x: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    x.cast::<Tensor>().map_or_else(|_| dlpack::import(x), |own| Ok(own.get().0.clone())).map(Tensor)
}

/// A contiguous tensor whose values are unspecified. The default is float32 on the CPU.
#[pyfunction]
#[pyo3(signature = (shape, dtype = None, device = None))]
pub(crate) fn empty(
    py: Python<'_>,
    shape: Shape,
    dtype: Option<GivenDType>,
    device: Option<GivenDevice>,
) -> PyResult<Tensor> {
    let queue = GivenDevice::or_cpu(device);
    without_gil(py, || core_tensor::Tensor::empty(&shape.0, or_f32(dtype), &queue)).map(Tensor)
}

/// A contiguous tensor of zeros. The default is float32 on the CPU.
#[pyfunction]
#[pyo3(signature = (shape, dtype = None, device = None))]
pub(crate) fn zeros(
    py: Python<'_>,
    shape: Shape,
    dtype: Option<GivenDType>,
    device: Option<GivenDevice>,
) -> PyResult<Tensor> {
    full(py, shape, GivenNumber(0.into()), dtype, device)
}

/// A contiguous tensor filled with `value`. The default is float32 on the CPU.
#[pyfunction]
#[pyo3(signature = (shape, value, dtype = None, device = None))]
pub(crate) fn full(
    py: Python<'_>,
    shape: Shape,
    value: GivenNumber,
    dtype: Option<GivenDType>,
    device: Option<GivenDevice>,
) -> PyResult<Tensor> {
    let queue = GivenDevice::or_cpu(device);
    without_gil(py, || core_tensor::Tensor::full(&shape.0, value.0, or_f32(dtype), &queue))
        .map(Tensor)
}

/// Undoes `Tensor.__reduce__`. Pickles name this function, so it must keep its name and arguments.
#[pyfunction]
pub(crate) fn unpickle_tensor(
    py: Python<'_>,
    bytes: &[u8],
    shape: Shape,
    dtype: GivenDType,
    device: GivenDevice,
) -> PyResult<Tensor> {
    without_gil(py, || {
        let tensor = core_tensor::Tensor::empty(&shape.0, dtype.0, &device.0)?;
        device.0.upload(bytes, tensor.buffer()).map(|_| Tensor(tensor))
    })
}

/// Reads the tensors of a .safetensors file. An entry of a dtype that framestride lacks is left
/// out, with a warning that names it.
#[pyfunction]
#[pyo3(signature = (path, device = None))]
pub(crate) fn load_safetensors(
    py: Python<'_>,
    path: PathBuf,
    device: Option<GivenDevice>,
) -> PyResult<BTreeMap<String, Tensor>> {
    let queue = GivenDevice::or_cpu(device);
    let mut tensors = BTreeMap::new();
    for (name, entry) in without_gil(py, || core_tensor::load_safetensors_entries(path, &queue))? {
        match entry {
            Ok(tensor) => _ = tensors.insert(name, Tensor(tensor)),
            Err(error) => {
                py.import("warnings")?
                    .call_method1("warn", (format!("{error}; it is left out"),))?;
            }
        }
    }
    Ok(tensors)
}

/// Writes a .safetensors file. If that fails, an existing file is left as it was.
#[pyfunction]
#[pyo3(signature = (path, tensors: "dict[str, Any]"))]
pub(crate) fn save_safetensors(
    py: Python<'_>,
    path: PathBuf,
    tensors: BTreeMap<String, GivenTensor<'_>>,
) -> PyResult<()> {
    let named = Vec::from_iter(tensors.iter().map(|(name, tensor)| (name, &**tensor)));
    without_gil(py, || core_tensor::save_safetensors(path, named))
}
