//! The cache on disk, which keeps compiled kernels between runs.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result};

/// Part of every key, so that entries in another format are never opened.
const FORMAT: &[u8] = b"framestride cache 1";
/// The extension of the cache's entries. No other file in the folder is ever deleted.
const EXTENSION: &str = "framestride-kernel";
/// Beyond this size the least recently used entries are deleted.
const MAX_BYTES: u64 = 256 << 20;
/// An entry that has not been used for this long is deleted.
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A process trims the folder when it first stores an entry, and again after storing this much.
const BYTES_PER_TRIM: u64 = 8 << 20;

/// Deletes the compiled kernels that are kept on disk. They are compiled again when needed.
///
/// # Errors
/// If the cache's folder cannot be listed, or an entry cannot be deleted.
pub fn clear_disk_cache() -> Result<()> {
    let Some(folder) = DiskCache::for_user().folder else { return Ok(()) };
    trim(&folder, 0).map_err(|cause| Error::File { path: folder, cause })
}

/// A folder of cache entries. Any entry can be computed again, so a failure to read or write one is
/// never an error.
///
/// An entry is a checksum of its key and contents, then the contents. One that another process is
/// still writing, or that a crash cut short, fails the checksum and counts as absent. So entries are
/// neither locked nor flushed to the disk. An entry's modification time is that of its last use.
#[derive(Debug)]
pub struct DiskCache {
    folder: Option<PathBuf>,
}

impl DiskCache {
    /// The folder in `FRAMESTRIDE_CACHE_DIR`, or else `framestride` in the user's cache folder.
    /// If the variable is empty, nothing is kept.
    pub fn for_user() -> Self {
        let folder = match env::var_os("FRAMESTRIDE_CACHE_DIR") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => dirs::cache_dir().map(|folder| folder.join("framestride")),
        };
        Self { folder }
    }

    /// What was stored under `key`, unless it is absent or damaged.
    pub fn load(&self, key: &[&[u8]]) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(file_name(key));
        let entry = fs::read(&path).ok()?;
        // A cache that cannot be written can still be read, so a failure to update the time is
        // ignored.
        let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        let (checksum, contents) = entry.split_first_chunk()?;
        (u128::from_le_bytes(*checksum) == hash(key, contents)).then(|| contents.to_vec())
    }

    /// Stores `contents` under `key`, if the folder can be written.
    pub fn store(&self, key: &[&[u8]], contents: &[u8]) {
        if let Some(folder) = &self.folder
            && let Err(error) = write_entry(folder, key, contents)
        {
            tracing::debug!(folder = %folder.display(), %error, "the cache is not writable");
        }
    }
}

fn write_entry(folder: &Path, key: &[&[u8]], contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let checksum = hash(key, contents).to_le_bytes();
    fs::write(folder.join(file_name(key)), [&checksum, contents].concat())?;
    static STORED_SINCE_TRIM: AtomicU64 = AtomicU64::new(BYTES_PER_TRIM);
    if STORED_SINCE_TRIM.fetch_add(contents.len() as u64, Ordering::Relaxed) >= BYTES_PER_TRIM {
        STORED_SINCE_TRIM.store(0, Ordering::Relaxed);
        trim(folder, MAX_BYTES)?;
    }
    Ok(())
}

/// Keeps the most recently used entries that fit in `max_bytes`, unless they are too old.
fn trim(folder: &Path, max_bytes: u64) -> io::Result<()> {
    // The folder need not exist, and another process may be deleting the same entries.
    let unless_gone = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    };
    let listing = match fs::read_dir(folder) {
        Ok(listing) => listing,
        Err(error) => return unless_gone(error),
    };
    let describe = |file: io::Result<fs::DirEntry>| {
        let path =
            Some(file.ok()?.path()).filter(|path| path.extension() == Some(EXTENSION.as_ref()))?;
        let metadata = path.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let (mut entries, mut total) = (Vec::from_iter(listing.filter_map(describe)), 0);
    entries.sort_by_key(|&(used, ..)| Reverse(used));
    for (used, bytes, path) in entries {
        total += bytes.max(1);
        if total > max_bytes || used.elapsed().is_ok_and(|age| age > LONGEST_UNUSED) {
            fs::remove_file(path).or_else(unless_gone)?;
        }
    }
    Ok(())
}

fn file_name(key: &[&[u8]]) -> String {
    format!("{:032x}.{EXTENSION}", hash(key, &[]))
}

fn hash(key: &[&[u8]], contents: &[u8]) -> u128 {
    let mut hasher = Xxh3::new();
    for part in [FORMAT].iter().chain(key).chain([&contents]) {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.digest128()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_only_by_its_key_and_only_if_intact() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: Some(folder.path().join("new")) };
        let key: &[&[u8]] = &[b"ab", b"c"];
        cache.store(key, b"binary");
        assert_eq!(cache.load(key).unwrap(), b"binary");
        assert_eq!(cache.load(&[b"a", b"bc"]), None);

        let path = folder.path().join("new").join(file_name(key));
        let entry = fs::read(&path).unwrap();
        for at in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &entry[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.load(key), None);
            }
        }
    }

    #[test]
    fn trimming_keeps_what_was_used_last_and_files_of_others() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, cache) = (folder.path(), DiskCache { folder: Some(folder.path().into()) });
        let path = |days: u8| folder.join(file_name(&[&[days]]));
        let ages = [1, 2, 3, 4, 40];
        ages.iter().for_each(|&days| cache.store(&[&[days]], &[0; 84]));
        for days in ages {
            let used = SystemTime::now() - Duration::from_secs(u64::from(days) * 86_400);
            fs::File::open(path(days)).unwrap().set_modified(used).unwrap();
        }
        let foreign = folder.join("0123456789abcdef0123456789abcdef");
        fs::write(&foreign, "not an entry").unwrap();
        cache.load(&[&[4]]).unwrap();

        for (max_bytes, kept) in [(1000, &[1, 2, 3, 4][..]), (250, &[1, 4]), (0, &[])] {
            trim(folder, max_bytes).unwrap();
            assert_eq!(Vec::from_iter(ages.into_iter().filter(|&days| path(days).exists())), kept);
        }
        assert!(foreign.exists());
    }

    #[test]
    fn a_folder_that_cannot_be_made_keeps_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache { folder: Some(file.path().join("below a file")) };
        cache.store(&[b"key"], b"binary");
        assert_eq!(cache.load(&[b"key"]), None);
    }
}
