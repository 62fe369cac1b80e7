//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use core_types::internal::write_atomically;
use core_types::{DType, DimOrder, Error, Layout, Queue, Result};
use npyz::{Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};

use crate::Tensor;

impl Tensor {
    /// Reads a `.npy` file of either byte order. A file in Fortran order gives a tensor with
    /// column-major strides.
    ///
    /// # Errors
    /// If the file cannot be read, is cut short, is not a `.npy` file, or has a dtype that
    /// [`DType`] lacks.
    pub fn load_npy(path: impl AsRef<Path>, queue: &Queue) -> Result<Self> {
        let path = path.as_ref();
        let failed = |cause| Error::File { path: path.into(), cause };
        let mut file = File::open(path).map_err(failed)?;
        let (layout, dtype, is_swapped) = read_header(&mut file).map_err(failed)?;

        let tensor = Self::allocate(layout, dtype, &Queue::cpu())?;
        let mut bytes = tensor.buffer().write()?;
        file.read_exact(&mut bytes).map_err(failed)?;
        if is_swapped {
            bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        drop(bytes);
        tensor.to(queue)
    }

    /// Writes a `.npy` file in row-major order. If that fails, an older file is left as it was.
    ///
    /// # Errors
    /// If the file cannot be written, or the dtype is `bf16` or `cf16`, which the format lacks.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let header = npy_header(self.shape(), self.dtype())?;
        let on_host = self.contiguous()?.to(&Queue::cpu())?.trimmed()?;
        let bytes = on_host.buffer().read()?;
        write_atomically(path, |file| {
            reserve(file, bytes.len());
            file.write_all(&header)?;
            file.write_all(&bytes)
        })
        .map_err(|cause| Error::File { path: path.into(), cause })
    }
}

/// What comes before the elements, in row-major order, in a `.npy` file.
///
/// # Errors
/// If the format lacks the dtype.
pub fn npy_header(shape: &[usize], dtype: DType) -> Result<Vec<u8>> {
    let refuse = |reason: String| Error::invalid("save_npy", reason);
    let code = type_code(dtype)
        .ok_or_else(|| refuse(format!("the format has no {dtype}; cast to a wider dtype")))?;
    let order = if dtype.size() == 1 { Endianness::Irrelevant } else { Endianness::of_machine() };
    let type_str: TypeStr = format!("{order}{code}").parse().expect("the codes are NumPy's");
    WriteOptions::new_header_only()
        .dtype(npyz::DType::Plain(type_str))
        .shape(&Vec::from_iter(shape.iter().map(|&size| size as u64)))
        .writer(Vec::new())
        .write_header_only()
        .map_err(|error| refuse(error.to_string()))
}

/// Lets the file system place the data in one go, which halves the time of a save on ext4. It is
/// only advice: the write reports any lack of room.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn reserve(file: &File, bytes: usize) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes as u64);
}

fn type_code(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        DType::Bool => "b1",
        DType::U8 => "u1",
        DType::I8 => "i1",
        DType::U16 => "u2",
        DType::I16 => "i2",
        DType::I32 => "i4",
        DType::I64 => "i8",
        DType::F16 => "f2",
        DType::F32 => "f4",
        DType::F64 => "f8",
        DType::ComplexF32 => "c8",
        DType::ComplexF64 => "c16",
        _ => return None,
    })
}

/// The layout, the dtype, and whether the bytes of each element are reversed.
fn read_header(file: &mut File) -> io::Result<(Layout, DType, bool)> {
    let invalid = |reason: String| io::Error::new(io::ErrorKind::InvalidData, reason);
    let header = NpyHeader::from_reader(&mut *file).map_err(|error| match error.kind() {
        // The parser's own message can quote the file over several lines.
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => invalid(format!(
            "not a .npy file: {}",
            error.to_string().lines().next().unwrap_or_default()
        )),
        _ => error,
    })?;

    let unsupported = || invalid(format!("dtype {} is not supported", header.dtype().descr()));
    let npyz::DType::Plain(type_str) = header.dtype() else { return Err(unsupported()) };
    let code = format!("{}{}", type_str.type_char(), type_str.size_field());
    let dtype = *DType::ALL
        .iter()
        .find(|&&dtype| type_code(dtype) == Some(&code))
        .ok_or_else(unsupported)?;
    let is_swapped =
        ![Endianness::of_machine(), Endianness::Irrelevant].contains(&type_str.endianness());

    let shape: Vec<usize> =
        header.shape().iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    if header.order() == Order::Fortran {
        axes.reverse();
    }
    let layout = (DimOrder::new(&axes).and_then(|order| Layout::with_dim_order(&shape, &order)))
        .map_err(|error| invalid(error.to_string()))?;

    let needed = (layout.element_count() * dtype.size()) as u64;
    let present = file.metadata()?.len().saturating_sub(file.stream_position()?);
    if present < needed {
        return Err(invalid(format!(
            "the file is cut short: shape {shape:?} needs {needed} bytes, and it has {present}"
        )));
    }
    Ok((layout, dtype, is_swapped))
}
