//! The bytes of a model's files, and constants that are parts of them.

use std::fs::{File, Metadata};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io};

use core_types::{Buffer, DType, Error, Queue, Result};
use memmap2::Mmap;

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
                "it was overwritten or touched after the model was loaded; load it again",
            )),
        };
        check().map_err(|cause| Error::File { path: path.clone(), cause })
    }

    /// Lets the system take back the pages of the file that were read, so that weights do not stay
    /// in memory beside their packed copies. A later read brings them back.
    pub(crate) fn release_pages(&self) {
        #[cfg(unix)]
        if let Source::Mapped { map, .. } = &*self.source {
            // SAFETY: the mapping is shared and never written, so its contents stay the same.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }

    /// The path of its file, if that is mapped.
    pub(crate) fn path(&self) -> Option<&Path> {
        match &*self.source {
            Source::Mapped { path, .. } => Some(path),
            Source::Owned(_) => None,
        }
    }

    /// These elements in a read-only buffer. On the CPU it is the same memory, if that is aligned.
    pub(crate) fn to_buffer(&self, dtype: DType, queue: &Queue) -> Result<Buffer> {
        let upload = |bytes: &[u8]| {
            let buffer = queue.allocate(bytes.len())?;
            queue.upload(bytes, &buffer).map(|_| buffer)
        };
        let is_aligned = self.as_ptr().addr().is_multiple_of(dtype.size());
        let buffer = if dtype == DType::Bool {
            // Kernels rely on each `bool` being 0 or 1, and a file may hold any byte.
            upload(&Vec::from_iter(self.iter().map(|&byte| u8::from(byte != 0))))?
        } else if queue.device().is_cpu() && is_aligned && !self.is_empty() {
            // SAFETY: the buffer keeps the bytes alive, and is read-only before any use.
            unsafe { Buffer::from_host_memory(NonNull::from(&**self), self.clone()) }
                .with_queue(queue)?
        } else {
            upload(self)?
        };
        buffer.make_read_only();
        Ok(buffer)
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
