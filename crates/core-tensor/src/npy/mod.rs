//! NumPy's `.npy` files.

mod header;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use core_types::internal::write_atomically;
use core_types::{DType, Error, Queue, Result};

pub use self::header::npy_header;
use self::header::{Header, invalid};
use crate::Tensor;

impl Tensor {
    /// Reads a `.npy` file of either byte order. A file in Fortran order gives a tensor with
    /// column-major strides. `uint32` and `uint64` become `i64`.
    ///
    /// # Errors
    /// If the file cannot be read, is cut short, is not a `.npy` file, or has values that no
    /// [`DType`] holds.
    pub fn load_npy(path: impl AsRef<Path>, queue: &Queue) -> Result<Self> {
        let (tensor, is_unsigned) = read(path.as_ref())?;
        match tensor.dtype() {
            _ if !is_unsigned => tensor,
            DType::I32 => tensor.cast(DType::I64)?.and(u32::MAX)?,
            _ if tensor.layout().is_empty() || tensor.min(..)?.to_vec::<i64>()?[0] >= 0 => tensor,
            _ => {
                let cause = invalid("it has a uint64 of 2^63 or more, which no dtype holds");
                return Err(Error::File { path: path.as_ref().into(), cause });
            }
        }
        .to(queue)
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

/// As [`Tensor::load_npy`], but integers and bools become `f64`, as for NumPy's transforms.
///
/// # Errors
/// If the file cannot be read, is cut short, or is not a `.npy` file of numbers.
pub fn load_npy_as_floats(path: &Path, queue: &Queue) -> Result<Tensor> {
    let (tensor, is_unsigned) = read(path)?;
    if tensor.dtype().real().is_float() {
        return tensor.to(queue);
    }
    let mut floats = tensor.cast(DType::F64)?;
    if is_unsigned {
        let wrapped = 256_f64.powi(tensor.dtype().size() as i32);
        floats = floats.lt(0.0)?.where_cond(&floats.add(wrapped)?, &floats)?;
    }
    floats.to(queue)
}

/// A tensor on the CPU, and whether its signed dtype holds the bits of an unsigned one.
fn read(path: &Path) -> Result<(Tensor, bool)> {
    let failed = |cause| Error::File { path: path.into(), cause };
    let mut file = File::open(path).map_err(failed)?;
    let header = Header::read(&mut file).map_err(failed)?;
    check_length(&mut file, &header).map_err(failed)?;

    let tensor = Tensor::allocate(header.layout, header.dtype, &Queue::cpu())?;
    let mut bytes = tensor.buffer().write()?;
    file.read_exact(&mut bytes).map_err(failed)?;
    if header.is_swapped {
        bytes.chunks_exact_mut(header.dtype.real().size()).for_each(<[u8]>::reverse);
    }
    drop(bytes);
    Ok((tensor, header.is_unsigned))
}

fn check_length(file: &mut File, Header { layout, dtype, .. }: &Header) -> io::Result<()> {
    let (metadata, needed) = (file.metadata()?, (layout.element_count() * dtype.size()) as u64);
    // The length of a pipe is not known in advance.
    if !metadata.is_file() {
        return Ok(());
    }
    match metadata.len().saturating_sub(file.stream_position()?) {
        present if present < needed => Err(invalid(format!(
            "the file is cut short: shape {:?} needs {needed} bytes, and it has {present}",
            layout.shape()
        ))),
        _ => Ok(()),
    }
}

/// Preallocates the file, which halves the time of a save on ext4. A failure is ignored, since the
/// write reports any lack of room.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn reserve(file: &File, bytes: usize) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes as u64);
}
