//! Where a file's bytes come from.

mod http;
mod media;
mod playlist;
mod url;

pub(crate) use media::{Media, ReadAt};
pub(crate) use playlist::{Playlist, PlaylistKind};

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, process};

/// A media file: on disk, on the network, in memory, or behind a reader. Clones share it.
///
/// A string or a path converts to a file on disk, and is never interpreted as a URL or a pattern.
/// Only [`Source::url`] uses the network.
#[derive(Clone)]
pub struct Source(Arc<Origin>);

enum Origin {
    Path(PathBuf),
    Url(String),
    Images(Vec<Source>),
    Bytes(Box<dyn AsRef<[u8]> + Send + Sync>),
    Reader {
        reader: Mutex<Box<dyn ReadSeek>>,
        /// The ID of the only process that may use it.
        process: u32,
    },
}

trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

impl Source {
    /// A file on disk.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Origin::Path(path.into())))
    }

    /// A file, an HLS playlist or a DASH manifest under an `http` or `https` URL. Certificates are
    /// verified against the system's roots.
    ///
    /// Other schemes go to FFmpeg's protocols, except those that use TLS. Such a URL must give the
    /// same bytes each time.
    pub fn url(url: impl Into<String>) -> Self {
        Self(Arc::new(Origin::Url(url.into())))
    }

    /// A whole file in memory, which is not copied.
    pub fn bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Origin::Bytes(Box::new(bytes))))
    }

    /// A whole file, starting at position 0 of `reader`. Threads access the reader one at a time.
    /// In a forked child, reading it is an error, because the processes might share its position.
    pub fn reader(reader: impl Read + Seek + Send + 'static) -> Self {
        Self(Arc::new(Origin::Reader {
            reader: Mutex::new(Box::new(reader)),
            process: process::id(),
        }))
    }

    /// Images that are the frames of a video. If all are paths, they are put in natural order, in
    /// which `9.png` comes before `10.png`. The path of a folder of images opens in the same way.
    pub fn images(images: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self(Arc::new(Origin::Images(images.into_iter().map(Into::into).collect())))
    }

    pub(crate) fn as_images(&self) -> Option<&[Self]> {
        if let Origin::Images(images) = &*self.0 { Some(images) } else { None }
    }

    /// The path, if this is a file on disk.
    pub fn as_path(&self) -> Option<&Path> {
        if let Origin::Path(path) = &*self.0 { Some(path) } else { None }
    }

    /// The URL, if this is one.
    pub fn as_url(&self) -> Option<&str> {
        if let Origin::Url(url) = &*self.0 { Some(url) } else { None }
    }

    /// The bytes, if they are in memory.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Origin::Bytes(bytes) = &*self.0 { Some((**bytes).as_ref()) } else { None }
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

/// The name in errors. A URL is shown without its password and its query, which may be secret.
impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Origin::Path(path) => path.display().fmt(formatter),
            Origin::Url(url) => url::without_secrets(url).fmt(formatter),
            Origin::Images(images) => write!(formatter, "<{} images>", images.len()),
            Origin::Bytes(_) => formatter.write_str("<bytes>"),
            Origin::Reader { .. } => formatter.write_str("<reader>"),
        }
    }
}

/// The name in logs, with control characters escaped.
impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Source({})", self.to_string().escape_debug())
    }
}
