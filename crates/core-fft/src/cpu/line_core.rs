//! The transform of a tile, whether its lines are complex or have an odd number of reals.

use super::real_core::{self, RealCore};
use super::tile_core::{self, TileCore};
use super::vector::Vector;
use crate::arithmetic::Point;

/// A tile of this size stays in the L1 cache, beside its tables and the lines in transit.
const L1_TILE_BYTES: usize = 16 << 10;
/// The extra cost of each point of a larger tile, in the units of [`tile_core::cost`].
const L2_COST: usize = 16;

pub(super) enum LineCore<V: Vector> {
    Complex(TileCore<V>),
    Real(RealCore<V>),
}

pub(super) fn cost(length: usize, is_real: bool) -> Option<usize> {
    if is_real { real_core::cost(length) } else { tile_core::cost(length) }
}

/// What a tile of this many points loses to misses of the L1 cache.
pub(super) fn cache_cost<V: Vector>(points: usize) -> usize {
    if points * size_of::<Point<V>>() > L1_TILE_BYTES { L2_COST * points } else { 0 }
}

impl<V: Vector> LineCore<V> {
    pub(super) fn new(length: usize, is_real: bool) -> Option<Self> {
        match is_real {
            true => RealCore::new(length).map(Self::Real),
            false => TileCore::new(length).map(Self::Complex),
        }
    }

    /// The points of the whole tile.
    pub(super) fn points(&self) -> usize {
        match self {
            Self::Complex(core) => core.points,
            Self::Real(core) => core.points,
        }
    }

    /// The position in the tile of each frequency of a forward transform.
    pub(super) fn spectrum(&self) -> &[usize] {
        match self {
            Self::Complex(core) => &core.slots[1],
            Self::Real(core) => &core.spectrum,
        }
    }

    pub(super) fn visits(&self) -> usize {
        match self {
            Self::Complex(core) => core.visits(),
            Self::Real(core) => core.visits(),
        }
    }

    pub(super) fn method(&self) -> String {
        match self {
            Self::Complex(core) => core.method(),
            Self::Real(core) => core.method(),
        }
    }
}
