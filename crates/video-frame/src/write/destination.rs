//! Where a file goes once it is complete.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use core_types::internal::{AtomicFile, check_writable, write_atomically};

/// Where a video or sound is written. Nothing arrives there until the file is complete.
///
/// A string or a path converts to a file on disk, whose extension picks the container.
pub struct Destination {
    target: Target,
    extension: String,
}

enum Target {
    Path(PathBuf),
    Bytes,
    Writer(Box<dyn Write + Send>),
}

impl Destination {
    /// A file on disk. An existing file stays intact until the new one replaces it.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let extension = path.extension().unwrap_or_default().to_string_lossy().into();
        Self { target: Target::Path(path), extension }
    }

    /// The bytes that `finish` returns. `format` is an extension, such as `mp4`.
    pub fn bytes(format: &str) -> Self {
        Self { target: Target::Bytes, extension: format.into() }
    }

    /// Any writer, which need not be seekable. The file is kept in the temporary folder until it is
    /// complete.
    pub fn writer(writer: impl Write + Send + 'static, format: &str) -> Self {
        Self { target: Target::Writer(Box::new(writer)), extension: format.into() }
    }

    /// Uses the container for this extension, regardless of the path's own extension.
    #[must_use]
    pub fn format(self, format: &str) -> Self {
        Self { extension: format.into(), ..self }
    }

    pub(super) fn extension(&self) -> &str {
        &self.extension
    }

    pub(super) fn as_path(&self) -> Option<&Path> {
        if let Target::Path(path) = &self.target { Some(path) } else { None }
    }

    pub(super) fn open(self) -> io::Result<Draft> {
        if let Target::Path(path) = &self.target {
            if let Some(file) = AtomicFile::create(path)? {
                return Ok(Draft::InPlace(file));
            }
            check_writable(path)?;
        }
        Ok(Draft::Elsewhere(tempfile::tempfile()?, self))
    }
}

impl<T: AsRef<Path> + ?Sized> From<&T> for Destination {
    fn from(path: &T) -> Self {
        Self::path(path.as_ref())
    }
}

impl From<PathBuf> for Destination {
    fn from(path: PathBuf) -> Self {
        Self::path(path)
    }
}

/// The name in errors.
impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Path(path) => path.display().fmt(formatter),
            Target::Bytes => formatter.write_str("<bytes>"),
            Target::Writer(_) => formatter.write_str("<writer>"),
        }
    }
}

impl fmt::Debug for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Destination({})", self.to_string().escape_debug())
    }
}

/// The temporary file that is being written. It is seekable, as muxers need, and dropping it leaves
/// nothing behind.
pub(super) enum Draft {
    InPlace(AtomicFile),
    /// A temporary file that is copied to the destination at the end.
    Elsewhere(File, Destination),
}

impl Draft {
    pub(super) fn file(&self) -> io::Result<File> {
        match self {
            Self::InPlace(draft) => draft.file().try_clone(),
            Self::Elsewhere(file, _) => file.try_clone(),
        }
    }

    /// A folder for other temporary files, on the same disk.
    pub(super) fn folder(&self) -> PathBuf {
        match self {
            Self::InPlace(draft) => draft.folder().into(),
            Self::Elsewhere(..) => env::temp_dir(),
        }
    }

    /// Moves or copies the file to its destination. For [`Destination::bytes`], it returns the
    /// bytes.
    pub(super) fn publish(self) -> io::Result<Option<Vec<u8>>> {
        let (mut file, destination) = match self {
            Self::InPlace(draft) => return draft.publish().map(|()| None),
            Self::Elsewhere(file, destination) => (file, destination),
        };
        file.rewind()?;
        match destination.target {
            Target::Path(pipe) => {
                write_atomically(&pipe, |pipe| io::copy(&mut file, pipe).map(drop))?
            }
            Target::Writer(mut writer) => {
                io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut writer)?;
                writer.flush()?;
            }
            Target::Bytes => {
                let mut bytes = Vec::new();
                return file.read_to_end(&mut bytes).map(|_| Some(bytes));
            }
        }
        Ok(None)
    }
}
