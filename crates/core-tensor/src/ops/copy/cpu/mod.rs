//! Copies on the CPU.

mod prefetcher;
mod runs;
mod tiles;
mod transpose;

use std::slice;

use core_graph::{Expr, Map};
use core_types::Result;

use super::plan::Strategy;
use crate::Tensor;
use crate::ops::map;
use crate::walk::Walk;

/// Copies by tiles or by runs where the layouts allow that, and otherwise as any other map.
///
/// # Safety
/// The walk is over the two tensors, which share no element.
pub(super) unsafe fn copy(
    operation: &'static str,
    walk: Walk<2>,
    strategy: Strategy,
    source: &Tensor,
    destination: &Tensor,
) -> Result<()> {
    let (from, to, queue) = (source.dtype(), destination.dtype(), destination.queue());
    let operands = [(destination.buffer(), true), (source.buffer(), false)];
    let event = if let Some(tiles) = tiles::Tiles::new(&walk, strategy, from, to) {
        // SAFETY: the operands are leased and disjoint, and contain the walk's positions.
        queue.run_routine(operation, &operands, move |bytes| unsafe {
            tiles.copy(bytes[1], bytes[0])
        })
    } else if let Some(runs) = runs::Runs::new(&walk, to.size()).filter(|_| from == to) {
        // SAFETY: as above.
        queue.run_routine(operation, &operands, move |bytes| unsafe {
            runs.copy(bytes[1], bytes[0]);
            Ok(())
        })
    } else {
        let map = Map::of_tensors(operation, Expr::cast(from, to));
        return map::cpu::run(&map, walk, slice::from_ref(source), destination);
    };
    event.map(drop)
}
