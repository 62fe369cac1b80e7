//! Scanning Opus, Vorbis and FLAC in Ogg. Each page has a checksum, a sequence number, and the time
//! at its end.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::{Ending, Extent, Location, Loss, Record, Scanner, Step, Tail};
use crate::audio::bytes::Bytes;
use crate::audio::headers::{FlacHeader, opus_samples};
use crate::audio::opening::Opening;
use crate::container_headers::{MAX_OGG_PAGE_BYTES, OGG_HEADER_BYTES, has_ogg_checksum};
use crate::endian::{big_endian, little_endian};
use crate::error::Fault;
use crate::ffmpeg::CodecId;
use crate::ffmpeg::sound::{CodecSetup, VorbisParser};

const CONTINUES: u8 = 1;
const FIRST: u8 = 2;
const LAST: u8 = 4;
/// How the first packet of each kind of audio stream starts.
const SIGNATURES: [&[u8]; 4] = [b"OpusHead", b"\x01vorbis", b"\x7fFLAC", b"Speex"];

struct Page {
    bytes: Range<u64>,
    flags: u8,
    /// The granule position: the number of samples up to the end of the last packet that ends on
    /// this page.
    granule: i64,
    serial: u64,
    number: u64,
    /// The sizes of its segments. A size below 255 ends a packet.
    lacing: Vec<u8>,
}

impl Page {
    /// The next intact page from `position` on.
    fn find(bytes: &mut Bytes, mut position: u64) -> Result<Option<Self>, Fault> {
        loop {
            position = bytes.find(position, |bytes| memchr::memchr(b'O', bytes))?;
            if !bytes.reaches(position + OGG_HEADER_BYTES as u64)? {
                return Ok(None);
            }
            let head = bytes.array::<OGG_HEADER_BYTES>(position)?;
            if head.starts_with(b"OggS\0") {
                let segments = usize::from(head[26]);
                let lacing =
                    bytes.get(position, OGG_HEADER_BYTES + segments)?[OGG_HEADER_BYTES..].to_vec();
                let body: usize = lacing.iter().copied().map(usize::from).sum();
                let len = OGG_HEADER_BYTES + segments + body;
                let page = bytes.get(position, len)?;
                if page.len() == len && has_ogg_checksum(page) {
                    return Ok(Some(Self {
                        bytes: position..position + len as u64,
                        flags: head[5],
                        granule: little_endian(&head[6..14]) as i64,
                        serial: little_endian(&head[14..18]),
                        number: little_endian(&head[18..22]),
                        lacing,
                    }));
                }
            }
            position += 1;
        }
    }

    fn body(&self) -> u64 {
        self.bytes.start + (OGG_HEADER_BYTES + self.lacing.len()) as u64
    }
}

/// One link of a chain: a logical stream from its headers to its last page.
#[derive(Default)]
struct Link {
    serial: u64,
    next_page: u64,
    /// The pieces of a packet that has not ended yet.
    pieces: Vec<Range<u64>>,
    headers: Vec<Vec<u8>>,
    codec: Option<Codec>,
    /// The end of the previous packet, in samples on the link's own clock.
    end: Option<i64>,
    /// The offset from the link's clock to the file's.
    offset: Option<f64>,
    has_lost_pages: bool,
    has_ended: bool,
}

struct Codec {
    setup: Arc<CodecSetup>,
    rate: f64,
    /// The samples before this granule are padding.
    delay: i64,
    vorbis: Option<VorbisParser>,
}

impl Codec {
    /// Returns `None` until all of the codec's header packets have arrived.
    fn new(headers: &[Vec<u8>]) -> Result<Option<Self>, Fault> {
        let (id, extradata, rate, delay) = match headers {
            [head, _] if head.starts_with(b"OpusHead") && head.len() >= 19 => {
                (CodecId::OPUS, head.clone(), 48_000, little_endian(&head[10..12]) as i64)
            }
            [head, _, books] if head.starts_with(b"\x01vorbis") && head.len() == 30 => {
                // The decoder ignores the comments, which may hold a large picture.
                let comments = b"\x03vorbis\0\0\0\0\0\0\0\0\x01";
                let extradata =
                    [&[2, 30, comments.len() as u8], &head[..], comments, books].concat();
                (CodecId::VORBIS, extradata, little_endian(&head[12..16]), 0)
            }
            [head] if head.starts_with(b"\x7fFLAC") && head.len() >= 51 => {
                (CodecId::FLAC, head[17..51].to_vec(), big_endian(&head[27..30]) >> 4, 0)
            }
            [_, _, _, ..] => return Err(Fault::content("a stream's headers are not understood")),
            _ => return Ok(None),
        };
        let setup = Arc::new(CodecSetup::new(id, &extradata)?);
        let vorbis = (id == CodecId::VORBIS).then(|| VorbisParser::new(&setup)).flatten();
        Ok(Some(Self { setup, rate: rate.max(1) as f64, delay, vorbis }))
    }

    /// The number of samples in the packet that starts with `head`; `None` if it holds no sound.
    fn samples(&mut self, head: &[u8]) -> Option<u32> {
        match self.setup.codec() {
            CodecId::OPUS => opus_samples(head),
            CodecId::FLAC => FlacHeader::parse(head).map(|header| header.samples),
            _ => self.vorbis.as_mut()?.samples(head),
        }
    }
}

pub(super) struct Ogg {
    bytes: Bytes,
    rate: f64,
    /// The position of our stream among the audio streams of each link.
    rank: usize,
    position: u64,
    link: Option<Link>,
    /// How many audio streams have started in the current run of first pages.
    started: Option<usize>,
    /// Whether bytes that are not a valid page were skipped since the last page of our stream.
    has_skipped: bool,
    /// The end of the sound so far, on the file's clock.
    end: Option<f64>,
    ready: VecDeque<Record>,
    /// The streams of the current link that are not ours.
    others: Vec<u64>,
}

impl Ogg {
    pub(super) fn new(opening: &Opening, bytes: Bytes) -> Self {
        Self {
            bytes,
            rate: opening.rate.into(),
            rank: opening.info.rank,
            position: opening.info.first_byte,
            link: None,
            started: None,
            has_skipped: false,
            end: None,
            ready: VecDeque::new(),
            others: Vec::new(),
        }
    }

    /// Processes the next page of any stream. Returns how the stream ends, if it has no more sound.
    fn advance(&mut self) -> Result<Option<Ending>, Fault> {
        let has_ended = self.link.as_ref().is_none_or(|link| link.has_ended);
        let Some(page) = Page::find(&mut self.bytes, self.position)? else {
            let is_whole = has_ended && self.bytes.get(self.position, 4)? != b"OggS";
            return Ok(Some(if is_whole { Ending::Whole } else { Ending::Truncated }));
        };
        self.has_skipped |= page.bytes.start > self.position;
        self.position = page.bytes.end;
        if page.flags & FIRST == 0 {
            self.started = None;
        } else {
            if self.started.is_none() {
                self.others.clear();
            }
            let head = self.bytes.array::<8>(page.body())?;
            let is_audio = SIGNATURES.iter().any(|signature| head.starts_with(signature));
            let rank = self.started.unwrap_or(0);
            self.started = Some(rank + usize::from(is_audio));
            if !is_audio || rank != self.rank {
                self.others.push(page.serial);
            } else if !has_ended && self.has_skipped {
                return Ok(Some(Ending::Lost(0)));
            } else {
                self.link =
                    Some(Link { serial: page.serial, next_page: page.number, ..Link::default() });
            }
        }
        if self.others.contains(&page.serial) {
            return Ok(None);
        }
        // Any other page belongs to a link whose first page is lost.
        let is_ours = |link: &mut Link| {
            link.serial == page.serial && (page.number >= link.next_page || !link.has_ended)
        };
        let Some(mut link) = self.link.take_if(is_ours) else { return Ok(Some(Ending::Lost(0))) };
        let is_read = crate::error::unless_damaged(self.read(&mut link, &page))?.is_some();
        (self.link, self.has_skipped) = (Some(link), false);
        Ok((!is_read).then_some(Ending::Lost(0)))
    }

    fn read(&mut self, link: &mut Link, page: &Page) -> Result<(), Fault> {
        if page.number != mem::replace(&mut link.next_page, page.number + 1) {
            let codec = link.codec.as_mut().ok_or_else(|| Fault::content("a header is lost"))?;
            codec.vorbis.iter_mut().for_each(VorbisParser::restart);
            link.has_lost_pages = true;
            link.pieces.clear();
        }
        link.has_ended = page.flags & LAST != 0;
        let mut is_fragment = page.flags & CONTINUES != 0 && link.pieces.is_empty();
        let (mut start, mut packets) = (page.body(), Vec::new());
        for segments in page.lacing.split_inclusive(|&size| size < 255) {
            let end = start + segments.iter().copied().map(u64::from).sum::<u64>();
            let piece = mem::replace(&mut start, end)..end;
            if !mem::take(&mut is_fragment) {
                link.pieces.push(piece);
                if segments.last() != Some(&255) {
                    packets.extend(self.packet(link)?);
                }
            }
        }
        self.place(link, page, packets);
        Ok(())
    }

    /// Processes the packet that has just been completed. Returns its location and its number of
    /// samples, if it holds sound.
    fn packet(&mut self, link: &mut Link) -> Result<Option<(Location, i64)>, Fault> {
        let mut data = Vec::new();
        let most = if link.codec.is_some() { FlacHeader::MAX_BYTES } else { usize::MAX };
        for piece in &link.pieces {
            let len = ((piece.end - piece.start) as usize).min(most - data.len());
            data.extend_from_slice(self.bytes.get(piece.start, len)?);
        }
        let location = match &link.pieces[..] {
            [piece] => Location::Bytes(piece.clone()),
            pieces => Location::Pieces(pieces.into()),
        };
        link.pieces.clear();
        let Some(codec) = &mut link.codec else {
            link.headers.push(data);
            link.codec = Codec::new(&link.headers)?;
            return Ok(None);
        };
        Ok(codec.samples(&data).map(|samples| (location, samples.into())))
    }

    /// Assigns times to the packets that end on `page`.
    fn place(&mut self, link: &mut Link, page: &Page, packets: Vec<(Location, i64)>) {
        let Some(codec) = link.codec.as_ref().filter(|_| !packets.is_empty()) else { return };
        let (total, scale) =
            (packets.iter().map(|(_, samples)| samples).sum::<i64>(), self.rate / codec.rate);
        let is_after_loss = mem::take(&mut link.has_lost_pages);
        let granule = Some(page.granule).filter(|granule| (0..1 << 53).contains(granule));
        // The last page's granule position excludes the end padding, so its packets are counted
        // forwards from their start.
        let mut time = match (granule, link.end) {
            (Some(granule), _) if link.has_ended && is_after_loss => granule,
            (Some(granule), None) if link.has_ended => (granule - total).max(0),
            (Some(granule), Some(end)) if link.has_ended => (granule - total).max(end),
            (Some(granule), _) => granule - total,
            (None, end) => end.unwrap_or(0),
        };
        let end = granule.filter(|_| link.has_ended).unwrap_or(i64::MAX);
        let first = if is_after_loss { codec.delay } else { time.max(codec.delay) };
        let mut restarts = link.offset.is_none();
        let offset = *link.offset.get_or_insert_with(|| match self.end {
            Some(end) => end - first as f64 * scale,
            None => -codec.delay as f64 * scale,
        });
        // A loss is measured here, because the packets after it may all be padding.
        let missing = (time - link.end.unwrap_or(0).max(codec.delay)).max(0) as f64 * scale;
        let mut loss =
            is_after_loss.then_some(Loss { extent: Extent::Known(missing), affected: 0 });
        for (location, samples) in packets {
            let skip = (codec.delay - time).clamp(0, samples);
            let trim = (time + samples).saturating_sub(end).clamp(0, samples - skip);
            self.ready.push_back(Record {
                stamp: Some(time as f64 * scale + offset),
                skip: skip as f64 * scale,
                trim: trim as f64 * scale,
                restarts: mem::take(&mut restarts),
                loss: loss.take(),
                ..Record::new(location, &codec.setup, samples as f64 * scale)
            });
            time += samples;
        }
        (link.end, self.end) = (Some(time), Some(time.min(end) as f64 * scale + offset));
    }
}

impl Scanner for Ogg {
    fn next(&mut self) -> Result<Step, Fault> {
        loop {
            if let Some(record) = self.ready.pop_front() {
                return Ok(Step::Packet(record));
            } else if let Some(ending) = self.advance()? {
                return Ok(Step::End(ending));
            }
        }
    }

    fn tail(&mut self) -> Result<Tail, Fault> {
        let Some(size) = self.bytes.size() else { return Ok(Tail::Whole) };
        let (mut position, mut is_last) = (size.saturating_sub(MAX_OGG_PAGE_BYTES), false);
        while let Some(page) = Page::find(&mut self.bytes, position)? {
            (position, is_last) = (page.bytes.end, page.flags & LAST != 0);
        }
        Ok(if is_last && position == size { Tail::Whole } else { Tail::Doubtful })
    }
}
