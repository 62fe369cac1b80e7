//! Named tensors in `.safetensors` files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use ::safetensors::tensor::{Dtype, SafeTensorError, SafeTensors, TensorView};
use core_types::internal::write_atomically;
use core_types::{DType, Error, Queue, Result};

use crate::Tensor;

const DTYPES: [(DType, Dtype); 12] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::U16, Dtype::U16),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::ComplexF32, Dtype::C64),
];

/// Reads every tensor of a `.safetensors` file to `queue`.
///
/// # Errors
/// If the file cannot be read or is not valid, a tensor has a dtype that [`DType`] lacks, or memory
/// runs out.
pub fn load_safetensors(path: impl AsRef<Path>, queue: &Queue) -> Result<BTreeMap<String, Tensor>> {
    let path = path.as_ref();
    let failed = |cause| Error::File { path: path.into(), cause };
    let invalid = |reason: String| failed(io::Error::new(io::ErrorKind::InvalidData, reason));
    let bytes = fs::read(path).map_err(failed)?;
    let file = SafeTensors::deserialize(&bytes)
        .map_err(|error| invalid(format!("not a whole .safetensors file: {error}")))?;
    let load = |(name, view): (&str, TensorView<'_>)| {
        let (dtype, _) =
            (DTYPES.iter().find(|(_, theirs)| *theirs == view.dtype())).ok_or_else(|| {
                invalid(format!("{name:?} has dtype {}, which is not supported", view.dtype()))
            })?;
        let tensor = Tensor::empty(view.shape(), *dtype, queue)?;
        queue.upload(view.data(), tensor.buffer())?;
        Ok((name.to_owned(), tensor))
    };
    file.iter().map(load).collect()
}

/// Writes a `.safetensors` file. If that fails, an older file is left as it was.
///
/// # Errors
/// If the file cannot be written, a name is repeated or reserved, or a dtype is `cf16` or `cf64`,
/// which the format lacks.
pub fn save_safetensors<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
) -> Result<()> {
    let (path, refuse) =
        (path.as_ref(), |reason: String| Error::invalid("save_safetensors", reason));
    let mut on_host = BTreeMap::new();
    for (name, tensor) in tensors {
        let name = name.as_ref();
        let (_, dtype) =
            (DTYPES.iter().find(|(ours, _)| *ours == tensor.dtype())).ok_or_else(|| {
                refuse(format!("the format has no {}, the dtype of {name:?}", tensor.dtype()))
            })?;
        let bytes = tensor.contiguous()?.to(&Queue::cpu())?.trimmed()?.buffer().read()?;
        if name == "__metadata__"
            || on_host.insert(name.to_owned(), (*dtype, tensor.shape(), bytes)).is_some()
        {
            return Err(refuse(format!("the name {name:?} is taken")));
        }
    }
    let serialize = || -> Result<_, SafeTensorError> {
        let views = (on_host.iter()).map(|(name, (dtype, shape, bytes))| {
            Ok((name, TensorView::new(*dtype, shape.to_vec(), bytes)?))
        });
        ::safetensors::serialize(views.collect::<Result<Vec<_>, SafeTensorError>>()?, None)
    };
    let bytes = serialize().map_err(|error| refuse(error.to_string()))?;
    write_atomically(path, |file| file.write_all(&bytes))
        .map_err(|cause| Error::File { path: path.into(), cause })
}
