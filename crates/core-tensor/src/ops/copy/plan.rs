//! Choosing how to copy between two layouts.

use crate::walk::{Axis, Walk};

/// The most channels that are interleaved or split by shuffles.
pub(super) const MAX_SHUFFLED_CHANNELS: usize = 4;
/// A tile that is narrower than this gains nothing over a plain loop.
pub(super) const MIN_TILE_SIZE: usize = 16;

/// How to copy. Operand 0 of the walk is the destination, and operand 1 is the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strategy {
    /// Both tensors are one contiguous run.
    Plain,
    /// The destination is contiguous along the walk's first axis, and the source along this one.
    Transpose(usize),
    /// A transpose in which one tensor has a few interleaved channels.
    Shuffle(usize),
    General,
}

pub(super) fn choose(walk: &Walk<2>) -> Strategy {
    let written = walk.axes[0];
    if walk.axes.len() == 1 && (written.strides == [1, 1] || written.size == 1) {
        return Strategy::Plain;
    }
    let across =
        walk.denser_axis(1).filter(|&at| written.strides[0] == 1 && walk.axes[at].strides[1] == 1);
    let Some(at) = across else { return Strategy::General };
    let read = walk.axes[at];
    let interleaves = |channels: Axis<2>, pixels: Axis<2>, operand: usize| {
        channels.size <= MAX_SHUFFLED_CHANNELS && pixels.strides[operand] == channels.size as isize
    };
    if written.size.max(read.size) < MIN_TILE_SIZE {
        Strategy::General
    } else if interleaves(written, read, 0) || interleaves(read, written, 1) {
        Strategy::Shuffle(at)
    } else {
        Strategy::Transpose(at)
    }
}

/// The same copy in units of reals, with an extra axis for the two parts of each complex number.
pub(super) fn of_parts(walk: &Walk<2>) -> Walk<2> {
    let doubled = walk
        .axes
        .iter()
        .map(|axis| Axis { size: axis.size, strides: axis.strides.map(|stride| 2 * stride) });
    Walk::new(doubled.chain([Axis { size: 2, strides: [1, 1] }]), walk.start.map(|start| 2 * start))
}

#[cfg(test)]
mod tests {
    use core_types::{DimOrder, Layout};

    use super::*;

    #[test]
    fn each_kind_of_copy_gets_its_strategy() {
        let strategy = |to: &Layout, from: &Layout| choose(&Walk::over([Some(to), Some(from)]));
        let layouts = |channels| {
            let (shape, last) = ([2, channels, 20, 30], DimOrder::channels_last(4).unwrap());
            (Layout::contiguous(&shape).unwrap(), Layout::with_dim_order(&shape, &last).unwrap())
        };
        let ((planar, packed), (deep, deep_packed)) = (layouts(3), layouts(64));
        assert_eq!(strategy(&packed.flip(0).unwrap(), &packed.flip(0).unwrap()), Strategy::Plain);
        assert_eq!(strategy(&packed, &planar), Strategy::Shuffle(1));
        assert_eq!(strategy(&planar, &packed), Strategy::Shuffle(1));
        assert_eq!(strategy(&deep, &deep_packed), Strategy::Transpose(1));
        assert_eq!(strategy(&planar, &planar.flip(-1).unwrap()), Strategy::General);
    }
}
