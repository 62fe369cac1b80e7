//! Writing a file completely or not at all.
//!
//! The data goes to an unnamed temporary file (`O_TMPFILE`), which the system removes however the
//! process ends. Only when it is complete and flushed does it get a name. Some file systems, such
//! as NFS, have no such files. There the temporary file has a hidden name, and the next write to
//! the same path removes any that a killed process left behind.

use std::fs::{self, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{io, mem};

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64;

use crate::host::process_local::ProcessLocal;
use crate::host::sync::lock;

/// As many symbolic links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The temporary files that have a name, and so must be removed if the process is interrupted.
static UNFINISHED: ProcessLocal<Mutex<Vec<PathBuf>>> = ProcessLocal::new();

/// Lets `write` fill a temporary file, which is flushed to the disk and then takes the place of
/// `path`. On any failure an older file stays as it was. A symbolic link is followed, and a pipe or
/// a device is written directly.
///
/// # Errors
/// Those of `write`, and of making, flushing and renaming the file.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let Some(mut temporary) = AtomicFile::create(path)? else {
        return write(&mut File::create(path)?);
    };
    write(&mut temporary.file)?;
    temporary.publish()
}

/// Checks that [`write_atomically`] could start, so that a long job can fail before it begins. It
/// changes nothing.
///
/// # Errors
/// If the folder is missing or cannot be written, or `path` is itself a folder.
pub fn check_writable(path: &Path) -> io::Result<()> {
    match existing_file(path)? {
        // Opening a pipe would wait for its reader, and closing it would end that reader's input.
        Some(older) if !older.is_file() => Ok(rustix::fs::access(path, Access::WRITE_OK)?),
        _ => AtomicFile::new(follow_links(path)?).map(drop),
    }
}

/// Removes the temporary files, and blocks every other write before it can name a file. The process
/// must exit right afterwards.
pub fn abandon_writes() {
    let unfinished = lock(UNFINISHED.get());
    unfinished.iter().for_each(|name| drop(fs::remove_file(name)));
    mem::forget(unfinished);
}

fn existing_file(path: &Path) -> io::Result<Option<fs::Metadata>> {
    match fs::metadata(path) {
        Ok(older) if older.is_dir() => Err(Errno::ISDIR.into()),
        Ok(older) => Ok(Some(older)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The absolute path that `path` leads to, which need not exist.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path = folder_of(&path).join(target);
    }
    Err(Errno::LOOP.into())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A file that is being written. It holds a file lock, which tells other processes that its writer
/// is still running. Dropping it leaves nothing behind.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    target: PathBuf,
    name: Option<PathBuf>,
}

impl AtomicFile {
    /// Starts the file that will take the place of `path`; returns `None` if `path` is a pipe or a
    /// device.
    ///
    /// # Errors
    /// As for [`check_writable`].
    pub fn create(path: &Path) -> io::Result<Option<Self>> {
        let older = existing_file(path)?;
        if older.as_ref().is_some_and(|older| !older.is_file()) {
            return Ok(None);
        }
        let temporary = Self::new(follow_links(path)?)?;
        if let Some(older) = older {
            // Some file systems have no permissions to keep.
            let _ = temporary.file.set_permissions(older.permissions());
        }
        Ok(Some(temporary))
    }

    /// The temporary file. It can be written, but not read.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The folder in which the finished file will appear.
    pub fn folder(&self) -> &Path {
        folder_of(&self.target)
    }

    fn new(target: PathBuf) -> io::Result<Self> {
        let Some(file) = unnamed_file(folder_of(&target)) else { return Self::named(target) };
        // Failure is harmless: on a file system without locks, `remove_if_abandoned` removes
        // nothing either.
        let _ = file.try_lock();
        Ok(Self { file, target, name: None })
    }

    fn named(target: PathBuf) -> io::Result<Self> {
        let mut unfinished = lock(UNFINISHED.get());
        let (name, file) = claim_hidden_name(&target, |name| {
            let file = File::create_new(name)?;
            // Until it is locked, another writer may mistake it for an abandoned file and remove
            // it.
            let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            if is_taken || !is_named(&file, name) { Err(Errno::EXIST.into()) } else { Ok(file) }
        })?;
        unfinished.push(name.clone());
        Ok(Self { file, target, name: Some(name) })
    }

    /// Flushes the file to the disk, and gives it its final name.
    ///
    /// # Errors
    /// If either fails. An older file then stays as it was.
    pub fn publish(mut self) -> io::Result<()> {
        flush(&self.file)?;
        self.move_into_place()?;
        // The new name survives a power cut only once the folder is flushed too. A folder may be
        // writable without being readable.
        File::open(folder_of(&self.target)).map_or(Ok(()), |folder| flush(&folder))
    }

    fn move_into_place(&mut self) -> io::Result<()> {
        let mut unfinished = lock(UNFINISHED.get());
        let name = match &self.name {
            Some(name) => name,
            None => match link(&self.file, &self.target) {
                // `linkat` cannot replace a file, so the file is linked under a hidden name and
                // then renamed.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    let (name, ()) =
                        claim_hidden_name(&self.target, |name| link(&self.file, name))?;
                    self.name.insert(name)
                }
                outcome => return outcome,
            },
        };
        fs::rename(name, &self.target)?;
        unfinished.retain(|other| other != name);
        self.name = None;
        Ok(())
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let mut unfinished = lock(UNFINISHED.get());
            unfinished.retain(|other| other != name);
            let _ = fs::remove_file(name);
        }
        // A child that was forked meanwhile shares the lock, and would keep it after we close the
        // file.
        let _ = self.file.unlock();
    }
}

/// `None` if the file system has no unnamed files, or there is no `/proc` to name one through.
#[cfg(target_os = "linux")]
fn unnamed_file(folder: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
    descriptor_path(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn unnamed_file(_: &Path) -> Option<File> {
    None
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

fn link(unnamed: &File, name: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, descriptor_path(unnamed), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// Lets `create` make a file under the first free hidden name for `target`. The names are
/// predictable so that leftovers are found without listing a folder that may be huge.
fn claim_hidden_name<T>(
    target: &Path,
    mut create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(PathBuf, T)> {
    let hash = xxh3_64(target.file_name().unwrap_or_default().as_bytes());
    for slot in 0..=u16::MAX {
        let name = folder_of(target).join(format!(".framestride-{hash:016x}-{slot}.partial"));
        remove_if_abandoned(&name);
        match create(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|made| (name, made)),
        }
    }
    Err(Errno::EXIST.into())
}

fn remove_if_abandoned(name: &Path) {
    // NFS locks only files that are open for writing.
    let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::open(name, flags, Mode::empty()).map(File::from)
        && file.try_lock().is_ok()
        && is_named(&file, name)
    {
        let _ = fs::remove_file(name);
    }
}

fn is_named(file: &File, name: &Path) -> bool {
    let identity = |of: io::Result<fs::Metadata>| of.ok().map(|of| (of.dev(), of.ino()));
    identity(fs::symlink_metadata(name))
        .is_some_and(|named| Some(named) == identity(file.metadata()))
}

/// Calls `fsync`. A file system that does not support it is not treated as an error.
fn flush(file: &File) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    file.sync_all().or_else(|error| {
        if matches!(error.kind(), InvalidInput | Unsupported) { Ok(()) } else { Err(error) }
    })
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

    #[test]
    fn a_link_to_a_file_that_is_yet_to_be_made_is_followed() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        symlink("new", &link).unwrap();
        check_writable(&link).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        write_atomically(&link, |file| file.write_all(b"newer")).unwrap();
        assert_eq!(fs::read(folder.path().join("new")).unwrap(), b"newer");
    }

    #[test]
    fn a_named_temporary_file_is_removed_by_the_next_write_only_if_its_writer_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("out");
        let files = || fs::read_dir(folder.path()).unwrap().count();
        claim_hidden_name(&target, |name| fs::write(name, "left by a killed process")).unwrap();
        let mut temporaries = [(); 2].map(|()| AtomicFile::named(target.clone()).unwrap());
        assert_eq!(files(), 2);
        temporaries[0].file.write_all(b"first").unwrap();
        let [first, second] = temporaries;
        first.publish().unwrap();
        drop(second);
        assert_eq!((files(), fs::read(&target).unwrap()), (1, b"first".to_vec()));
    }
}
