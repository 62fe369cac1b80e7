//! Finding the parameter sets that are in force where decoding starts.

use std::sync::Mutex;

use core_types::internal::{ProcessLocal, lock};

use super::PacketEntry;
use crate::bitstream::{ParameterLog, Syntax};
use crate::error::Fault;
use crate::progress::{Stage, report};
use crate::source::Media;

/// Enough for the NAL units that usually come before a packet's first slice.
const USUAL_HEAD_BYTES: usize = 128;
/// Parameter sets are searched for only within this many bytes of a packet's start.
const MAX_HEAD_BYTES: usize = 1 << 20;
/// The first bytes of this many key packets are requested together, so that a server can be asked
/// in parallel.
const KEYS_AT_ONCE: usize = 128;

#[derive(Debug, Default)]
pub(crate) struct Parameters {
    /// The parameter sets of all packets, if indexing read their headers. In that case the first
    /// packet has a hash.
    scanned: ParameterLog,
    /// Otherwise, the parameter sets of the key packets, which are read as seeks need them.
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

    /// The NAL units that a decoder must receive before packet `start`. If `with_sets` is false,
    /// that packet carries its own parameter sets.
    pub(crate) fn preamble(
        &self,
        media: &Media,
        packets: &[PacketEntry],
        syntax: Syntax,
        start: usize,
        with_sets: bool,
    ) -> Result<Vec<u8>, Fault> {
        if start == 0 || packets[0].hash.is_some() {
            return Ok(self.scanned.preamble(start, syntax, with_sets));
        }
        let KeyHeads { log, next_packet } = &mut *lock(self.of_keys.get());
        let end = if with_sets { start + 1 } else { 1 };
        while *next_packet < end {
            report(Stage::Waiting, 0, None)?;
            let matters = |&at: &usize| packets[at].is_key || packets[at].changes_configuration;
            let keys = Vec::from_iter((*next_packet..end).filter(matters).take(KEYS_AT_ONCE));
            let heads =
                read_heads(media, &Vec::from_iter(keys.iter().map(|&at| packets[at])), syntax)?;
            for (&key, head) in keys.iter().zip(heads) {
                if packets[key].changes_configuration {
                    log.record_configuration(key);
                }
                log.record(key, syntax, &head);
            }
            *next_packet = keys.get(KEYS_AT_ONCE - 1).map_or(end, |last| last + 1);
        }
        Ok(log.preamble(start, syntax, with_sets))
    }
}

/// Reads each of these packets up to its first slice, at the position that the sample table gives.
fn read_heads(media: &Media, keys: &[PacketEntry], syntax: Syntax) -> Result<Vec<Vec<u8>>, Fault> {
    let (mut heads, mut unfinished) = (vec![Vec::new(); keys.len()], Vec::from_iter(0..keys.len()));
    let mut file = if keys.is_empty() { return Ok(heads) } else { media.connect()? };
    while !unfinished.is_empty() {
        let next_piece = |at: usize| {
            let (known, most) = (heads[at].len(), MAX_HEAD_BYTES.min(keys[at].size as usize));
            let needed = syntax.bytes_to_first_slice(&heads[at]).filter(|_| known < most)?;
            let len = needed.saturating_add(USUAL_HEAD_BYTES).max(2 * known).min(most);
            let start = u64::try_from(keys[at].position).ok()?;
            Some((at, start + known as u64..start + len as u64))
        };
        let (asked, pieces): (Vec<_>, Vec<_>) = unfinished.drain(..).filter_map(next_piece).unzip();
        for (at, bytes) in asked.into_iter().zip(file.read_pieces(&pieces)?) {
            unfinished.extend((!bytes.is_empty()).then_some(at));
            heads[at].extend(bytes);
        }
    }
    Ok(heads)
}
