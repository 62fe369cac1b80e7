//! Detecting a missing H.264 reference picture by a gap in `frame_num`.

use super::numbering::Numbers;
use super::parameters::ParameterSets;
use super::slice_header::{PictureHeader, SliceHeader};
use crate::bitstream::Syntax;
use crate::bitstream::references::{Continuity, Flaw};
use crate::bitstream::vui::h264_record_units;

struct ContinuityChecker {
    syntax: Syntax,
    sets: ParameterSets,
    /// The last reference picture.
    reference: Option<(PictureHeader, Numbers)>,
    /// The order count of the last intra picture that followed a gap. Pictures that are displayed
    /// before it refer to the missing pictures.
    resumed_at: Option<i64>,
}

pub(in super::super) fn continuity(
    syntax: Syntax,
    configuration: &[u8],
) -> Option<Box<dyn Continuity>> {
    let mut checker = ContinuityChecker {
        syntax,
        sets: ParameterSets::default(),
        reference: None,
        resumed_at: None,
    };
    h264_record_units(configuration)?.into_iter().try_for_each(|unit| checker.note_set(unit))?;
    Some(Box::new(checker))
}

impl ContinuityChecker {
    fn note_set(&mut self, unit: &[u8]) -> Option<()> {
        match unit.first()? & 0x9f {
            7 => self.sets.add_sequence(unit).map(drop),
            8 => self.sets.add_picture(unit).map(drop),
            _ => Some(()),
        }
    }

    fn first_slice(&mut self, mut packet: &[u8]) -> Option<SliceHeader> {
        loop {
            let unit;
            (unit, packet) = self.syntax.split_unit(packet)?;
            if matches!(unit.first()? & 0x9f, 1 | 5) {
                return SliceHeader::read(unit, &self.sets);
            }
            self.note_set(unit)?;
        }
    }
}

impl Continuity for ContinuityChecker {
    fn flaw(&mut self, packet: &[u8]) -> Option<Flaw> {
        let lacks_one = self.lacks_a_reference(packet);
        if lacks_one.is_none() {
            (self.sets, self.reference) = Default::default();
        }
        lacks_one?.then_some(Flaw::MissingReference)
    }
}

impl ContinuityChecker {
    fn lacks_a_reference(&mut self, packet: &[u8]) -> Option<bool> {
        let SliceHeader { picture, lists, .. } =
            self.first_slice(packet).filter(|of| !of.picture.sequence.allows_gaps)?;
        let Some((reference, numbers)) =
            self.reference.as_ref().filter(|_| picture.idr_id.is_none())
        else {
            (self.reference, self.resumed_at) =
                (picture.is_reference.then(|| (picture, Numbers::default())), None);
            return Some(false);
        };
        let numbers = numbers.next(reference, &picture);
        let follows_a_gap =
            picture.frame_num != (reference.frame_num + 1) % (1 << picture.sequence.frame_num_bits);
        let order = numbers.order(&picture);
        if follows_a_gap && lists.is_empty() {
            self.resumed_at = Some(order);
        }
        if picture.is_reference {
            self.reference = Some((picture, numbers));
        }
        // An intra picture needs no reference, but a decoder that sees the gap corrupts the
        // pictures after it. So the intra picture is reported too, and is then decoded again as the
        // start of a run.
        Some(follows_a_gap || Some(order) < self.resumed_at)
    }
}
