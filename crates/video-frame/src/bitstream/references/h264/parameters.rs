//! The parameter sets that are in force, as far as slice headers depend on them.

use std::collections::BTreeMap;

use crate::bitstream::bits::{Bits, refuse_if};
use crate::bitstream::h264_sequence::{OrderCount, Sequence};

/// The largest length of a frame's reference list, and the most references that a decoder keeps.
pub(super) const MAX_REFERENCES: u32 = 16;

/// A picture parameter set, with the sequence parameter set that it names.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parameters {
    pub(super) sequence: Sequence,
    pub(super) uses_cabac: bool,
    pub(super) has_bottom_order: bool,
    /// The lengths of the two lists of references, unless a slice states its own.
    pub(super) list_lens: [u32; 2],
    /// Whether P slices, and B slices, have a table of prediction weights.
    pub(super) has_weights: [bool; 2],
    pub(super) quantiser: i64,
    pub(super) has_deblocking_fields: bool,
}

/// The parameter sets by ID, each with the NAL unit that it came in.
#[derive(Default)]
pub(super) struct ParameterSets {
    sequences: BTreeMap<u32, (Vec<u8>, Sequence)>,
    pictures: BTreeMap<u32, (Vec<u8>, Parameters)>,
}

impl ParameterSets {
    pub(super) fn get(&self, id: u32) -> Option<&Parameters> {
        self.pictures.get(&id).map(|(_, parameters)| parameters)
    }

    /// Adds a sequence parameter set, and returns whether it differs from the one in force.
    pub(super) fn add_sequence(&mut self, unit: &[u8]) -> Option<bool> {
        let unit = without_padding(unit);
        let sequence = Sequence::read(&mut Bits::new(unit.get(1..)?)).filter(is_supported)?;
        let replaced = self.sequences.insert(sequence.id, (unit.into(), sequence));
        let is_change = replaced.is_none_or(|(earlier, _)| earlier != unit);
        if is_change {
            // Decoders disagree on what the dependent picture parameter sets would mean now, so the
            // stream must send them again.
            self.pictures.retain(|_, (_, parameters)| parameters.sequence.id != sequence.id);
        }
        Some(is_change)
    }

    /// Adds a picture parameter set (section 7.3.2.2), and returns whether it differs from the one
    /// in force.
    pub(super) fn add_picture(&mut self, unit: &[u8]) -> Option<bool> {
        let unit = without_padding(unit);
        let mut bits = Bits::new(unit.get(1..)?);
        let id = bits.code().filter(|&id| id < 256)?;
        let &(_, sequence) = self.sequences.get(&bits.code()?)?;
        let (uses_cabac, has_bottom_order) = (bits.flag()?, bits.flag()?);
        bits.code().filter(|&further_slice_groups| further_slice_groups == 0)?;
        let list_lens = [bits.code()? + 1, bits.code()? + 1];
        let has_weights = [bits.flag()?, bits.take(2).filter(|&mode| mode < 3)? == 1];
        let quantiser = 26 + i64::from(bits.signed_code()?);
        bits.skip_codes(2)?; // the quantisers of switching slices and of chroma
        let has_deblocking_fields = bits.flag()?;
        bits.skip(1)?; // constrained intra prediction
        let has_redundant_pictures = bits.flag()?;
        refuse_if(has_redundant_pictures)?;
        let parameters = Parameters {
            sequence,
            uses_cabac,
            has_bottom_order,
            list_lens,
            has_weights,
            quantiser,
            has_deblocking_fields,
        };
        let replaced = self.pictures.insert(id, (unit.into(), parameters));
        Some(replaced.is_none_or(|(earlier, _)| earlier != unit))
    }
}

fn is_supported(sequence: &Sequence) -> bool {
    matches!(sequence.order_count, OrderCount::LowBits(..=16) | OrderCount::FrameNum)
        && sequence.id < 32
        && sequence.extra_depth <= 6
        && sequence.frame_num_bits <= 16
        && (1..=MAX_REFERENCES).contains(&sequence.max_references)
        && !sequence.has_separate_planes
}

/// Removes the zeros that may pad a unit up to the next start code.
fn without_padding(unit: &[u8]) -> &[u8] {
    &unit[..unit.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}
