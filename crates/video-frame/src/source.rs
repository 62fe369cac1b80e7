//! Where a file's bytes come from.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, ops::Deref};

use core_types::internal::lock;

use crate::error::Fault;
use crate::ffmpeg::Connection;

/// A media file: on disk, on the network, in memory, or behind a reader. Clones share it.
///
/// A string or a path converts to a file on disk, and is never taken for a URL or a pattern. Only
/// [`Source::url`] uses the network.
#[derive(Clone)]
pub struct Source(Arc<Place>);

enum Place {
    Path(PathBuf),
    Url(String),
    Bytes(Box<dyn AsRef<[u8]> + Send + Sync>),
    Reader(Mutex<Box<dyn ReadSeek>>),
}

trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

impl Source {
    /// A file on disk.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Place::Path(path.into())))
    }

    /// Whatever FFmpeg opens under this URL. It must give the same bytes each time.
    pub fn url(url: impl Into<String>) -> Self {
        Self(Arc::new(Place::Url(url.into())))
    }

    /// A whole file in memory, which is not copied.
    pub fn bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Place::Bytes(Box::new(bytes))))
    }

    /// A whole file from position 0 of `reader`. Threads take turns with it, so it is not for use
    /// after a `fork`.
    pub fn reader(reader: impl Read + Seek + Send + 'static) -> Self {
        Self(Arc::new(Place::Reader(Mutex::new(Box::new(reader)))))
    }

    /// The path, if this is a file on disk.
    pub fn as_path(&self) -> Option<&Path> {
        if let Place::Path(path) = &*self.0 { Some(path) } else { None }
    }

    /// The URL, if this is one.
    pub fn as_url(&self) -> Option<&str> {
        if let Place::Url(url) = &*self.0 { Some(url) } else { None }
    }

    /// The bytes, if they are in memory.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Place::Bytes(bytes) = &*self.0 { Some((**bytes).as_ref()) } else { None }
    }
}

impl<T: AsRef<Path> + ?Sized> From<&T> for Source {
    fn from(path: &T) -> Self {
        Self::path(path.as_ref())
    }
}

impl From<PathBuf> for Source {
    fn from(path: PathBuf) -> Self {
        Self::path(path)
    }
}

impl From<String> for Source {
    fn from(path: String) -> Self {
        Self::path(path)
    }
}

impl From<std::ffi::OsString> for Source {
    fn from(path: std::ffi::OsString) -> Self {
        Self::path(path)
    }
}

/// The name in errors. A URL loses its password and its query, which may be secret.
impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Place::Path(path) => path.display().fmt(formatter),
            Place::Url(url) => {
                let url = url.split('?').next().unwrap_or_default();
                let Some((scheme, rest)) = url.split_once("://") else { return url.fmt(formatter) };
                let user = rest.split('/').next().and_then(|authority| authority.rfind('@'));
                write!(formatter, "{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..])
            }
            Place::Bytes(_) => formatter.write_str("<bytes>"),
            Place::Reader(_) => formatter.write_str("<reader>"),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Source({self})")
    }
}

/// A source that is open. A file is held by its descriptor, so it may be renamed or replaced.
#[derive(Clone)]
pub(crate) struct Media {
    source: Source,
    file: Option<Arc<File>>,
}

/// Bytes that are read by position. That lets all demuxers of a video share one descriptor, across
/// `fork` too.
pub(crate) trait ReadAt: Send {
    /// Returns 0 at the end.
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault>;

    fn size(&mut self) -> Option<u64>;

    /// Reads until the buffer is full, or the file ends.
    fn fill_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], position + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }
}

impl Media {
    pub(crate) fn open(source: &Source) -> Result<Self, Fault> {
        let file = source.as_path().map(open_regular_file).transpose()?.map(Arc::new);
        Ok(Self { source: source.clone(), file })
    }

    pub(crate) fn connect(&self) -> Result<Box<dyn ReadAt>, Fault> {
        Ok(match self.as_url() {
            Some(url) => Box::new(Connection::open(url)?),
            None => Box::new(self.clone()),
        })
    }
}

impl Deref for Media {
    type Target = Source;

    fn deref(&self) -> &Source {
        &self.source
    }
}

impl ReadAt for Media {
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        let mut attempt = || match (&self.file, &*self.source.0) {
            (Some(file), _) => file.read_at(buffer, position),
            (_, Place::Reader(reader)) => {
                let mut reader = lock(reader);
                reader.seek(SeekFrom::Start(position))?;
                // A reader is free to claim more than it was given room for.
                reader.read(buffer).map(|count| count.min(buffer.len()))
            }
            _ => {
                let start = usize::try_from(position).unwrap_or(usize::MAX);
                self.as_bytes().and_then(|bytes| bytes.get(start..)).unwrap_or(&[]).read(buffer)
            }
        };
        loop {
            match attempt() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    fn size(&mut self) -> Option<u64> {
        match (&self.file, &*self.source.0) {
            (Some(file), _) => file.metadata().ok().map(|metadata| metadata.len()),
            (_, Place::Reader(reader)) => lock(reader).seek(SeekFrom::End(0)).ok(),
            _ => self.as_bytes().map(|bytes| bytes.len() as u64),
        }
    }
}

/// Looks before opening, because opening a pipe would wait for its writer.
fn open_regular_file(path: &Path) -> Result<File, Fault> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        Err(io::Error::from(io::ErrorKind::IsADirectory).into())
    } else if !metadata.is_file() {
        Err(Fault::content("it is not a regular file"))
    } else {
        Ok(File::open(path)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_named_without_its_secrets() {
        let name = Source::url("https://me:secret@example.org/a@b.mp4?token=1").to_string();
        assert_eq!(name, "https://example.org/a@b.mp4");
    }
}
