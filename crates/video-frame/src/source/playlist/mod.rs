//! HLS playlists and DASH manifests on a web server.
//!
//! FFmpeg's HLS demuxer reads both, but never sees a URL. It gets a playlist in which each URL is
//! replaced by a generated name, and asks us to open those names. So every byte comes through our
//! client, whichever protocols FFmpeg was built with, and no segment can be skipped silently.

mod dash;
mod hls;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::http::{HttpReader, HttpSource};
use super::{Media, ReadAt, url};
use crate::error::Fault;

const MAX_PLAYLIST_BYTES: u64 = 64 << 20;
const KEY_BYTES: u64 = 16;

/// The kinds of file that only list other files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PlaylistKind {
    Hls,
    Dash,
    /// A script for FFmpeg's `concat` demuxer, which is never followed.
    Concat,
}

impl PlaylistKind {
    /// How much of a file's start [`PlaylistKind::of`] needs.
    pub(crate) const BYTES_TO_TELL: usize = 4096;

    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(start);
        let text = text.trim_start_matches('\u{feff}').trim_start();
        if text.starts_with("#EXTM3U") {
            Some(Self::Hls)
        } else if text.starts_with('<') && text.contains("<MPD") {
            Some(Self::Dash)
        } else {
            text.starts_with("ffconcat").then_some(Self::Concat)
        }
    }
}

/// What a generated name stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    /// The URL of a variant or a rendition.
    Playlist(String),
    /// A playlist that was translated from a DASH manifest, and already has generated names.
    Text(String),
    Key(String),
    /// A segment's URL, and its byte range if it is part of a file.
    Segment(String, Option<Range<u64>>),
}

/// The parts that FFmpeg has been given names for. A part's name is its position in the list.
#[derive(Debug, Default)]
struct Names {
    parts: Vec<Part>,
    /// Whether the segments are fragments of one MP4 or WebM file, rather than self-contained
    /// streams.
    has_fragments: bool,
}

impl Names {
    fn add(&mut self, part: Part) -> String {
        let number = self.parts.len();
        // FFmpeg uses the extension as a hint when it probes a short segment.
        let path = if let Part::Segment(url, _) = &part {
            url::without_secrets(url)
        } else {
            String::new()
        };
        let extension = path.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_plain =
            extension.len() <= 8 && extension.bytes().all(|byte| byte.is_ascii_alphanumeric());
        self.parts.push(part);
        format!("{number}.{}", if is_plain { extension } else { "" })
    }

    fn get(&self, name: &str) -> Option<&Part> {
        self.parts.get(name.split_once('.')?.0.parse::<usize>().ok()?)
    }
}

/// A playlist as one demuxer sees it.
pub(crate) struct Playlist {
    source: Arc<HttpSource>,
    names: Names,
}

impl Playlist {
    /// The playlist, and the text to give to FFmpeg.
    pub(crate) fn open(media: &Media, kind: PlaylistKind) -> Result<(Self, String), Fault> {
        let Some(source) = media.http.clone().filter(|_| kind != PlaylistKind::Concat) else {
            return Err(Fault::content(
                "it is a list of other files, and only HLS and DASH over HTTP or HTTPS may open those",
            ));
        };
        let (mut file, mut names) = (source.reader(), Names::default());
        let translate = if kind == PlaylistKind::Dash { dash::to_hls } else { hls::rewrite };
        let text = translate(&read_text(&mut file)?, file.location(), &mut names)?;
        Ok((Self { source, names }, text))
    }

    /// Whether FFmpeg may seek to another segment. Version 5.1 loses its position among MP4
    /// fragments.
    pub(crate) fn can_seek(&self) -> bool {
        !self.names.has_fragments
    }

    /// Opens the part with this generated name.
    pub(crate) fn open_part(&mut self, name: &str) -> Result<Box<dyn ReadAt>, Fault> {
        let unknown =
            || io::Error::other("the playlist names a file in a way that is not supported");
        let part = self.names.get(name).cloned().ok_or_else(unknown)?;
        let (url, range) = match &part {
            Part::Text(text) => return Ok(Box::new(text.clone().into_bytes())),
            Part::Playlist(url) | Part::Key(url) => (url, None),
            Part::Segment(url, range) => (url, range.clone()),
        };
        let open = || -> Result<Box<dyn ReadAt>, Fault> {
            let mut file = self.source.open_part(url, range)?;
            match (&part, file.size()) {
                (_, Some(0)) => Err(io::Error::other("it is empty").into()),
                (Part::Key(_), size) if size != Some(KEY_BYTES) => {
                    Err(io::Error::other(format!("a key must have {KEY_BYTES} bytes")).into())
                }
                (Part::Playlist(_), _) => {
                    let text =
                        hls::rewrite(&read_text(&mut file)?, file.location(), &mut self.names)?;
                    Ok(Box::new(text.into_bytes()))
                }
                _ => Ok(Box::new(PartReader { file, url: url.clone() })),
            }
        };
        open().map_err(|fault| in_part(url, fault))
    }
}

fn read_text(file: &mut HttpReader) -> Result<String, Fault> {
    let bytes = file.read_all(MAX_PLAYLIST_BYTES)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_start().to_owned())
}

/// Adds the part's URL to an error. The error's kind is dropped, so that a missing part is not
/// reported as a missing source.
fn in_part(url: &str, fault: Fault) -> Fault {
    match fault {
        Fault::Io(error) => {
            io::Error::other(format!("{}: {error}", url::without_secrets(url))).into()
        }
        other => other,
    }
}

/// A segment or a key, whose errors name it.
struct PartReader {
    file: HttpReader,
    url: String,
}

impl ReadAt for PartReader {
    fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize, Fault> {
        self.file.read_at(buffer, position).map_err(|fault| in_part(&self.url, fault))
    }

    fn size(&mut self) -> Option<u64> {
        self.file.size()
    }
}
