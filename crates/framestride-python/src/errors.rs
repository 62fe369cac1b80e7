//! Converting our errors to the exception types that Python users expect.

use std::io;

use core_types::{DType, Error};
use pyo3::exceptions::{
    PyIndexError, PyKeyboardInterrupt, PyMemoryError, PyOSError, PyRuntimeError, PyTypeError,
    PyValueError,
};
use pyo3::prelude::*;
use video_frame::ErrorKind;

pub(crate) trait Raise {
    fn exception(self) -> PyErr;
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Raise> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(Raise::exception)
    }
}

impl Raise for Error {
    fn exception(self) -> PyErr {
        let message = match self {
            // These quote paths and names from files, which must stay as they are.
            Self::File { .. } | Self::Compile { .. } => self.to_string(),
            _ => with_python_names(&self.to_string()),
        };
        match self {
            Self::File { cause, .. } if cause.kind() == io::ErrorKind::InvalidData => {
                PyValueError::new_err(message)
            }
            Self::File { path, cause } => os_error(path.display().to_string(), cause),
            Self::DTypeMismatch { .. } | Self::MixedDTypes { .. } => PyTypeError::new_err(message),
            Self::InvalidArgument { .. }
            | Self::ShapeMismatch { .. }
            | Self::DeviceMismatch { .. }
            | Self::LimitExceeded { .. }
            | Self::Overlap { .. } => PyValueError::new_err(message),
            Self::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Self::DeviceLost { device, .. } => {
                crate::device::forget_lost(&device);
                PyRuntimeError::new_err(message)
            }
            _ => PyRuntimeError::new_err(message),
        }
    }
}

impl Raise for video_frame::Error {
    fn exception(self) -> PyErr {
        match (self.kind(), self) {
            (_, Self::Tensor(error)) => error.exception(),
            (_, Self::Io { name, cause, .. }) => os_error(name, cause),
            (ErrorKind::OutOfRange, error) => PyIndexError::new_err(error.to_string()),
            (ErrorKind::Cancelled, _) => PyKeyboardInterrupt::new_err(()),
            (_, error) => PyValueError::new_err(error.to_string()),
        }
    }
}

fn os_error(name: String, cause: io::Error) -> PyErr {
    if let Some(number) = cause.raw_os_error() {
        // Python picks the subclass of `OSError` by the error number.
        let text = cause.to_string().replace(&format!(" (os error {number})"), "");
        PyOSError::new_err((number, text, name))
    } else if cause.get_ref().is_some_and(|inner| inner.is::<PyErr>()) {
        cause.into()
    } else {
        io::Error::new(cause.kind(), format!("{name}: {cause}")).into()
    }
}

/// The operations whose names differ between the crates and the package.
const OPERATIONS: [(&str, &str); 12] = [
    ("and", "bitwise_and"),
    ("is_nan", "isnan"),
    ("not", "bitwise_not"),
    ("or", "bitwise_or"),
    ("record", "Graph"),
    ("rem", "fmod"),
    ("replay", "Graph"),
    ("shift_left", "bitwise_left_shift"),
    ("shift_right", "bitwise_right_shift"),
    ("top_k", "topk"),
    ("where_cond", "where"),
    ("xor", "bitwise_xor"),
];

/// The message with the Python package's names for operations and dtypes.
fn with_python_names(message: &str) -> String {
    let translate = |(at, word): (usize, &str)| {
        let name = word.trim_end_matches([',', ';', ':']);
        let operation = OPERATIONS.iter().find(|(ours, _)| at == 0 && *ours == name);
        let dtype = DType::ALL.iter().find(|dtype| dtype.name() == name);
        let python = operation.map(|names| names.1).or(dtype.map(|dtype| dtype.python_name()));
        word.replacen(name, python.unwrap_or(name), 1)
    };
    let message = Vec::from_iter(message.split(' ').enumerate().map(translate)).join(" ");
    DType::ALL.iter().fold(message, |message, &dtype| {
        message.replace(&format!("DType::{dtype:?})"), &format!("{:?})", dtype.python_name()))
    })
}
