//! An open source, whose bytes are read by position.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process;
use std::sync::{Arc, Mutex, MutexGuard};

use core_types::internal::lock;

use super::http::HttpSource;
use super::{Origin, ReadSeek, Source, url};
use crate::error::Fault;
use crate::ffmpeg::Connection;

/// A source that is open. A file is held by its descriptor, so it may be renamed or replaced.
#[derive(Clone)]
pub(crate) struct Media {
    source: Source,
    file: Option<Arc<File>>,
    pub(super) http: Option<Arc<HttpSource>>,
}

/// Positional reads, like `pread`. They let all demuxers of a video share one descriptor, even
/// across `fork`.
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

    /// Reads several small ranges that are far apart. A piece is shorter than requested if the file
    /// ends within it.
    fn read_pieces(&mut self, pieces: &[Range<u64>]) -> Result<Vec<Vec<u8>>, Fault> {
        let read = |piece: &Range<u64>| {
            let mut bytes = vec![0; (piece.end - piece.start) as usize];
            let filled = self.fill_at(&mut bytes, piece.start)?;
            bytes.truncate(filled);
            Ok(bytes)
        };
        pieces.iter().map(read).collect()
    }

    /// Reads a whole image, playlist or segment. It fails if that has more than `most` bytes.
    fn read_all(&mut self, most: u64) -> Result<Vec<u8>, Fault> {
        let size = self.size().filter(|&size| size <= most).ok_or_else(|| {
            io::Error::other(format!("a file that is read whole has more than {most} bytes"))
        })? as usize;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(io::Error::from)?;
        bytes.resize(size, 0);
        let filled = self.fill_at(&mut bytes, 0)?;
        bytes.truncate(filled);
        Ok(bytes)
    }
}

impl ReadAt for Vec<u8> {
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        let start = usize::try_from(position).unwrap_or(usize::MAX);
        Ok(self.get(start..).unwrap_or_default().read(buffer)?)
    }

    fn size(&mut self) -> Option<u64> {
        Some(self.len() as u64)
    }
}

impl Media {
    pub(crate) fn open(source: &Source) -> Result<Self, Fault> {
        if source.as_images().is_some() {
            return Err(Fault::content("it is a list of images"));
        }
        let file = source.as_path().map(open_regular_file).transpose()?.map(Arc::new);
        let http = source.as_url().filter(|url| url::is_http(url)).map(HttpSource::open);
        Ok(Self { source: source.clone(), file, http: http.transpose()?.map(Arc::new) })
    }

    pub(crate) fn connect(&self) -> Result<Box<dyn ReadAt>, Fault> {
        Ok(match (&self.http, self.as_url()) {
            (Some(http), _) => Box::new(http.reader()),
            (None, Some(url)) => Box::new(Connection::open(url)?),
            (None, None) => Box::new(self.clone()),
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
            (_, Origin::Reader { reader, process }) => {
                let mut reader = lock_reader(reader, *process)?;
                reader.seek(SeekFrom::Start(position))?;
                // A faulty reader may report more bytes than the buffer holds.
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
            (_, Origin::Reader { reader, process }) => {
                lock_reader(reader, *process).ok()?.seek(SeekFrom::End(0)).ok()
            }
            _ => self.as_bytes().map(|bytes| bytes.len() as u64),
        }
    }
}

/// Checks the file's type before opening it, because opening a pipe would block until it has a
/// writer.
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

fn lock_reader(
    reader: &Mutex<Box<dyn ReadSeek>>,
    owner: u32,
) -> io::Result<MutexGuard<'_, Box<dyn ReadSeek>>> {
    // This check comes before the lock, which a thread of the parent may have held at the fork.
    if process::id() != owner {
        return Err(io::Error::other(
            "a reader or file object cannot be used after a fork, because the processes would \
             share its position; use a path or bytes, or open it in the child",
        ));
    }
    Ok(lock(reader))
}
