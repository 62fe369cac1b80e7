//! How a product of matrices is divided among a GPU's work groups.

use core_types::DeviceClass;

use super::fragments;

/// The sides that a tile can have. Twice the side halves the loads for each multiplication.
pub(super) const SMALL_SIDE: usize = 64;
pub(super) const LARGE_SIDE: usize = 128;
/// A shorter piece of the depth would spend more on its partial sums than on its terms.
const LEAST_PIECE_STEPS: usize = 4;

/// About as many work groups as a device of this kind runs at once. Vulkan does not report that.
fn filling_groups(class: DeviceClass) -> usize {
    match class {
        DeviceClass::Emulator => 8,
        DeviceClass::IntegratedGpu => 32,
        _ => 256,
    }
}

/// The rows and the columns that one work group computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile(pub(super) [usize; 2]);

/// What does the multiplications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Arithmetic {
    F32,
    F64,
    MatrixUnits,
}

impl Tile {
    /// The terms of each sum that go through shared memory together. A thread of the largest tile
    /// has few registers left for loading them, and one of `f64` has twice the bytes to share.
    pub(super) fn step(self, arithmetic: Arithmetic) -> usize {
        match arithmetic {
            Arithmetic::MatrixUnits => 32,
            Arithmetic::F32 if self.0 != [LARGE_SIDE; 2] => 16,
            _ => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tiling {
    pub(super) tile: Tile,
    /// How many work groups share each tile's sums, and the terms that each but the last takes.
    pub(super) pieces: usize,
    pub(super) piece_depth: usize,
}

impl Tiling {
    /// `sizes` are the matrices of the batch, their rows, their columns and their depth.
    pub(super) fn new(
        class: DeviceClass,
        shared_bytes: usize,
        sizes: [usize; 4],
        arithmetic: Arithmetic,
    ) -> Self {
        let [batch, rows, columns, depth] = sizes;
        let groups = |Tile(sides)| batch * rows.div_ceil(sides[0]) * columns.div_ceil(sides[1]);
        let computed = |tile: Tile| groups(tile) * tile.0[0] * tile.0[1];
        let (smallest, filling) = (Tile([SMALL_SIDE; 2]), filling_groups(class));
        let fits = |tile: Tile| match arithmetic {
            Arithmetic::F32 => true,
            Arithmetic::F64 => false,
            Arithmetic::MatrixUnits => {
                fragments::shared_bytes(tile, tile.step(arithmetic)) <= shared_bytes
            }
        };
        // A large tile must fill the GPU, and not reach much further beyond the edges than a small one.
        let larger =
            [[LARGE_SIDE; 2], [SMALL_SIDE, LARGE_SIDE], [LARGE_SIDE, SMALL_SIDE]].map(Tile);
        let suits = |&tile: &Tile| {
            fits(tile) && groups(tile) >= filling && computed(tile) / 5 <= computed(smallest) / 4
        };
        let tile = larger.into_iter().find(suits).unwrap_or(smallest);
        let step = tile.step(arithmetic);
        let wanted =
            (2 * filling / groups(tile)).clamp(1, depth.div_ceil(LEAST_PIECE_STEPS * step));
        let wanted = if tile == smallest { wanted } else { 1 };
        let piece_depth = depth.div_ceil(wanted).next_multiple_of(step);
        Self { tile, pieces: depth.div_ceil(piece_depth), piece_depth }
    }
}

#[cfg(test)]
mod tests {
    use super::Arithmetic::{F32, F64};
    use super::*;

    fn on_a_large_gpu([rows, columns]: [usize; 2], depth: usize, arithmetic: Arithmetic) -> Tiling {
        Tiling::new(DeviceClass::DiscreteGpu, 48 << 10, [1, rows, columns, depth], arithmetic)
    }

    #[test]
    fn large_tiles_are_for_products_that_fill_both_them_and_the_gpu() {
        assert_eq!(on_a_large_gpu([4096, 4096], 100, F32).tile, Tile([LARGE_SIDE; 2]));
        assert_eq!(on_a_large_gpu([64, 1 << 20], 100, F32).tile, Tile([SMALL_SIDE, LARGE_SIDE]));
        assert_eq!(on_a_large_gpu([512, 512], 100, F32).tile, Tile([SMALL_SIDE; 2]));
        assert_eq!(on_a_large_gpu([4096, 4096], 100, F64).tile, Tile([SMALL_SIDE; 2]));
    }

    #[test]
    fn the_pieces_are_whole_steps_and_cover_the_depth_with_none_empty() {
        let sizes = [[1, 1], [65, 130], [700, 64], [3000, 2000]];
        for ([rows, columns], depth) in (1..3000).flat_map(|depth| sizes.map(|size| (size, depth)))
        {
            let Tiling { tile, pieces, piece_depth } = on_a_large_gpu([rows, columns], depth, F32);
            assert!(piece_depth.is_multiple_of(tile.step(F32)));
            assert!((pieces - 1) * piece_depth < depth && depth <= pieces * piece_depth);
        }
        assert!(on_a_large_gpu([64, 64], 10_000, F32).pieces > 100);
        assert_eq!(on_a_large_gpu([4096, 4096], 10_000, F32).pieces, 1);
    }
}
