//! Paths, URLs, bytes and file objects.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyString};
use video_frame::Source;

use crate::arguments::parameter;

/// What `_sources.py` gives: a URL as a string, bytes, a path object, or a file object.
pub(crate) struct GivenSource(pub(super) Source);

parameter!(GivenSource, |object| {
    Ok(Self(if let Ok(url) = object.cast::<PyString>() {
        Source::url(url.to_str()?)
    } else if object.is_instance_of::<PyBytes>() {
        Source::bytes(object.extract::<PyBackedBytes>()?)
    } else if object.hasattr("read")? && object.hasattr("seek")? {
        Source::reader(FileObject(object.to_owned().unbind()))
    } else {
        Source::path(object.extract::<PathBuf>()?)
    }))
});

pub(super) fn needs_the_gil(source: &Source) -> bool {
    source.as_path().is_none() && source.as_url().is_none() && source.as_bytes().is_none()
}

struct FileObject(Py<PyAny>);

impl FileObject {
    fn call<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        let outcome = Python::try_attach(|py| Ok(work(self.0.bind(py))?));
        outcome.unwrap_or_else(|| Err(io::Error::other("Python is shutting down")))
    }
}

impl Read for FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.call(|file| {
            let bytes = file.call_method1("read", (buffer.len(),))?.extract::<PyBackedBytes>().ok();
            let bytes = bytes.filter(|bytes| bytes.len() <= buffer.len()).ok_or_else(|| {
                PyTypeError::new_err("read(n) must give at most n bytes; open the file with 'rb'")
            })?;
            buffer[..bytes.len()].copy_from_slice(&bytes);
            Ok(bytes.len())
        })
    }
}

impl Seek for FileObject {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.call(|file| {
            let reached = match position {
                SeekFrom::Start(offset) => file.call_method1("seek", (offset, 0)),
                SeekFrom::Current(offset) => file.call_method1("seek", (offset, 1)),
                SeekFrom::End(offset) => file.call_method1("seek", (offset, 2)),
            }?;
            // `mmap` and some others return nothing.
            if reached.is_none() { file.call_method0("tell")? } else { reached }.extract()
        })
    }
}
