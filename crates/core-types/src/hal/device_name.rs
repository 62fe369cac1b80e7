//! The names by which users choose a device, such as `cpu`, `vulkan` or `cuda:1`.

use std::fmt;

use crate::{Error, Result};

/// A backend's name, and perhaps an ordinal. Without one it means the backend's default device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceName {
    /// In lower case. It need not be the name of any backend.
    pub backend: String,
    /// The number after the colon.
    pub ordinal: Option<usize>,
}

impl DeviceName {
    /// Reads `BACKEND` or `BACKEND:N`, in either case. Returns `None` if `N` is not a number.
    pub fn parse(text: &str) -> Option<Self> {
        let (backend, ordinal) = match text.split_once(':') {
            Some((backend, ordinal)) => (backend, Some(ordinal.parse().ok()?)),
            None => (text, None),
        };
        Some(Self { backend: backend.to_ascii_lowercase(), ordinal })
    }
}

impl fmt::Display for DeviceName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.backend)?;
        self.ordinal.map_or(Ok(()), |ordinal| write!(formatter, ":{ordinal}"))
    }
}

/// Checks that `backend`, which has `count` devices and at least one, has a device `ordinal`.
/// `label` is the backend's name in prose, such as `CUDA`.
///
/// # Errors
/// [`Error::DeviceUnavailable`], which names the backend's last device.
pub fn check_ordinal(
    label: &'static str,
    backend: &str,
    ordinal: usize,
    count: usize,
) -> Result<()> {
    if ordinal < count {
        return Ok(());
    }
    let last = count.saturating_sub(1);
    let reason = format!("{backend}:{ordinal} does not exist: the last is {backend}:{last}");
    Err(Error::DeviceUnavailable { label, reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_a_backend_and_perhaps_an_ordinal() {
        let parts = |text| DeviceName::parse(text).map(|name| (name.backend, name.ordinal));
        assert_eq!(parts("cpu"), Some(("cpu".into(), None)));
        assert_eq!(parts("CUDA:12"), Some(("cuda".into(), Some(12))));
        for text in ["cuda:", "cuda:-1", "cuda:x", "cuda:0:1", "cuda:99999999999999999999"] {
            assert_eq!(parts(text), None, "{text}");
        }
        for text in ["hip", "hip:3"] {
            assert_eq!(DeviceName::parse(text).unwrap().to_string(), text);
        }
    }
}
