//! The errors of reading and writing.

use std::io;

use media_picture::PictureError;

use crate::Source;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. Each message is one self-contained line. A `name` field
/// is the file's name, as [`Source`] displays it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of a variant describes its fields")]
pub enum Error {
    /// A file could not be opened, read or written.
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    Io { name: String, cause: io::Error },

    /// The file has no readable stream of the requested kind.
    #[error("{name}: not a readable {kind}: {reason}")]
    #[non_exhaustive]
    Unreadable { name: String, kind: &'static str, reason: String },

    /// An index is at or beyond the number of frames.
    #[error("{name}: frame {index} is out of range: the video has {num_frames} frames")]
    #[non_exhaustive]
    FrameOutOfRange { name: String, index: usize, num_frames: usize },

    /// A time is before the start of the stream, or beyond its end.
    #[error("{name}: time {seconds} s is out of range: the stream lasts {duration} s")]
    #[non_exhaustive]
    TimeOutOfRange { name: String, seconds: f64, duration: f64 },

    /// The frame, or a picture that it is predicted from, is damaged or unsupported.
    #[error("{name}: frame {index} cannot be decoded: {reason}")]
    #[non_exhaustive]
    Frame { name: String, index: usize, reason: String },

    /// The sound is damaged within the requested range of time.
    #[error("{name}: the sound at {seconds:.3} s cannot be decoded: {reason}")]
    #[non_exhaustive]
    Sound { name: String, seconds: f64, reason: String },

    /// The file is truncated, and the request depends on where it ends.
    #[error(
        "{name}: the file is cut short after {seconds:.3} s, and the request depends on its end; \
         allow truncated files to use what is there"
    )]
    #[non_exhaustive]
    Truncated { name: String, seconds: f64 },

    /// A saved index is damaged, or belongs to another file or stream.
    #[error("{name}: the saved index cannot be used: {reason}")]
    #[non_exhaustive]
    StaleIndex { name: String, reason: String },

    /// The request is invalid, either in itself or for this file.
    #[error("{name}: {reason}")]
    #[non_exhaustive]
    InvalidRequest { name: String, reason: String },

    /// The file or the request exceeds a [`Limit`](crate::Limit).
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    LimitExceeded { name: String, cause: Box<core_types::Error> },

    /// The observer of [`watch`](crate::watch) asked to stop.
    #[error("cancelled")]
    Cancelled,

    /// The frame format or the destination tensor is invalid, or the device failed.
    #[error(transparent)]
    Tensor(#[from] core_types::Error),
}

/// The broad kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A frame or a time that the stream does not have.
    OutOfRange,
    /// An invalid argument.
    InvalidArgument,
    /// A file that does not exist.
    NotFound,
    /// Any other failure to read or write.
    Io,
    /// A file whose contents are damaged, or of the wrong kind.
    InvalidData,
    /// A [`Limit`](crate::Limit) was exceeded.
    LimitExceeded,
    /// The caller cancelled the work.
    Cancelled,
    /// A failure of the device, such as a lack of memory.
    Device,
}

impl Error {
    /// Which kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        use core_types::Error as Tensor;
        match self {
            Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound => {
                ErrorKind::NotFound
            }
            Self::Io { .. } => ErrorKind::Io,
            Self::FrameOutOfRange { .. } | Self::TimeOutOfRange { .. } => ErrorKind::OutOfRange,
            Self::Unreadable { .. }
            | Self::Frame { .. }
            | Self::Sound { .. }
            | Self::Truncated { .. }
            | Self::StaleIndex { .. } => ErrorKind::InvalidData,
            Self::Cancelled => ErrorKind::Cancelled,
            Self::LimitExceeded { .. } | Self::Tensor(Tensor::LimitExceeded { .. }) => {
                ErrorKind::LimitExceeded
            }
            Self::InvalidRequest { .. }
            | Self::Tensor(
                Tensor::InvalidArgument { .. }
                | Tensor::ShapeMismatch { .. }
                | Tensor::DTypeMismatch { .. }
                | Tensor::DeviceMismatch { .. }
                | Tensor::Overlap { .. }
                | Tensor::GuardHeld { .. },
            ) => ErrorKind::InvalidArgument,
            Self::Tensor(_) => ErrorKind::Device,
        }
    }

    pub(crate) fn request(source: &Source, reason: impl Into<String>) -> Self {
        Self::InvalidRequest { name: source.to_string(), reason: reason.into() }
    }
}

/// An error from code that does not know the file's name. Adding the name turns it into an
/// [`Error`].
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Content(String),
    #[error("{0}")]
    Request(String),
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Tensor(#[from] core_types::Error),
}

impl Fault {
    pub(crate) fn content(reason: impl Into<String>) -> Self {
        Self::Content(reason.into())
    }

    pub(crate) fn in_video(self, source: &Source) -> Error {
        self.in_file(source, "video")
    }

    pub(crate) fn in_image(self, source: &Source) -> Error {
        self.in_file(source, "image")
    }

    /// Adds the file's name. `kind` is what the file was expected to be, such as "video".
    pub(crate) fn in_file(self, source: &Source, kind: &'static str) -> Error {
        self.named(source.to_string(), kind)
    }

    pub(crate) fn named(self, name: String, kind: &'static str) -> Error {
        match self {
            Self::Io(cause) => Error::Io { name, cause },
            Self::Content(reason) => Error::Unreadable { name, kind, reason },
            Self::Request(reason) => Error::InvalidRequest { name, reason },
            Self::Cancelled => Error::Cancelled,
            Self::Tensor(cause @ core_types::Error::LimitExceeded { .. }) => {
                Error::LimitExceeded { name, cause: Box::new(cause) }
            }
            Self::Tensor(error) => Error::Tensor(error),
        }
    }
}

impl From<PictureError> for Fault {
    fn from(error: PictureError) -> Self {
        match error {
            PictureError::Unreadable(reason) => Self::Content(reason),
            PictureError::Unfit(reason) => Self::Request(reason),
            PictureError::Tensor(error) => Self::Tensor(error),
        }
    }
}

impl From<ffmpeg_next::Error> for Fault {
    fn from(error: ffmpeg_next::Error) -> Self {
        // FFmpeg also reports "out of memory" when a damaged file states an absurd size. If this
        // much can still be mapped, the file is at fault and not the system.
        const PLENTY: usize = 512 << 20;
        if error == crate::ffmpeg::OUT_OF_MEMORY && !core_types::internal::can_map(PLENTY) {
            return Self::Io(io::ErrorKind::OutOfMemory.into());
        }
        Self::Content(error.to_string().to_lowercase())
    }
}

/// Separates damage from fatal faults. A fault in the file's contents becomes the inner error,
/// which the caller may handle. Any other fault becomes the outer error, which ends the work.
pub(crate) fn damage_or_end<T>(outcome: Result<T, Fault>) -> Result<Result<T, Fault>, Fault> {
    match outcome {
        Ok(_) | Err(Fault::Content(_)) => Ok(outcome),
        Err(fatal) => Err(fatal),
    }
}

/// Turns a fault in the file's contents into `None`, and passes other faults on.
pub(crate) fn unless_damaged<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    damage_or_end(outcome).map(Result::ok)
}
