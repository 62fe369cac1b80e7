//! One version of one file on a server.

use std::io::{self, Read};
use std::ops::Range;

use ureq::http::{StatusCode, header};

use super::downloads::{Download, Downloads};
use super::request::{Failure, Reply, get, with_retries};
use crate::error::Fault;

pub(super) struct Remote {
    url: String,
    /// The URL that answered the first request, after any redirects.
    pub(super) location: String,
    pub(super) content: Content,
}

pub(super) enum Content {
    OnServer(Version),
    Downloaded(Download),
}

/// The properties that distinguish a file from one that has replaced it.
pub(super) struct Version {
    size: u64,
    etag: Option<String>,
    modified: Option<String>,
}

impl Version {
    fn of(reply: &Reply, size: u64) -> Self {
        let etag = reply.header(header::ETAG).map(|tag| tag.trim_start_matches("W/").to_owned());
        Self { size, etag, modified: reply.header(header::LAST_MODIFIED).map(str::to_owned) }
    }

    /// Mirrors may give one file different dates, so the date is compared only if there is no ETag.
    fn is_same(&self, other: &Self) -> bool {
        let tags = self.etag.as_ref().zip(other.etag.as_ref());
        let dates = self.modified.as_ref().zip(other.modified.as_ref());
        self.size == other.size && tags.or(dates).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl Remote {
    /// Requests the range `first`, and returns the bytes that arrived. If the server sends the
    /// whole file instead, it is stored in `downloads`.
    pub(super) fn open(
        url: &str,
        first: Range<u64>,
        downloads: &Downloads,
    ) -> Result<(Self, Vec<u8>), Fault> {
        with_retries(|| {
            let mut reply = get(url, Some(&first))?;
            let (content, bytes) = if let Some((sent, size)) = content_range(&reply) {
                let version = Version::of(&reply, size);
                (Content::OnServer(version), read_range(&mut reply, &sent, &first)?)
            } else {
                if reply.response.status() != StatusCode::OK {
                    // The file is empty, or the server gives ranges of a file of unknown size.
                    reply = get(url, None)?;
                }
                if reply.response.status() != StatusCode::OK {
                    return Err(Failure::lasting("the server's range response is malformed"));
                }
                let download = downloads.add(reply.response.body_mut().as_reader())?;
                (Content::Downloaded(download), Vec::new())
            };
            Ok((Self { url: url.into(), location: reply.location, content }, bytes))
        })
    }

    pub(super) fn size(&self) -> u64 {
        match &self.content {
            Content::OnServer(version) => version.size,
            Content::Downloaded(download) => download.size,
        }
    }

    /// Fetches at least one byte from the start of `wanted`, which must lie within the file.
    pub(super) fn fetch(&self, version: &Version, wanted: Range<u64>) -> Result<Vec<u8>, Fault> {
        with_retries(|| {
            let mut reply = match get(&self.location, Some(&wanted)) {
                // The target of a redirect is often a signed URL that expires, so the original URL
                // is tried again.
                Err(Failure::Final(Fault::Io(error)))
                    if self.location != self.url && error.kind() != io::ErrorKind::TimedOut =>
                {
                    get(&self.url, Some(&wanted))
                }
                outcome => outcome,
            }?;
            let sent = match reply.response.status() {
                // A cache may answer with the whole file until it has stored that file.
                StatusCode::OK => {
                    reply.response.body().content_length().map(|size| (0..size, size))
                }
                _ => content_range(&reply),
            };
            match sent {
                Some((sent, size)) if version.is_same(&Version::of(&reply, size)) => {
                    read_range(&mut reply, &sent, &wanted)
                }
                _ => {
                    Err(Failure::lasting("the file changed on the server while it was being read"))
                }
            }
        })
    }
}

/// The byte range of a partial response, and the size of the whole file.
fn content_range(reply: &Reply) -> Option<(Range<u64>, u64)> {
    let (range, size) =
        reply.header(header::CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let (first, last, size): (u64, u64, u64) =
        (first.parse().ok()?, last.parse().ok()?, size.parse().ok()?);
    let is_partial = reply.response.status() == StatusCode::PARTIAL_CONTENT;
    (is_partial && first <= last && last < size).then(|| (first..last + 1, size))
}

/// Reads as much of `wanted` as the body has. The body holds the byte range `sent`.
fn read_range(
    reply: &mut Reply,
    sent: &Range<u64>,
    wanted: &Range<u64>,
) -> Result<Vec<u8>, Failure> {
    if !sent.contains(&wanted.start) {
        return Err(Failure::lasting("the server sent another range than was asked for"));
    }
    let mut body = reply.response.body_mut().as_reader();
    let (skipped, len) = (wanted.start - sent.start, wanted.end.min(sent.end) - wanted.start);
    io::copy(&mut body.by_ref().take(skipped), &mut io::sink()).map_err(Failure::of_body)?;
    let mut bytes = vec![0; len as usize];
    body.read_exact(&mut bytes).map_err(Failure::of_body)?;
    // The connection is reused only once the end of the body has been read.
    if sent.end <= wanted.end && body.read(&mut [0]).map_err(Failure::of_body)? != 0 {
        return Err(Failure::lasting("the server sent more bytes than the range that it named"));
    }
    Ok(bytes)
}
