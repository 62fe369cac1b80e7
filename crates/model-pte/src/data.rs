//! The bytes of a model's files, and constants that are parts of them.

use std::fs::{File, Metadata};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io};

use core_tensor::Tensor;
use core_types::{Buffer, DType, Error, Layout, Queue, Result};
use memmap2::Mmap;

use crate::method::Declared;

/// Some bytes of a mapped file or of a vector, which this keeps alive.
#[derive(Clone)]
pub(crate) struct Data {
    source: Arc<Source>,
    range: Range<usize>,
}

enum Source {
    Mapped { map: Mmap, file: File, path: PathBuf, opened: Metadata },
    Owned(Vec<u8>),
}

impl Data {
    /// Maps a whole file. One that cannot be mapped, such as a pipe, is read.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = File::open(path)?;
            let opened = file.metadata()?;
            if !opened.is_file() {
                let mut bytes = Vec::new();
                return io::Read::read_to_end(&mut file, &mut bytes).map(|_| Self::from(bytes));
            }
            // SAFETY: the mapping is only read, and `check_unchanged` runs before each use of a model.
            let map = unsafe { Mmap::map(&file) }?;
            let range = 0..map.len();
            let source = Arc::new(Source::Mapped { map, file, path: path.into(), opened });
            Ok(Self { source, range })
        };
        open().map_err(|cause| Error::File { path: path.into(), cause })
    }

    /// `len` of these bytes from `start` on, if there are that many.
    pub(crate) fn slice(&self, start: usize, len: usize) -> Option<Self> {
        let end = start.checked_add(len).filter(|&end| end <= self.len())?;
        let range = self.range.start + start..self.range.start + end;
        Some(Self { source: self.source.clone(), range })
    }

    /// The data of which `part` is the bytes.
    ///
    /// # Panics
    /// If `part` is not empty, and is not within these bytes.
    pub(crate) fn part(&self, part: &[u8]) -> Self {
        let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - self.as_ptr().addr() };
        self.slice(start, part.len()).expect("the part is within the data")
    }

    /// Fails if the file was written after it was mapped. Reading the mapping would then give other
    /// weights, or end the process. Replacing the file by a rename does no harm.
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        let Source::Mapped { file, path, opened, .. } = &*self.source else { return Ok(()) };
        let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        let check = || match stamp(&file.metadata()?) == stamp(opened) {
            true => Ok(()),
            false => Err(io::Error::other(
                "it was overwritten after the model was loaded; load it again",
            )),
        };
        check().map_err(|cause| Error::File { path: path.clone(), cause })
    }

    /// These bytes as a tensor. On the CPU it is a read-only view of them, if they are aligned.
    pub(crate) fn to_tensor(&self, declared: &Declared, queue: &Queue) -> Result<Tensor> {
        let Declared { dtype, shape, dim_order, .. } = declared;
        let layout = Layout::with_dim_order(shape, dim_order)?;
        let is_aligned = self.as_ptr().addr().is_multiple_of(dtype.size());
        let buffer = if *dtype == DType::Bool {
            // Kernels rely on each `bool` being 0 or 1, and a file may hold any byte.
            let bytes = Vec::from_iter(self.iter().map(|&byte| u8::from(byte != 0)));
            Tensor::from_slice(&bytes, &[bytes.len()], queue)?.buffer().clone()
        } else if queue.device().is_cpu() && is_aligned && !self.is_empty() {
            // SAFETY: the buffer keeps the bytes alive, and is read-only before any use.
            let buffer = unsafe { Buffer::from_host_memory(NonNull::from(&**self), self.clone()) };
            buffer.make_read_only();
            buffer.with_queue(queue)?
        } else {
            Tensor::from_slice(self, &[self.len()], queue)?.buffer().clone()
        };
        Tensor::from_buffer(buffer, *dtype, layout)
    }
}

impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len(), source: Arc::new(Source::Owned(bytes)) }
    }
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.source {
            Source::Mapped { map, .. } => &map[self.range.clone()],
            Source::Owned(bytes) => &bytes[self.range.clone()],
        }
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Data({} bytes)", self.len())
    }
}
