//! Reading files over HTTP and HTTPS, by position.
//!
//! Each request asks for one bounded block and reads all of it. So no response stays open between
//! reads: connections can be reused, a failed request can be retried, and a reader survives `fork`.

mod agents;
mod downloads;
mod remote;
mod request;
mod transport;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::{io, panic, thread};

use core_types::internal::{ProcessLocal, lock};

use self::downloads::Downloads;
use self::remote::{Content, Remote};
use super::ReadAt;
use crate::error::Fault;
use crate::progress::Watcher;

/// The size of the first request after a seek. Requests double while reading moves forwards.
const MIN_BLOCK_BYTES: u64 = 128 << 10;
const MAX_BLOCK_BYTES: u64 = 4 << 20;
/// The most concurrent requests for small pieces.
const MAX_REQUESTS: usize = 8;
/// An extra connection is worth opening only for at least this many requests.
const PIECES_PER_THREAD: usize = 16;

/// What all demuxers of one URL share.
pub(super) struct HttpSource {
    /// A reader that holds the file's first block, which every demuxer needs.
    start: HttpReader,
    /// The files that a playlist has referred to, by URL. Each must remain the version that was
    /// first seen.
    parts: ProcessLocal<Mutex<HashMap<String, Arc<Remote>>>>,
    downloads: Downloads,
}

impl HttpSource {
    pub(super) fn open(url: &str) -> Result<Self, Fault> {
        let downloads = Downloads::default();
        let (remote, block) = Remote::open(url, 0..MIN_BLOCK_BYTES, &downloads)?;
        let start = HttpReader::new(Arc::new(remote), None, block)?;
        Ok(Self { start, parts: ProcessLocal::new(), downloads })
    }

    pub(super) fn reader(&self) -> HttpReader {
        self.start.clone()
    }

    /// Opens a file that a playlist names, or a range of it that is not empty.
    pub(super) fn open_part(
        &self,
        url: &str,
        range: Option<Range<u64>>,
    ) -> Result<HttpReader, Fault> {
        let known = lock(self.parts.get()).get(url).cloned();
        if let Some(remote) = known {
            return HttpReader::new(remote, range, Vec::new());
        }
        // A segment is read from start to end, so most need only one request.
        let Range { start, end } = range.clone().unwrap_or(0..u64::MAX);
        let first = start..end.min(start.saturating_add(MAX_BLOCK_BYTES));
        let (remote, block) = Remote::open(url, first, &self.downloads)?;
        let remote = Arc::new(remote);
        lock(self.parts.get()).entry(url.into()).or_insert_with(|| remote.clone());
        HttpReader::new(remote, range, block)
    }
}

#[derive(Clone)]
pub(super) struct HttpReader {
    remote: Arc<Remote>,
    /// The bytes of the remote file that this reader presents as a file.
    window: Range<u64>,
    /// The first block of the window, which is kept because demuxers return to it after reading a
    /// header at the end.
    first_block: Arc<Vec<u8>>,
    block: Arc<Vec<u8>>,
    /// The position of `block` in the remote file.
    block_start: u64,
}

impl HttpReader {
    /// `block` holds the first bytes of the range, or nothing.
    fn new(remote: Arc<Remote>, range: Option<Range<u64>>, block: Vec<u8>) -> Result<Self, Fault> {
        let window = range.unwrap_or(0..remote.size());
        if window.end > remote.size() {
            return Err(io::Error::other("the file is shorter than the playlist says").into());
        }
        let block = Arc::new(block);
        Ok(Self { remote, block_start: window.start, window, first_block: block.clone(), block })
    }

    /// The URL after any redirects, against which a playlist's own URLs are resolved.
    pub(super) fn location(&self) -> &str {
        &self.remote.location
    }
}

impl ReadAt for HttpReader {
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        let position = self.window.start.saturating_add(position);
        let len = self.window.end.saturating_sub(position).min(buffer.len() as u64) as usize;
        if len == 0 {
            return Ok(0);
        }
        let version = match &self.remote.content {
            Content::OnServer(version) => version,
            Content::Downloaded(download) => {
                download.read_exact_at(&mut buffer[..len], position)?;
                return Ok(len);
            }
        };
        if position - self.window.start < self.first_block.len() as u64 {
            (self.block, self.block_start) = (self.first_block.clone(), self.window.start);
        }
        let (held, offset) = (self.block.len() as u64, position.checked_sub(self.block_start));
        if offset.is_none_or(|offset| offset >= held) {
            // A short skip still counts as reading forwards, because a demuxer skips the packets of
            // other streams.
            let moves_on = offset.is_some_and(|offset| offset < held + MIN_BLOCK_BYTES);
            let size = match (held, moves_on) {
                // Only a part of a playlist starts without a block.
                (0, _) => MAX_BLOCK_BYTES,
                (_, true) => (2 * held).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES),
                (_, false) => MIN_BLOCK_BYTES,
            };
            let wanted = position..self.window.end.min(position.saturating_add(size));
            self.block = Arc::new(self.remote.fetch(version, wanted)?);
            self.block_start = position;
        }
        let bytes = &self.block[(position - self.block_start) as usize..];
        let len = len.min(bytes.len());
        buffer[..len].copy_from_slice(&bytes[..len]);
        Ok(len)
    }

    /// Requests exactly these bytes rather than whole blocks, with several requests at a time.
    fn read_pieces(&mut self, pieces: &[Range<u64>]) -> Result<Vec<Vec<u8>>, Fault> {
        let watcher = Watcher::current();
        let read = |piece: &Range<u64>| {
            let [start, end] = [piece.start, piece.end]
                .map(|at| self.window.start.saturating_add(at).min(self.window.end));
            match &self.remote.content {
                _ if start == end => Ok(Vec::new()),
                Content::OnServer(version) => self.remote.fetch(version, start..end),
                Content::Downloaded(download) => {
                    let mut bytes = vec![0; (end - start) as usize];
                    download.read_exact_at(&mut bytes, start)?;
                    Ok(bytes)
                }
            }
        };
        let read_all = |share: &[Range<u64>]| -> Result<Vec<_>, Fault> {
            watcher.enter(|| share.iter().map(read).collect())
        };
        let mut shares = pieces.chunks(pieces.len().div_ceil(MAX_REQUESTS).max(PIECES_PER_THREAD));
        thread::scope(|scope| {
            let first = shares.next().unwrap_or_default();
            let spawn = |share| thread::Builder::new().spawn_scoped(scope, move || read_all(share));
            let helpers = shares.map(spawn).collect::<io::Result<Vec<_>>>()?;
            let mut all = read_all(first)?;
            for helper in helpers {
                all.extend(helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?);
            }
            Ok(all)
        })
    }

    fn size(&mut self) -> Option<u64> {
        Some(self.window.end - self.window.start)
    }
}
