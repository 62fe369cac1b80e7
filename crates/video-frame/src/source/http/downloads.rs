//! Local copies of files whose server has no range requests.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, TryLockError};
use std::time::Duration;

use core_types::internal::ProcessLocal;

use super::request::Failure;
use super::transport::pause;

const BUFFER_BYTES: usize = 128 << 10;

/// One anonymous temporary file, to which downloads are appended, so that a playlist of many
/// segments needs only one descriptor. A forked child can read the existing downloads, and appends
/// to a new file of its own.
#[derive(Default)]
pub(super) struct Downloads(ProcessLocal<Mutex<Option<Download>>>);

/// The location of one complete download in the temporary file.
#[derive(Clone)]
pub(super) struct Download {
    file: Arc<File>,
    start: u64,
    pub(super) size: u64,
}

impl Download {
    pub(super) fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, self.start + position)
    }
}

impl Downloads {
    pub(super) fn add(&self, mut body: impl Read) -> Result<Download, Failure> {
        // The lock is polled, so that waiting for another thread's download can be cancelled.
        let mut last = loop {
            match self.0.get().try_lock() {
                Ok(last) => break last,
                Err(TryLockError::Poisoned(last)) => break last.into_inner(),
                Err(TryLockError::WouldBlock) => {
                    pause(Duration::from_millis(2)).map_err(Failure::Final)?;
                }
            }
        };
        let unwritable = |error| {
            Failure::lasting(format!("the download cannot be kept in a temporary file: {error}"))
        };
        let (file, start) = match &*last {
            Some(last) => (last.file.clone(), last.start + last.size),
            None => (Arc::new(tempfile::tempfile().map_err(unwritable)?), 0),
        };
        let (mut buffer, mut size) = (vec![0; BUFFER_BYTES], 0);
        while let count @ 1.. = body.read(&mut buffer).map_err(Failure::of_body)? {
            file.write_all_at(&buffer[..count], start + size).map_err(unwritable)?;
            size += count as u64;
        }
        Ok(last.insert(Download { file, start, size }).clone())
    }
}
