//! Detecting an HEVC picture that refers to a picture which the decoder does not hold.

use super::{Sets, read_packet};
use crate::bitstream::Syntax;
use crate::bitstream::references::Continuity;
use crate::bitstream::vui::hevc_record_units;

struct ContinuityChecker {
    syntax: Syntax,
    sets: Sets,
    anchor: Option<i32>,
    keys: usize,
    /// The order counts of the intact pictures that the decoder holds.
    held: Vec<i32>,
}

pub(in super::super) fn continuity(
    syntax: Syntax,
    configuration: &[u8],
) -> Option<Box<dyn Continuity>> {
    let mut sets = Sets::default();
    hevc_record_units(configuration)?.into_iter().try_for_each(|unit| sets.add(unit))?;
    Some(Box::new(ContinuityChecker { syntax, sets, anchor: None, keys: 0, held: Vec::new() }))
}

impl Continuity for ContinuityChecker {
    fn lacks_a_reference(&mut self, packet: &[u8]) -> Option<bool> {
        let coded = read_packet(self.syntax, packet, &mut self.sets)?;
        self.keys += usize::from(coded.kind.is_key());
        let order = coded.order_after(self.anchor).filter(|_| self.keys > 0)?;
        self.anchor = if coded.anchors_order { Some(order) } else { self.anchor };
        let set = &coded.slices().next()?.set;
        let lacks_one = set
            .iter()
            .any(|of| of.is_used && !self.held.contains(&order.wrapping_add(of.distance)));
        self.held.retain(|&held| set.iter().any(|of| order.wrapping_add(of.distance) == held));
        self.held.extend((!lacks_one).then_some(order));
        // The leading (RASL) pictures of the run's first key frame are expected to lack references,
        // and this run never delivers them.
        Some(lacks_one && !(coded.kind.is_rasl() && self.keys == 1))
    }
}
