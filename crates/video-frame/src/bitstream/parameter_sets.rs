//! Restoring the state that an H.264 or HEVC decoder would have had from the packets that a seek
//! skips.
//!
//! Parameter sets that arrive within the stream stay in force until they are replaced, and a key
//! frame need not repeat them. So they are logged, and sent again before the first packet after a
//! seek. The same applies to x264's version note, an SEI message that makes FFmpeg imitate the bugs
//! of old x264 builds.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::bits::Bits;
use super::hevc_sequence::skip_hevc_profiles;
use super::{Codec, Syntax};

/// Earlier builds of x264 wrote lossless and 4:4:4 streams that differ from the standard.
const FIRST_STANDARD_X264_BUILD: u32 = 151;
/// The H.264 profiles that allow such streams.
pub(super) const PROFILES_OF_444: [u8; 2] = [44, 244];

/// A parameter set of one kind depends on those of the kinds before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Kind {
    EncoderNote,
    /// Not a NAL unit: the container gave a new configuration, which replaces all parameter sets.
    Configuration,
    Video,
    Sequence,
    Picture,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Change {
    packet: usize,
    kind: Kind,
    /// A unit replaces the previous unit with the same kind and ID.
    id: u32,
    unit: Vec<u8>,
}

/// A log of the changes to a decoder's parameter sets. Units that merely repeat an earlier one are
/// not stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ParameterLog {
    changes: Vec<Change>,
    /// The changes that are in force after the last packet that was recorded.
    #[serde(skip)]
    current: Vec<usize>,
}

impl ParameterLog {
    /// Records the parameter sets in a packet. Packets must be recorded in ascending order, and
    /// `data` may be only the packet's start.
    pub(crate) fn record(&mut self, packet: usize, syntax: Syntax, data: &[u8]) {
        for unit in syntax.units(data) {
            let Some((kind, id)) = syntax.identify(unit) else { continue };
            let mut current = self.current.iter().map(|&at| &self.changes[at]);
            let is_change = match current.find(|change| (change.kind, change.id) == (kind, id)) {
                Some(earlier) => earlier.unit != unit,
                None => kind != Kind::EncoderNote || syntax.is_note_of_old_x264(unit),
            };
            if is_change {
                self.push(Change { packet, kind, id, unit: unit.into() });
            }
        }
    }

    /// Records that the container gives a new configuration with this packet, which applies before
    /// the packet's units.
    pub(crate) fn record_configuration(&mut self, packet: usize) {
        let packet = packet.saturating_sub(1);
        self.push(Change { packet, kind: Kind::Configuration, id: 0, unit: Vec::new() });
    }

    fn push(&mut self, change: Change) {
        self.changes.push(change);
        apply(&self.changes, self.changes.len() - 1, &mut self.current);
    }

    /// The units that a decoder must receive before it starts at `packet`, framed as in a packet.
    pub(crate) fn preamble(&self, packet: usize, syntax: Syntax, with_sets: bool) -> Vec<u8> {
        let mut in_force = Vec::new();
        for at in 0..self.changes.partition_point(|change| change.packet < packet) {
            apply(&self.changes, at, &mut in_force);
        }
        let changes = in_force.iter().map(|&at| &self.changes[at]);
        let (notes, sets): (Vec<_>, Vec<_>) =
            changes.partition(|change| change.kind == Kind::EncoderNote);
        let needed = sets.into_iter().filter(|_| with_sets).chain(notes);
        needed.flat_map(|change| syntax.framed(&change.unit)).collect()
    }
}

/// Updates the list of changes that are in force with change number `at`.
fn apply(changes: &[Change], at: usize, in_force: &mut Vec<usize>) {
    let Change { kind, id, .. } = changes[at];
    let is_replaced = |&other: &usize| (changes[other].kind, changes[other].id) == (kind, id);
    // Replacing a set invalidates the sets that depend on it, which the stream must send again
    // after it.
    let ends_dependents = kind == Kind::Configuration
        || kind != Kind::EncoderNote && in_force.iter().any(is_replaced);
    in_force
        .retain(|other| !(is_replaced(other) || ends_dependents && changes[*other].kind > kind));
    in_force.extend((kind != Kind::Configuration).then_some(at));
}

impl Syntax {
    /// Whether a key packet carries its own parameter sets, so that no earlier packet matters. The
    /// exception is the stream's first packet, which may have x264's version note.
    pub(crate) fn is_self_contained(self, packet: &[u8]) -> bool {
        let unit_of = |wanted| {
            self.units(packet).find(|unit| self.identify(unit).is_some_and(|of| of.0 == wanted))
        };
        let depends_on_the_encoder = |sequence: &[u8]| {
            self.codec == Codec::H264
                && sequence.get(1).is_some_and(|profile| PROFILES_OF_444.contains(profile))
        };
        unit_of(Kind::Sequence).is_some_and(|sequence| !depends_on_the_encoder(sequence))
            && unit_of(Kind::Picture).is_some()
    }

    pub(super) fn is_note_of_old_x264(self, unit: &[u8]) -> bool {
        self.x264_build(unit).is_some_and(|build| build < FIRST_STANDARD_X264_BUILD)
    }

    pub(super) fn x264_build(self, unit: &[u8]) -> Option<u32> {
        const NOTE: &[u8] = b"x264 - core ";
        unit.first().filter(|&header| self.codec == Codec::H264 && header & 0x1f == 6)?;
        let after = &unit[memmem::find(unit, NOTE)? + NOTE.len()..];
        let digits = after.split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    /// The kind and the ID of a unit that a decoder retains; `None` for any other unit.
    fn identify(self, unit: &[u8]) -> Option<(Kind, u32)> {
        let (kind, header_bits) = match (self.codec, unit) {
            (Codec::H264, [header, ..]) => match header & 0x1f {
                6 => return self.x264_build(unit).map(|_| (Kind::EncoderNote, 0)),
                7 => (Kind::Sequence, 32),
                8 => (Kind::Picture, 8),
                _ => return None,
            },
            // The header's other bits name a layer, and only the base layer is decoded.
            (Codec::Hevc { .. }, [64, 0..8, ..]) => (Kind::Video, 16),
            (Codec::Hevc { .. }, [66, 0..8, ..]) => (Kind::Sequence, 16),
            (Codec::Hevc { .. }, [68, 0..8, ..]) => (Kind::Picture, 16),
            _ => return None,
        };
        let mut bits = Bits::new(unit);
        bits.skip(header_bits)?;
        if kind == Kind::Sequence && self.codec != Codec::H264 {
            skip_hevc_profiles(&mut bits)?;
        }
        let id = if kind == Kind::Video { bits.take(4) } else { bits.code() }?;
        let count = match (kind, self.codec) {
            (Kind::Picture, Codec::H264) => 256,
            (Kind::Picture, _) => 64,
            (_, Codec::H264) => 32,
            _ => 16,
        };
        (id < count).then_some((kind, id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEQUENCE: &[u8] = &[0x67, 100, 0, 31, 0x80, 1];
    const OTHER_SEQUENCE: &[u8] = &[0x67, 100, 0, 31, 0x80, 2];
    const PICTURE_0: &[u8] = &[0x68, 0x80, 1];
    const PICTURE_1: &[u8] = &[0x68, 0x40, 1];

    fn framed(units: &[&[u8]]) -> Vec<u8> {
        units.iter().flat_map(|unit| Syntax::h264(&[]).framed(unit)).collect()
    }

    #[test]
    fn the_latest_set_of_each_identifier_is_restated_after_those_it_depends_on() {
        let (syntax, mut log) = (Syntax::h264(&[]), ParameterLog::default());
        log.record(0, syntax, &framed(&[SEQUENCE, PICTURE_0, PICTURE_1]));
        log.record(3, syntax, &framed(&[SEQUENCE, PICTURE_0]));
        log.record(5, syntax, &framed(&[OTHER_SEQUENCE, PICTURE_0]));
        log.record_configuration(9);
        let preamble = |packet| log.preamble(packet, syntax, true);
        assert_eq!(preamble(5), framed(&[SEQUENCE, PICTURE_0, PICTURE_1]));
        assert_eq!(preamble(6), framed(&[OTHER_SEQUENCE, PICTURE_0]));
        assert!(preamble(0).is_empty() && preamble(9).is_empty());
    }

    #[test]
    fn only_the_note_of_an_old_x264_is_kept_until_another_replaces_it() {
        let (syntax, mut log) = (Syntax::h264(&[]), ParameterLog::default());
        let [old, new] = [&b"\x06\x05 x264 - core 148 r1"[..], b"\x06\x05 x264 - core 164 r1"];
        for (packet, note) in [new, old, new].into_iter().enumerate() {
            log.record(packet, syntax, &framed(&[note]));
        }
        let preambles = [1, 2, 3].map(|packet| log.preamble(packet, syntax, false));
        assert_eq!(preambles, [vec![], framed(&[old]), framed(&[new])]);
    }
}
