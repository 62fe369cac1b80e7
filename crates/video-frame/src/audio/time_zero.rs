//! Finding the time of a video's first frame, without indexing the whole video.

use std::io::{self, Read, Seek, SeekFrom};

use crate::error::{Error, Fault};
use crate::ffmpeg::{Demuxer, entry_of};
use crate::index::wrapped_below_zero;
use crate::progress::{Stage, report};
use crate::source::{Media, ReadAt};
use crate::{Source, VideoOptions};

/// No codec displays a picture before another that is decoded this many packets earlier.
const MAX_REORDERING: usize = 18;

/// `VideoMetadata::start_seconds` of the default video. `None` if that video cannot be read.
pub(super) fn of_video(media: &Media) -> Result<Option<f64>, Fault> {
    match find(media) {
        Err(Fault::Content(_) | Fault::Tensor(_)) => Ok(None),
        outcome => outcome,
    }
}

fn find(media: &Media) -> Result<Option<f64>, Fault> {
    let mut demuxer = Demuxer::open(media, None)?;
    let (mut first, mut earliest, mut is_plain) = (None, None::<i64>, true);
    let (mut has_key, mut shown, mut end) = (false, 0, 0);
    while shown < MAX_REORDERING
        && let Some(packet) = crate::error::unless_damaged(demuxer.read())?.flatten()
    {
        let entry = entry_of(&packet);
        end = end.max(entry.position.max(0) as u64 + u64::from(entry.size));
        report(Stage::Indexing, end, demuxer.info().file_size)?;
        has_key |= entry.is_key;
        let first = *first.get_or_insert(entry.timestamp);
        is_plain &= has_key && !packet.is_corrupt() && first.is_some();
        if !entry.is_hidden {
            is_plain &= entry.timestamp >= first;
            earliest = earliest.into_iter().chain(entry.timestamp).min();
            shown += usize::from(has_key);
        }
    }
    let info = demuxer.info();
    if info.format == "ogg"
        && let Some(ticks) = first.flatten().and_then(wrapped_below_zero)
    {
        return Ok(Some(info.seconds(ticks.into())));
    }
    // If a stream starts with a key frame and has no leading pictures, all its pictures are
    // displayed, so the earliest timestamp is the start.
    if is_plain && !info.is_elementary {
        return Ok(earliest.map(|ticks| info.seconds(ticks as f64)));
    }
    // Otherwise the video must be indexed. The start of the file is enough for that, unless the
    // header may be elsewhere. MXF keeps its pictures' times in an index at its end.
    let is_self_contained =
        !["mov,", "hls", "dash", "mxf"].iter().any(|name| info.format.starts_with(name));
    if is_self_contained && shown == MAX_REORDERING {
        let start = Prefix { reader: media.connect()?, len: end, position: 0 };
        if let Some(seconds) = by_indexing(Source::reader(start))? {
            return Ok(Some(seconds));
        }
    }
    by_indexing(Source::clone(media))
}

fn by_indexing(source: Source) -> Result<Option<f64>, Fault> {
    match VideoOptions::new().allow_truncated(true).open(source) {
        Ok(video) => Ok(Some(video.metadata().start_seconds)),
        Err(Error::Io { cause, .. }) => Err(cause.downcast::<Fault>().unwrap_or_else(Fault::Io)),
        Err(Error::Cancelled) => Err(Fault::Cancelled),
        Err(_) => Ok(None),
    }
}

/// The first `len` bytes of a file.
struct Prefix {
    reader: Box<dyn ReadAt>,
    len: u64,
    position: u64,
}

impl Read for Prefix {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.len.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if room == 0 {
            return Ok(0);
        }
        let count =
            self.reader.read_at(&mut buffer[..room], self.position).map_err(io::Error::other)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Prefix {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
