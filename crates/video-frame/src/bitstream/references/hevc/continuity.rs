//! Detecting an HEVC picture whose slice headers are invalid, or refer to a picture which the
//! decoder does not hold. FFmpeg 5.1 does not check how a header ends, and only logs a missing
//! reference.

use super::slice::{self, Kind, Slice};
use super::{PICTURE_SET, Sets, VIDEO_SET};
use crate::bitstream::Syntax;
use crate::bitstream::references::{Continuity, Flaw};
use crate::bitstream::vui::hevc_record_units;

/// The units that end a sequence and a stream.
const ENDS: [u8; 2] = [36, 37];

struct ContinuityChecker {
    syntax: Syntax,
    sets: Sets,
    history: History,
}

/// What is known of the pictures since decoding could last have started.
#[derive(Default)]
struct History {
    anchor: Option<i32>,
    keys: usize,
    /// The order counts of the intact pictures that the decoder holds.
    held: Vec<i32>,
}

/// The first slice of a picture.
struct Start {
    kind: Kind,
    is_in_lowest_layer: bool,
    slice: Slice,
}

pub(in super::super) fn continuity(
    syntax: Syntax,
    configuration: &[u8],
) -> Option<Box<dyn Continuity>> {
    let mut checker =
        ContinuityChecker { syntax, sets: Sets::default(), history: History::default() };
    let units = hevc_record_units(configuration)?.into_iter();
    units.filter(|unit| is_of_base_layer(unit)).for_each(|unit| checker.note_set(unit));
    Some(Box::new(checker))
}

/// Other layers hold a second view or transparency, which are not decoded.
fn is_of_base_layer(unit: &[u8]) -> bool {
    matches!(unit, [first, 1..8, ..] if first & 0x81 == 0)
}

impl ContinuityChecker {
    fn note_set(&mut self, unit: &[u8]) {
        if self.sets.add(unit).is_none() {
            // It may replace any of the others.
            self.sets = Sets::default();
        }
    }
}

impl Continuity for ContinuityChecker {
    fn flaw(&mut self, packet: &[u8]) -> Option<Flaw> {
        let (mut start, mut flaw) = (None::<Start>, None);
        for unit in self.syntax.units(packet).filter(|unit| is_of_base_layer(unit)) {
            let kind = Kind(unit[0] >> 1);
            let is_slice = kind.is_supported() || kind.is_broken_link();
            if (VIDEO_SET..=PICTURE_SET).contains(&kind.0) {
                self.note_set(unit);
            } else if ENDS.contains(&kind.0) || is_slice && !slice::has_known_sets(unit, &self.sets)
            {
                self.history = History::default();
            } else if is_slice {
                match (slice::read(unit, &self.sets), &start) {
                    (Some(Some(slice)), _) if slice.is_first => {
                        let picture = Start { kind, is_in_lowest_layer: unit[1] == 1, slice };
                        flaw = flaw.or(self.history.add(&picture));
                        start = Some(picture);
                    }
                    (Some(None), Some(_)) => {}
                    (Some(Some(slice)), Some(start)) if slice.continues(&start.slice) => {}
                    _ => flaw = Some(Flaw::DamagedHeader),
                }
            }
        }
        flaw
    }
}

impl History {
    fn add(&mut self, &Start { kind, is_in_lowest_layer, ref slice }: &Start) -> Option<Flaw> {
        if kind.is_broken_link() {
            *self = Self::default();
        }
        self.keys += usize::from(kind.is_key());
        let order = slice.order_after(kind, self.anchor).filter(|_| self.keys > 0)?;
        if kind.anchors_order() && is_in_lowest_layer {
            self.anchor = Some(order);
        }
        let set = &slice.set;
        // A key frame may list pictures for its leading pictures' sake, but never uses them.
        let lacks_one = !kind.is_key()
            && (set.iter())
                .any(|of| of.is_used && !self.held.contains(&order.wrapping_add(of.distance)));
        self.held.retain(|&held| set.iter().any(|of| order.wrapping_add(of.distance) == held));
        self.held.extend((!lacks_one).then_some(order));
        // The leading (RASL) pictures of the first key frame are expected to lack references, and
        // are never delivered.
        (lacks_one && !(kind.is_rasl() && self.keys == 1)).then_some(Flaw::MissingReference)
    }
}
