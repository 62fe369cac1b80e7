//! Named tensors in `.safetensors` files.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use ::safetensors::tensor::{Dtype, Metadata, SafeTensors, TensorInfo, TensorView};
use core_types::internal::write_atomically;
use core_types::{DType, Error, Layout, Queue, Result};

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

/// Reads the tensors of a `.safetensors` file to `queue`. An entry of a dtype that [`DType`] lacks is
/// left out, and is logged; [`load_safetensors_entries`] gives an error in its place.
///
/// # Errors
/// If the file cannot be read or is not valid, or memory runs out.
pub fn load_safetensors(path: impl AsRef<Path>, queue: &Queue) -> Result<BTreeMap<String, Tensor>> {
    let readable = |(name, entry): (String, Result<Tensor>)| {
        Some((
            name,
            entry.inspect_err(|error| tracing::warn!(%error, "an entry is left out")).ok()?,
        ))
    };
    Ok(load_safetensors_entries(path, queue)?.into_iter().filter_map(readable).collect())
}

/// Reads every entry of a `.safetensors` file to `queue`. One of a dtype that [`DType`] lacks is an
/// error that names the dtype.
///
/// # Errors
/// If the file cannot be read or is not valid, or memory runs out.
pub fn load_safetensors_entries(
    path: impl AsRef<Path>,
    queue: &Queue,
) -> Result<BTreeMap<String, Result<Tensor>>> {
    let path = path.as_ref();
    let failed = |cause| Error::File { path: path.into(), cause };
    let invalid = |reason: String| failed(io::Error::new(io::ErrorKind::InvalidData, reason));
    let bytes = fs::read(path).map_err(failed)?;
    let file = SafeTensors::deserialize(&bytes)
        .map_err(|error| invalid(format!("not a whole .safetensors file: {error}")))?;
    let load = |(name, view): (&str, TensorView<'_>)| {
        let Some((dtype, _)) = DTYPES.iter().find(|(_, theirs)| *theirs == view.dtype()) else {
            let reason = format!("{name:?} has dtype {}, which is not supported", view.dtype());
            return Ok((name.to_owned(), Err(invalid(reason))));
        };
        let tensor = Tensor::empty(view.shape(), *dtype, queue)?;
        queue.upload(view.data(), tensor.buffer())?;
        Ok((name.to_owned(), Ok(tensor)))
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
    let mut on_host = Vec::new();
    for (name, tensor) in tensors {
        on_host.push((name, tensor.contiguous()?.to(&Queue::cpu())?.trimmed()?));
    }
    // The widest dtypes go first, so that every tensor is aligned in the file.
    on_host.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
    let header = safetensors_header(
        on_host.iter().map(|(name, tensor)| (name.as_ref(), tensor.shape(), tensor.dtype())),
    )?;
    let parts =
        on_host.iter().map(|(_, tensor)| tensor.buffer().read()).collect::<Result<Vec<_>>>()?;
    write_atomically(path.as_ref(), |file| {
        file.write_all(&header)?;
        parts.iter().try_for_each(|part| file.write_all(part))
    })
    .map_err(|cause| Error::File { path: path.as_ref().into(), cause })
}

/// The header of a `.safetensors` file that holds these named tensors, in this order. The
/// `safetensors` crate's writers are not used, since they either copy the whole file in memory or
/// give it owner-only permissions.
///
/// # Errors
/// If a name is repeated or reserved, or the format lacks a dtype.
pub fn safetensors_header<'a>(
    tensors: impl IntoIterator<Item = (&'a str, &'a [usize], DType)>,
) -> Result<Vec<u8>> {
    let refuse = |reason: String| Error::invalid("save_safetensors", reason);
    let (mut entries, mut names, mut end) = (Vec::new(), BTreeSet::from(["__metadata__"]), 0);
    for (name, shape, ours) in tensors {
        let &(_, dtype) = (DTYPES.iter().find(|(known, _)| *known == ours))
            .ok_or_else(|| refuse(format!("the format has no {ours}, the dtype of {name:?}")))?;
        if !names.insert(name) {
            return Err(refuse(format!("the name {name:?} is taken")));
        }
        let start = end;
        end += Layout::contiguous(shape)?.element_count() * ours.size();
        entries.push((
            name.into(),
            TensorInfo { dtype, shape: shape.into(), data_offsets: (start, end) },
        ));
    }
    let metadata = Metadata::new(None, entries).map_err(|error| refuse(error.to_string()))?;
    let mut text = serde_json::to_vec(&metadata).map_err(|error| refuse(error.to_string()))?;
    text.resize(text.len().next_multiple_of(size_of::<u64>()), b' ');
    Ok([&(text.len() as u64).to_le_bytes(), &text[..]].concat())
}
