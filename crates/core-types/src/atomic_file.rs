//! Writing a file completely or not at all.

use std::fs::File;
use std::io;
use std::path::Path;

/// Lets `write` fill a temporary file, which then takes the place of `path`. On any failure an
/// older file stays as it was.
///
/// # Errors
/// Those of `write`, and of making and renaming the file.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Opened here, so that it gets an ordinary file's permissions and errors omit its name.
    let mut file = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    write(file.as_file_mut())?;
    file.persist(path)?;
    Ok(())
}
