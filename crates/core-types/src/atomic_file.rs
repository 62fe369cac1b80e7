//! Writing a file completely or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{io, mem};

use crate::process_local::ProcessLocal;
use crate::sync::lock;

/// The temporary files that are being written.
static UNFINISHED: ProcessLocal<Mutex<Vec<PathBuf>>> = ProcessLocal::new();

/// Lets `write` fill a temporary file, which then takes the place of `path`. On any failure an
/// older file stays as it was. A link is followed, and a pipe or a device is written directly.
///
/// # Errors
/// Those of `write`, and of making and renaming the file.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let older = fs::metadata(path).ok();
    let path = match &older {
        Some(older) if !older.is_file() => return write(&mut File::create(path)?),
        Some(_) => &fs::canonicalize(path)?,
        None => path,
    };
    let mut unfinished = lock(UNFINISHED.get());
    // Opened here, so that it gets an ordinary file's permissions and errors omit its name.
    let mut file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(path), |name| File::create_new(name))?;
    let name = file.path().to_owned();
    unfinished.push(name.clone());
    drop(unfinished);

    if let Some(older) = older {
        // Some file systems have no permissions to keep.
        let _ = file.as_file().set_permissions(older.permissions());
    }
    let written = write(file.as_file_mut());
    let mut unfinished = lock(UNFINISHED.get());
    unfinished.retain(|other| *other != name);
    written.and_then(|()| Ok(file.persist(path).map(drop)?))
}

/// Removes the temporary files, and lets no write start or finish. The process must end next.
pub fn abandon_writes() {
    let unfinished = lock(UNFINISHED.get());
    unfinished.iter().for_each(|name| drop(fs::remove_file(name)));
    mem::forget(unfinished);
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_link_stays_a_link_and_its_file_keeps_its_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let [link, private] = ["link", "private"].map(|name| folder.path().join(name));
        fs::write(&private, "older").unwrap();
        fs::set_permissions(&private, fs::Permissions::from_mode(0o600)).unwrap();
        symlink(&private, &link).unwrap();
        write_atomically(&link, |file| file.write_all(b"newer")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&private).unwrap(), b"newer");
        assert_eq!(private.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
