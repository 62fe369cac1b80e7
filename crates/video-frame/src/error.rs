//! The errors of reading video.

use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a video or a frame could not be read. Each message is complete, and one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of a variant describes its fields")]
pub enum Error {
    /// The file could not be opened or read.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },

    /// The file holds no video that can be read.
    #[error("{}: not a readable video: {reason}", path.display())]
    NotVideo { path: PathBuf, reason: String },

    /// An index is at or beyond the number of frames.
    #[error("{}: frame {index} is out of range: the video has {num_frames} frames", path.display())]
    FrameOutOfRange { path: PathBuf, index: usize, num_frames: usize },

    /// The frame, or a picture that it is predicted from, is damaged or of an unsupported kind.
    #[error("{}: frame {index} cannot be decoded: {reason}", path.display())]
    Frame { path: PathBuf, index: usize, reason: String },

    /// The format or the destination was refused, or the device failed.
    #[error(transparent)]
    Tensor(#[from] core_types::Error),
}

/// A problem with a file, found by code that does not know the file's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Content(String),
}

impl Fault {
    pub(crate) fn content(reason: impl Into<String>) -> Self {
        Self::Content(reason.into())
    }

    pub(crate) fn in_file(self, path: &Path) -> Error {
        match self {
            Self::Io(cause) => Error::File { path: path.into(), cause },
            Self::Content(reason) => Error::NotVideo { path: path.into(), reason },
        }
    }
}

impl From<ffmpeg_next::Error> for Fault {
    fn from(error: ffmpeg_next::Error) -> Self {
        Self::Content(error.to_string().to_lowercase())
    }
}
