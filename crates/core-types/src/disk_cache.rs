//! Compiled code, kept between runs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use xxhash_rust::xxh3::Xxh3;

use crate::atomic_file::write_atomically;

/// Part of every key, so that entries in another format are never opened.
const FORMAT: &[u8] = b"framestride cache 1";

/// A folder of entries that can always be made again, so no failure here is an error.
///
/// An entry is a checksum of its key and contents, then the contents. It appears by a rename, so
/// processes can share the folder.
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
        let entry = fs::read(self.folder.as_ref()?.join(file_name(key))).ok()?;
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
    write_atomically(&folder.join(file_name(key)), |file| {
        file.write_all(&hash(key, contents).to_le_bytes())?;
        file.write_all(contents)
    })
}

fn file_name(key: &[&[u8]]) -> String {
    format!("{:032x}", hash(key, &[]))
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
    fn a_folder_that_cannot_be_made_keeps_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache { folder: Some(file.path().join("below a file")) };
        cache.store(&[b"key"], b"binary");
        assert_eq!(cache.load(&[b"key"]), None);
    }
}
