//! The errors of pictures.

/// Why an image could not be read.
#[derive(Debug, thiserror::Error)]
pub enum PictureError {
    /// The bytes are damaged, cut short, or of an unknown kind.
    #[error("{0}")]
    Unreadable(String),
    /// The format does not fit this picture, as when a crop is larger.
    #[error("{0}")]
    Unfit(String),
    /// A limit was exceeded, the format is invalid, or the device failed.
    #[error(transparent)]
    Tensor(#[from] core_types::Error),
}

impl PictureError {
    pub(crate) fn unreadable(reason: impl ToString) -> Self {
        Self::Unreadable(reason.to_string())
    }
}
