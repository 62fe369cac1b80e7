//! Reading a whole file, and checking that its packets account for all its bytes and its stated
//! duration.

use ffmpeg_next::{Packet, ffi};
use memchr::memmem;

use super::Demuxer;
use crate::error::Fault;
use crate::index::PacketEntry;
use crate::limits::check_frames;

/// A container puts fewer bytes than this between most packets.
const MAX_FRAMING_BYTES: i64 = 48;
/// The first bytes of what normally follows the last packet: Matroska's cues or tags, or FLV's end
/// of an H.264 sequence.
const TRAILERS: [&[u8]; 3] = [b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67", b"\x17\x02\0\0"];
const MATROSKA_START: &[u8] = b"\x1a\x45\xdf\xa3";

/// What reading every packet reveals about the integrity of the file.
#[derive(Debug, Default)]
pub(crate) struct Integrity {
    /// Each packet before which the demuxer skipped more bytes than usual, and how many bytes.
    pub(crate) skips: Vec<(usize, u64)>,
    /// Whether the streams end before the duration that the header states.
    pub(crate) ends_early: bool,
    /// The missing duration, if the file has enough unread bytes to hold it; otherwise zero.
    pub(crate) seconds_unread: f64,
}

impl Demuxer {
    /// Calls `visit` for every packet of the stream. The demuxer must not have read a packet yet.
    /// Damage that FFmpeg cannot get past ends the stream.
    pub(crate) fn scan(
        &mut self,
        mut visit: impl FnMut(&Self, &Packet) -> Result<(), Fault>,
    ) -> Result<Integrity, Fault> {
        // Skipped bytes can be detected only if the packets of all other streams are counted too.
        let is_audited = self.info.is_audited();
        let counts_bytes = is_audited || self.info.format == "nut";
        self.container.read_only_stream((!counts_bytes).then_some(self.info.index));
        let (mut integrity, mut count, mut next_byte, mut end) =
            (Integrity::default(), 0, None, 0.0);
        loop {
            let packet = match self.container.read() {
                Ok(Some(packet)) => packet,
                Ok(None) => break,
                Err(Fault::Content(_)) => {
                    integrity.ends_early = true;
                    break;
                }
                Err(fault) => return Err(fault),
            };
            if let position @ 0.. = packet.position() as i64 {
                let expected = next_byte.unwrap_or(position);
                if counts_bytes && position - expected > MAX_FRAMING_BYTES {
                    integrity.skips.push((count, (position - expected) as u64));
                }
                let additions: usize = packet.side_data().map(|side| side.data().len()).sum();
                let start = if counts_bytes { position.max(expected) } else { position };
                next_byte = Some(start + (packet.size() + additions) as i64);
                if let (Some(stream), Some(start)) =
                    (self.container.input.stream(packet.stream()), packet.pts())
                {
                    let ticks = start as f64 + packet.duration() as f64;
                    end = f64::max(end, ticks * f64::from(stream.time_base()));
                }
            }
            if self.accept(&packet) {
                visit(self, &packet)?;
                count += 1;
                check_frames(count, "video")?;
            }
        }
        self.container.read_only_stream(Some(self.info.index));
        let unread = next_byte.zip(self.info.file_size).map(|(read, size)| size as i64 - read);
        match (self.container.format().as_str(), next_byte) {
            // With the trailer in place no packet is missing, and a longer stated duration is
            // simply wrong.
            (_, Some(read)) if is_audited && self.has_trailer_at(read as u64)? => {}
            (_, Some(read)) if is_audited => {
                if let Some(bytes) = unread.filter(|&bytes| bytes > 4) {
                    integrity.skips.push((count, bytes as u64));
                }
                if let Some(missing) = self.seconds_missing(end) {
                    let has_the_bytes =
                        unread.unwrap_or(0) as f64 / missing > 0.5 * read as f64 / end;
                    integrity.seconds_unread = if has_the_bytes { missing } else { 0.0 };
                    integrity.ends_early = true;
                }
            }
            // These demuxers drop an incomplete last picture. A packet's position is that of its
            // header, so the header's size is added to find the packet's end.
            (format @ ("yuv4mpegpipe" | "ivf"), Some(read)) => {
                let mut rest = [0; 16];
                let end = read as u64 + if format == "ivf" { 12 } else { 6 };
                let len = self.container.io.peek(&mut rest, end)?;
                integrity.ends_early = !rest[..len].trim_ascii().is_empty();
            }
            _ => {}
        }
        let first_unread = self.sample_bytes(count).zip(self.info.file_size);
        integrity.ends_early |= first_unread.is_some_and(|(bytes, size)| bytes.end > size);
        Ok(integrity)
    }

    /// Finds the chunks in an AVI's index that have lost their start code, so that the parser
    /// merged them into the previous packet. `packets` are those that were read, and the result has
    /// the packet that follows each such chunk.
    pub(crate) fn merged_chunks(&mut self, packets: &[PacketEntry]) -> Result<Vec<usize>, Fault> {
        const HEADER_BYTES: u64 = 8;
        let mut merged = Vec::new();
        for chunk in (0..).map_while(|number| self.sample_bytes(number)).collect::<Vec<_>>() {
            let data = chunk.start + HEADER_BYTES;
            let next = packets.partition_point(|packet| (packet.position as u64) < chunk.start);
            if packets.get(next).is_some_and(|packet| packet.position as u64 > data) {
                let mut start = [0; 4];
                self.container.io.peek(&mut start, data)?;
                merged.extend((!matches!(start, [0, 0, 1, _] | [0, 0, 0, 1])).then_some(next));
            }
        }
        Ok(merged)
    }

    /// Whether [`Self::scan`] could find that the streams end early, given that their last packet
    /// ends at `last_byte` and that they last at least `seconds`.
    pub(crate) fn may_end_early(&mut self, last_byte: u64, seconds: f64) -> Result<bool, Fault> {
        Ok(self.seconds_missing(seconds).is_some() && !self.has_trailer_at(last_byte)?)
    }

    /// How many seconds the header's duration exceeds `end`, if that is more than a frame.
    fn seconds_missing(&self, end: f64) -> Option<f64> {
        let declared = self.container.input.duration() as f64 / f64::from(ffi::AV_TIME_BASE);
        Some(declared - end).filter(|&missing| missing > 1.5 / self.info.frame_rate.unwrap_or(1.0))
    }

    /// Whether the file's trailer is at `position`, with no other Matroska file appended after it.
    fn has_trailer_at(&mut self, position: u64) -> Result<bool, Fault> {
        const MAX_TRAILER_BYTES: u64 = 4 << 20;
        let unread = self.info.file_size.unwrap_or(0).saturating_sub(position);
        let mut rest = vec![0; unread.min(MAX_TRAILER_BYTES) as usize];
        self.container.io.peek(&mut rest, position)?;
        let mut start = rest.windows(4).take(MAX_FRAMING_BYTES as usize - 3);
        Ok(start.any(|id| TRAILERS.contains(&id)) && memmem::find(&rest, MATROSKA_START).is_none())
    }
}
