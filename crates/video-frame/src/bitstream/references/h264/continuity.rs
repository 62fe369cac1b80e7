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
    /// It is `None` until there is a reference picture to count from.
    history: Option<History>,
}

struct History {
    /// The last reference picture.
    reference: PictureHeader,
    numbers: Numbers,
    /// If the last picture was a first field, its `frame_num` and whether it is a bottom field.
    first_field: Option<(u32, bool)>,
    /// The order count of the last intra picture that followed a gap. Pictures that are displayed
    /// before it refer to the missing pictures.
    resumed_at: Option<i64>,
}

pub(in super::super) fn continuity(
    syntax: Syntax,
    configuration: &[u8],
) -> Option<Box<dyn Continuity>> {
    let mut checker = ContinuityChecker { syntax, sets: ParameterSets::default(), history: None };
    h264_record_units(configuration)?.into_iter().for_each(|unit| checker.note_set(unit));
    Some(Box::new(checker))
}

impl ContinuityChecker {
    fn note_set(&mut self, unit: &[u8]) {
        let is_change = match unit.first().map(|header| header & 0x9f) {
            Some(7) => self.sets.add_sequence(unit),
            Some(8) => self.sets.add_picture(unit),
            _ => return,
        };
        if is_change.is_none() {
            // It may replace any of the others.
            self.sets = ParameterSets::default();
        }
    }

    fn lacks_a_reference(&mut self, SliceHeader { picture, lists, .. }: SliceHeader) -> bool {
        let Some(history) = self.history.as_mut().filter(|_| picture.idr_id.is_none()) else {
            self.history = picture.is_reference.then(|| History::new(picture));
            return false;
        };
        let (reference, frame_num) = (&history.reference, picture.frame_num);
        let numbers = history.numbers.next(reference, &picture);
        let field = picture.field.map(|is_bottom| (frame_num, is_bottom));
        let is_second_field = (history.first_field.zip(field))
            .is_some_and(|(first, (frame_num, is_bottom))| first == (frame_num, !is_bottom));
        history.first_field = field.filter(|_| !is_second_field);

        // A splice is at an intra picture. Elsewhere a repeated number is an encoder's mistake,
        // which decoders tolerate.
        let next = (reference.frame_num + 1) % (1 << picture.sequence.frame_num_bits);
        let follows_a_gap = !is_second_field
            && frame_num != next
            && (frame_num != reference.frame_num || lists.is_empty());
        let order = numbers.order(&picture);
        if follows_a_gap && lists.is_empty() {
            history.resumed_at = Some(order);
        }
        // An intra picture needs no reference, but a decoder that sees the gap corrupts the
        // pictures after it. So the intra picture is reported too, and is then decoded again as the
        // start of a run.
        let lacks_one = follows_a_gap || !is_second_field && Some(order) < history.resumed_at;
        if picture.resets {
            *history = History::new(picture);
        } else if picture.is_reference {
            (history.reference, history.numbers) = (picture, numbers);
        }
        lacks_one
    }
}

impl History {
    fn new(mut reference: PictureHeader) -> Self {
        if reference.resets {
            (reference.frame_num, reference.order_low_bits) = (0, 0);
        }
        let first_field = reference.field.map(|is_bottom| (reference.frame_num, is_bottom));
        Self { reference, numbers: Numbers::default(), first_field, resumed_at: None }
    }
}

impl Continuity for ContinuityChecker {
    fn flaw(&mut self, packet: &[u8]) -> Option<Flaw> {
        let mut lacks_one = false;
        for unit in self.syntax.units(packet) {
            if !unit.first().is_some_and(|header| matches!(header & 0x9f, 1 | 5)) {
                self.note_set(unit);
                continue;
            }
            let header = SliceHeader::read(unit, &self.sets);
            let Some(header) = header.filter(|of| !of.picture.sequence.allows_gaps) else {
                self.history = None;
                break;
            };
            // A packet can hold both fields of a frame.
            let is_frame = header.picture.field.is_none();
            if is_frame || header.first_macroblock == 0 {
                lacks_one |= self.lacks_a_reference(header);
            }
            if is_frame {
                break;
            }
        }
        lacks_one.then_some(Flaw::MissingReference)
    }
}
