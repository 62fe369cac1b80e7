//! Building the frame index, by the cheapest means that can be trusted.

use std::fs::File;
use std::sync::Arc;

use crate::error::Fault;
use crate::ffmpeg::{CodecId, Decoder, Demuxer, Frame, HeaderParser, Packet, entry_of};
use crate::frame_index::{FrameIndex, PacketEntry};

/// Decoding one picture takes about as long as reading the headers in this many bytes.
const BYTES_SCANNED_PER_DECODE: u64 = 32 << 20;

pub(crate) struct Indexed {
    pub(crate) index: FrameIndex,
    /// The stored width and height of the first picture.
    pub(crate) size: [usize; 2],
}

/// Indexes the stream of `demuxer`, which has not read yet, and leaves it at any position.
pub(crate) fn build(file: &Arc<File>, demuxer: &mut Demuxer) -> Result<Indexed, Fault> {
    let _span = tracing::debug_span!("index").entered();
    let from_timestamps =
        if demuxer.info().is_well_framed { by_timestamps(file, demuxer)? } else { None };
    let indexed = match from_timestamps {
        Some(indexed) => indexed,
        None => by_decoding(&mut Demuxer::open(file)?)?,
    };
    if indexed.index.frames().is_empty() {
        return Err(Fault::content("its video stream has no frames"));
    }
    Ok(indexed)
}

/// `None` if there is any sign that the timestamps do not number the frames that play.
fn by_timestamps(file: &Arc<File>, demuxer: &mut Demuxer) -> Result<Option<Indexed>, Fault> {
    let mut index = FrameIndex::new(demuxer.list_packets()?);
    let (packets, frames) = (index.packets(), index.frames());
    let is_sound = packets.iter().all(|packet| packet.timestamp.is_some())
        && frames.is_sorted_by(|&a, &b| packets[a].order < packets[b].order)
        // A stream that was cut within a group starts with pictures that may not decode.
        && frames.iter().all(|&packet| index.key_for(packet).is_some());
    let Some(&first) = packets.first().filter(|_| is_sound) else { return Ok(None) };

    let Some(packet) = rewind(file, demuxer, &first)? else { return Ok(None) };
    let mut parser = HeaderParser::new(demuxer)?;
    let headers = parser.parse(&packet);
    if headers.is_field {
        return Ok(None);
    }
    let declared = demuxer.info().size;
    let is_size_in_doubt = declared.contains(&0) || ![declared, [0; 2]].contains(&headers.size);
    // Muxing a bare stream gives timestamps that rise in decoding order, whatever the real order.
    let mut is_order_in_doubt =
        matches!(demuxer.info().codec, CodecId::H264 | CodecId::HEVC) && !index.is_reordered();

    let file_size = file.metadata()?.len();
    let mut size = declared;
    if is_size_in_doubt || is_order_in_doubt && file_size > BYTES_SCANNED_PER_DECODE {
        let mut decoder = Decoder::for_indexing(demuxer)?;
        let decoded = decoder
            .send(packet, 0)
            .and_then(|()| decoder.finish())
            .and_then(|()| decoder.receive());
        let Ok(Some(frame)) = decoded else { return Ok(None) };
        size = frame.size();
        is_order_in_doubt &= decoder.may_reorder();
    }
    if is_order_in_doubt && !rest_is_in_order(demuxer, &mut parser, headers.picture_order) {
        return Ok(None);
    }
    if demuxer.has_sample_table() {
        // The table of a file that was cut short still lists every packet.
        index.trim_end(|packet| {
            packet.position.saturating_add(packet.size.into()) > file_size as i64
        });
    }
    Ok(Some(Indexed { index, size }))
}

/// Reads the first packet again.
fn rewind(
    file: &Arc<File>,
    demuxer: &mut Demuxer,
    first: &PacketEntry,
) -> Result<Option<Packet>, Fault> {
    if let Some(timestamp) = first.timestamp
        && let Ok(Some(mut packet)) = demuxer.seek(timestamp).and_then(|()| demuxer.read())
        && first.is_same_packet(&entry_of(&packet))
    {
        demuxer.restate_configuration(&mut packet)?;
        return Ok(Some(packet));
    }
    *demuxer = Demuxer::open(file)?;
    demuxer.read()
}

/// Whether the remaining pictures' own headers show them in the order of the file.
fn rest_is_in_order(demuxer: &mut Demuxer, parser: &mut HeaderParser, mut previous: i32) -> bool {
    while let Ok(Some(packet)) = demuxer.read() {
        let headers = parser.parse(&packet);
        if headers.is_field || !headers.is_key && headers.picture_order < previous {
            return false;
        }
        previous = headers.picture_order;
    }
    true
}

/// Decodes the whole stream, and notes which packet each picture comes from.
fn by_decoding(demuxer: &mut Demuxer) -> Result<Indexed, Fault> {
    tracing::debug!("timestamps cannot number the frames, so the stream is decoded once");
    let mut decoder = Decoder::for_indexing(demuxer)?;
    let mut survey = Survey::default();
    loop {
        let packet = demuxer.read()?;
        let is_end = packet.is_none();
        let sent = match packet {
            Some(packet) => {
                survey.packets.push(PacketEntry { order: None, ..entry_of(&packet) });
                decoder.send(packet, survey.packets.len() - 1)
            }
            None => decoder.finish(),
        };
        let outcome = sent.and_then(|()| {
            while let Some(frame) = decoder.receive()? {
                survey.note(&frame)?;
            }
            Ok(())
        });
        // Before the first picture, errors only mean that the stream was cut. After it, a lost
        // picture would shift the numbers of all that follow.
        if let (Err(fault), Some(_)) = (outcome, survey.size) {
            let frame = survey.pictures;
            return Err(Fault::content(format!(
                "its frames cannot be numbered after frame {frame}: {fault}"
            )));
        }
        if is_end {
            return Ok(Indexed {
                index: FrameIndex::new(survey.packets),
                size: survey.size.unwrap_or_default(),
            });
        }
    }
}

#[derive(Default)]
struct Survey {
    packets: Vec<PacketEntry>,
    pictures: i64,
    size: Option<[usize; 2]>,
}

impl Survey {
    fn note(&mut self, frame: &Frame) -> Result<(), Fault> {
        self.size.get_or_insert(frame.size());
        let entry = (frame.packet().and_then(|packet| self.packets.get_mut(packet)))
            .filter(|entry| entry.order.is_none())
            .ok_or_else(|| Fault::content("a picture has no packet of its own"))?;
        entry.order = Some(self.pictures);
        entry.is_key &= frame.is_key();
        self.pictures += 1;
        Ok(())
    }
}
