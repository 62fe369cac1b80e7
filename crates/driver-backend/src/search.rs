//! Finding a vendor's library.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Loads the library that `variable` names, or else the first of `candidates` that loads. The error
/// is `advice`, with why any that exists did not load.
pub fn load_first<T, E: Display>(
    variable: &str,
    candidates: impl IntoIterator<Item = PathBuf>,
    advice: &str,
    load: impl Fn(&Path) -> Result<T, E>,
) -> Result<T, String> {
    if let Some(path) = env::var_os(variable).filter(|path| !path.is_empty()) {
        return load(path.as_ref()).map_err(|error| format!("{variable}: {error}"));
    }
    let mut message = format!("{advice}, or name the library in {variable}");
    for path in candidates {
        match load(&path) {
            Ok(library) => return Ok(library),
            Err(error) if path.is_file() => message += &format!("; {}: {error}", path.display()),
            Err(_) => {}
        }
    }
    Err(message)
}
