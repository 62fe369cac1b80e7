//! Paths, URLs, bytes and file objects.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyString, PyTuple};
use video_frame::Source;

use crate::arguments::parameter;
use crate::shutdown::{self, Owned};

/// A source as `_sources.py` resolves it: a URL as a string, bytes, a path object, a
/// `PositionalFile`, or a tuple of those, which is an image sequence.
pub(crate) struct GivenSource(pub(super) Source);

parameter!(GivenSource, "Resolved", |object| {
    Ok(Self(if let Ok(url) = object.cast::<PyString>() {
        Source::url(url.to_str()?)
    } else if object.is_instance_of::<PyBytes>() {
        Source::bytes(object.extract::<PyBackedBytes>()?)
    } else if object.is_instance_of::<PyTuple>() {
        Source::images(object.extract::<Vec<Self>>()?.into_iter().map(|image| image.0))
    } else if object.hasattr("read_at")? {
        Source::reader(FileObject { file: Owned::new(object.to_owned()), position: 0 })
    } else {
        // `pathlib` implements `__fspath__` in Python, so the call must be safe at shutdown.
        let path = shutdown::call(&object.getattr("__fspath__")?, ())?;
        Source::path(path.extract::<PathBuf>()?)
    }))
});

pub(super) fn needs_the_gil(source: &Source) -> bool {
    source.as_path().is_none() && source.as_url().is_none() && source.as_bytes().is_none()
}

/// A `PositionalFile` of `_sources.py`.
struct FileObject {
    file: Owned,
    position: u64,
}

impl FileObject {
    fn attach<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        let outcome = Python::try_attach(|py| Ok(work(self.file.bind(py))?));
        outcome.unwrap_or_else(|| Err(io::Error::other("Python is shutting down")))
    }
}

impl Read for FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.attach(|file| {
            let bytes = shutdown::call(&file.getattr("read_at")?, (buffer.len(), self.position))?;
            let bytes = bytes.extract::<PyBackedBytes>().ok();
            let bytes = bytes.filter(|bytes| bytes.len() <= buffer.len()).ok_or_else(|| {
                PyTypeError::new_err("read(n) must give at most n bytes; open the file with 'rb'")
            })?;
            buffer[..bytes.len()].copy_from_slice(&bytes);
            Ok(bytes.len())
        })?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileObject {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        let (origin, offset) = match position {
            SeekFrom::Start(position) => (position, 0),
            SeekFrom::Current(offset) => (self.position, offset),
            SeekFrom::End(offset) => {
                (self.attach(|file| shutdown::call(&file.getattr("size")?, ())?.extract())?, offset)
            }
        };
        self.position = origin.checked_add_signed(offset).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
