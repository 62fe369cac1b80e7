//! Scanning MP4 files: the padding that their boxes state, and their sample table.

use std::ops::Range;
use std::sync::Arc;

use super::{Ending, Location, Record, Scanner, Step, Tail};
use crate::audio::bytes::Bytes;
use crate::audio::headers::Framing;
use crate::audio::opening::Opening;
use crate::container_headers::is_name;
use crate::endian::big_endian;
use crate::error::Fault;
use crate::ffmpeg::CodecId;
use crate::ffmpeg::sound::SoundDemuxer;

/// Where the sound starts and ends, in samples on the file's clock. FFmpeg reports only a rounded
/// end, and only some of its versions trim to it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    start: Option<f64>,
    end: Option<f64>,
    /// Whether packets are listed in fragments, whose total length FFmpeg has added up.
    pub(super) is_fragmented: bool,
    /// Whether the header lists every packet, and all have the same codec parameters.
    pub(super) has_plain_table: bool,
}

/// The contents of the boxes called `name` within `parent`.
fn children(
    bytes: &mut Bytes,
    parent: &Range<u64>,
    name: &[u8],
    most: usize,
) -> Result<Vec<Range<u64>>, Fault> {
    let (mut found, mut position) = (Vec::new(), parent.start);
    while found.len() < most && position.saturating_add(8) <= parent.end {
        let head = bytes.array::<16>(position)?;
        let (header, len) = match big_endian(&head[..4]) {
            0 => (8, parent.end - position),
            1 => (16, big_endian(&head[8..])),
            len => (8, len),
        };
        if len < header {
            break;
        }
        let end = position.saturating_add(len).min(parent.end);
        if &head[4..8] == name {
            found.push(position + header..end);
        }
        position = end;
    }
    Ok(found)
}

/// The first box at this path below `parent`.
fn descend(
    bytes: &mut Bytes,
    parent: &Range<u64>,
    path: &str,
) -> Result<Option<Range<u64>>, Fault> {
    let mut current = parent.clone();
    for name in path.split('/') {
        let Some(child) = children(bytes, &current, name.as_bytes(), 1)?.pop() else {
            return Ok(None);
        };
        current = child;
    }
    Ok(Some(current))
}

/// The contents of the box at `path`, which are empty if there is none.
fn contents<'a>(bytes: &'a mut Bytes, parent: &Range<u64>, path: &str) -> Result<&'a [u8], Fault> {
    let range = descend(bytes, parent, path)?.unwrap_or_default();
    bytes.get(range.start, range.end.saturating_sub(range.start) as usize)
}

/// The field after the creation and modification times in a header box: a timescale or a track ID.
fn field_after_dates(header: &[u8]) -> Option<u64> {
    let at = if *header.first()? == 1 { 20 } else { 12 };
    header.get(at..at + 4).map(big_endian).filter(|&field| field > 0)
}

impl Limits {
    pub(super) fn read(bytes: &mut Bytes, opening: &Opening) -> Result<Self, Fault> {
        let file = opening.info.first_byte..bytes.size().unwrap_or(i64::MAX as u64);
        let Some(movie) = descend(bytes, &file, "moov")? else { return Ok(Self::default()) };
        for track in children(bytes, &movie, b"trak", usize::MAX)? {
            if field_after_dates(contents(bytes, &track, "tkhd")?) == Some(opening.info.id as u64) {
                return Self::of_track(bytes, &movie, &track, opening);
            }
        }
        Ok(Self::default())
    }

    fn of_track(
        bytes: &mut Bytes,
        movie: &Range<u64>,
        track: &Range<u64>,
        opening: &Opening,
    ) -> Result<Self, Fault> {
        let rate = f64::from(opening.rate);
        let movie_scale = field_after_dates(contents(bytes, movie, "mvhd")?).unwrap_or(1);
        let (tick, movie_tick) = (rate * opening.info.tick, rate / movie_scale as f64);
        let is_fragmented = descend(bytes, movie, "mvex")?.is_some();
        let descriptions = contents(bytes, track, "mdia/minf/stbl/stsd")?.get(4..8).map(big_endian);
        let times = contents(bytes, track, "mdia/minf/stbl/stts")?.get(8..).unwrap_or_default();
        let runs =
            times.chunks_exact(8).map(|run| (big_endian(&run[..4]) * big_endian(&run[4..])) as f64);
        let media = match is_fragmented {
            true => {
                opening.info.stream.duration_seconds.map_or(f64::INFINITY, |seconds| seconds * rate)
            }
            false => runs.sum::<f64>() * tick,
        };

        // Each edit has a duration and a media start time, which is negative for an empty edit.
        let list = contents(bytes, track, "edts/elst")?;
        let width = if list.first() == Some(&1) { 8 } else { 4 };
        let edits = Vec::from_iter(
            list.get(8..).unwrap_or_default().chunks_exact(2 * width + 4).map(|edit| {
                let start =
                    (edit[width] < 0x80).then(|| big_endian(&edit[width..2 * width]) as f64 * tick);
                (big_endian(&edit[..width]) as f64 * movie_tick, start)
            }),
        );
        let pauses = edits.iter().take_while(|(_, start)| start.is_none()).count();
        let lead = edits[..pauses].iter().map(|(length, _)| length).sum::<f64>().round();
        let (mut start, mut end) = match edits[pauses..] {
            [] => (None, Some(lead + media)),
            [(length, Some(first))] => {
                // The edit's length is rounded to the movie's coarser clock.
                let is_shorter =
                    !is_fragmented && length > 0.0 && length <= media - first - movie_tick;
                (
                    (first > 0.0).then_some(lead),
                    Some(lead + if is_shorter { length } else { media - first }),
                )
            }
            _ => (None, None),
        };
        if start.is_none()
            && let Some([delay, length]) = opening.info.gapless_tag.as_deref().and_then(gapless)
            && media - (delay + length) * tick < rate
        {
            let delay = lead + delay * tick;
            (start, end) = (Some(delay), end.map(|end| end.min(delay + length * tick)));
        }
        Ok(Self {
            start,
            end: end.filter(|_| tick <= 2.0),
            is_fragmented,
            has_plain_table: !is_fragmented && descriptions == Some(1),
        })
    }

    /// The encoder delay, if the boxes state it. `stamp` is the timestamp of the stream's first
    /// packet.
    pub(super) fn delay(&self, stamp: f64) -> Option<f64> {
        self.start.map(|start| (start - stamp).round().max(0.0))
    }

    /// Trims the part of a packet that is beyond the end. `is_last` says that it is the last listed
    /// packet.
    pub(super) fn trim(&self, record: &mut Record, is_last: bool) {
        if let (Some(end), Some(stamp)) = (self.end, record.stamp) {
            let excess = (stamp + record.length - end).round();
            // The duration of a recording that was still growing does not cover its later
            // fragments.
            if !self.is_fragmented || is_last && excess < record.length {
                record.trim = excess.clamp(0.0, record.length);
            }
        }
    }
}

/// How many fragments that start within `span` may have packets of the track; `None` if the chain
/// of boxes is broken there. `next_box` is the position that the traversal has reached, and must
/// not be after the span.
pub(super) fn fragments_in(
    bytes: &mut Bytes,
    next_box: &mut u64,
    span: Range<u64>,
    track: i32,
) -> Result<Option<usize>, Fault> {
    let mut count = 0;
    while *next_box < span.end && bytes.reaches(next_box.saturating_add(8))? {
        let (start, head) = (*next_box, bytes.array::<16>(*next_box)?);
        let len = match big_endian(&head[..4]) {
            1 => big_endian(&head[8..]),
            len => len,
        };
        // The fragment index is a file's last box, and so is a box whose size is zero.
        if &head[4..8] == b"mfra" || len == 0 && &head[4..8] == b"mdat" {
            break;
        } else if len < 8 || !is_name(&head[4..8]) {
            return Ok(None);
        }
        *next_box = start.saturating_add(len);
        if &head[4..8] == b"moof" && start >= span.start {
            let mut tracks = Vec::new();
            for part in children(bytes, &(start + 8..*next_box), b"traf", usize::MAX)? {
                // No track has the ID 0, so 0 stands for a damaged track fragment.
                let has_table = descend(bytes, &part, "trun")?.is_some();
                let number = contents(bytes, &part, "tfhd")?.get(4..8).filter(|_| has_table);
                tracks.push(number.map_or(0, big_endian));
            }
            count += usize::from(
                tracks.is_empty() || tracks.contains(&0) || tracks.contains(&(track as u64)),
            );
        }
    }
    Ok(Some(count))
}

/// The encoder delay and the true length, from the hexadecimal fields of an `iTunSMPB` tag.
fn gapless(tag: &str) -> Option<[f64; 2]> {
    let field = |number| u64::from_str_radix(tag.split_whitespace().nth(number)?, 16).ok();
    Some([field(1)? as f64, field(3).filter(|&length| length > 0)? as f64])
}

/// Lists packets from the sample table, without reading their data.
pub(super) struct Table {
    opening: Arc<Opening>,
    demuxer: SoundDemuxer,
    limits: Limits,
    size: u64,
    is_truncated: bool,
    next: usize,
    /// The encoder delay that remains to be skipped.
    delay: Option<f64>,
}

impl Table {
    /// Whether a packet's length can be computed from its entry in the table.
    pub(super) fn suits(opening: &Opening, demuxer: &SoundDemuxer) -> bool {
        let codec = opening.setup.codec();
        // MP3 and AC-3 frames have a constant length too, but some files put several frames in one
        // entry.
        let frame = Framing::of(codec).and_then(|framing| opening.first_header(framing));
        let is_one_frame = (frame.zip(demuxer.table_entry(0)))
            .is_some_and(|(frame, (bytes, ..))| u64::from(frame.size) == bytes.end - bytes.start);
        opening.setup.pcm_bytes().is_some() || codec == CodecId::AAC || is_one_frame
    }

    pub(super) fn new(
        opening: &Arc<Opening>,
        demuxer: SoundDemuxer,
        limits: Limits,
        size: Option<u64>,
        is_truncated: bool,
    ) -> Self {
        let (opening, size) = (Arc::clone(opening), size.unwrap_or(u64::MAX));
        Self { opening, demuxer, limits, size, is_truncated, next: 0, delay: None }
    }
}

impl Scanner for Table {
    fn next(&mut self) -> Result<Step, Fault> {
        let opening = &*self.opening;
        let (bytes, ticks, is_hidden) = loop {
            self.next += 1;
            match self.demuxer.table_entry(self.next - 1) {
                Some((bytes, ..)) if bytes.is_empty() => {}
                Some((bytes, ..)) if bytes.end > self.size && !self.is_truncated => {
                    return Ok(Step::End(Ending::Lost(0)));
                }
                Some((bytes, ..)) if bytes.end > self.size => {
                    return Ok(Step::End(Ending::Truncated));
                }
                Some(entry) => break entry,
                None => {
                    return Ok(Step::End(if self.is_truncated {
                        Ending::Truncated
                    } else {
                        Ending::Whole
                    }));
                }
            }
        };
        let length = match opening.setup.pcm_bytes() {
            Some(each) => ((bytes.end - bytes.start) / u64::from(each)) as f64,
            None => opening.frame_length,
        };
        let stamp = ticks as f64 * opening.info.tick * f64::from(opening.rate);
        let delay = self.delay.or(self.limits.delay(stamp)).unwrap_or(opening.delay);
        self.delay = Some((delay - length).max(0.0));
        let mut record = Record {
            stamp: Some(stamp),
            skip: if is_hidden { length } else { delay.min(length) },
            ..Record::new(Location::Bytes(bytes), &opening.setup, length)
        };
        self.limits.trim(&mut record, self.next == self.demuxer.table_len());
        Ok(Step::Packet(record))
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        Ok(if self.is_truncated { Tail::Truncated } else { Tail::Whole })
    }
}
