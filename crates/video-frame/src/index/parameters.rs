//! Finding the parameter sets that are in force where decoding starts.

use std::sync::Mutex;

use core_types::internal::{ProcessLocal, lock};

use super::PacketEntry;
use crate::bitstream::{ParameterLog, Syntax};
use crate::error::Fault;
use crate::progress::{Stage, report};
use crate::source::{Media, ReadAt};

/// Enough for the units that usually come before a packet's first slice.
const USUAL_HEAD_BYTES: usize = 128;
/// No parameter set follows this many bytes of other data.
const MOST_HEAD_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Parameters {
    /// Those of all packets, if indexing read the stream.
    scanned: ParameterLog,
    /// Otherwise those of the key packets, as far as seeks have needed them.
    of_keys: ProcessLocal<Mutex<KeyHeads>>,
}

#[derive(Debug, Default)]
struct KeyHeads {
    log: ParameterLog,
    next_packet: usize,
}

impl Parameters {
    pub(super) fn new(scanned: ParameterLog) -> Self {
        Self { scanned, of_keys: ProcessLocal::new() }
    }

    pub(crate) fn scanned(&self) -> &ParameterLog {
        &self.scanned
    }

    /// What a decoder must be given before packet `start`. Without `with_sets`, that packet has its
    /// own parameter sets.
    pub(crate) fn preamble(
        &self,
        media: &Media,
        packets: &[PacketEntry],
        syntax: Syntax,
        start: usize,
        with_sets: bool,
    ) -> Result<Vec<u8>, Fault> {
        if start == 0 || packets[start].hash.is_some() {
            return Ok(self.scanned.preamble(start, syntax, with_sets));
        }
        let KeyHeads { log, next_packet } = &mut *lock(self.of_keys.get());
        let (last, mut file) = (if with_sets { start } else { 0 }, None);
        while *next_packet <= last {
            let entry = &packets[*next_packet];
            if entry.changes_configuration {
                log.record_configuration(*next_packet);
            }
            if entry.is_key {
                report(Stage::Waiting, 0, None)?;
                let file = match &mut file {
                    Some(file) => file,
                    none => none.insert(media.connect()?),
                };
                log.record(*next_packet, syntax, &read_head(&mut **file, entry, syntax)?);
            }
            *next_packet += 1;
        }
        Ok(log.preamble(start, syntax, with_sets))
    }
}

/// The start of a packet of a sample table, up to its first slice.
fn read_head(file: &mut dyn ReadAt, entry: &PacketEntry, syntax: Syntax) -> Result<Vec<u8>, Fault> {
    let (mut head, most) = (Vec::new(), MOST_HEAD_BYTES.min(entry.size as usize));
    while let Some(needed) = syntax.bytes_to_first_slice(&head).filter(|_| head.len() < most) {
        let known = head.len();
        head.resize(needed.saturating_add(USUAL_HEAD_BYTES).max(2 * known).min(most), 0);
        let position = (entry.position as u64).saturating_add(known as u64);
        let filled = known + file.fill_at(&mut head[known..], position)?;
        if filled < head.len() {
            head.truncate(filled);
            break;
        }
    }
    Ok(head)
}
