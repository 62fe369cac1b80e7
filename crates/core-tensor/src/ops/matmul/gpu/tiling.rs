//! How a matmul is divided among a GPU's work groups.

use core_types::DeviceClass;

use super::fragments;

/// The heights and widths that a tile can have. Doubling both halves the loads for each
/// multiplication.
pub(super) const SMALL_TILE: usize = 64;
pub(super) const LARGE_TILE: usize = 128;
/// The fewest steps in one split of K. A shorter split would spend more on its partial sums than on
/// its terms.
const MIN_SPLIT_STEPS: usize = 4;

/// About as many work groups as a device of this kind runs at once. Vulkan does not report that.
fn groups_to_fill_device(class: DeviceClass) -> usize {
    match class {
        DeviceClass::Emulator => 8,
        DeviceClass::IntegratedGpu => 32,
        _ => 256,
    }
}

/// The rows and the columns that one work group computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile(pub(super) [usize; 2]);

/// Which of the GPU's units do the multiplications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Arithmetic {
    F32,
    F64,
    MatrixUnits,
}

impl Tile {
    /// How much of K one step of the kernel's loop stages in shared memory. It is shorter for the
    /// largest tile, whose threads have few registers left for loads, and for `f64`, which takes
    /// twice the bytes.
    pub(super) fn step(self, arithmetic: Arithmetic) -> usize {
        match arithmetic {
            Arithmetic::MatrixUnits => 32,
            Arithmetic::F32 if self.0 != [LARGE_TILE; 2] => 16,
            _ => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tiling {
    pub(super) tile: Tile,
    /// Split-K: how many work groups share each tile, and how much of K each but the last takes.
    pub(super) splits: usize,
    pub(super) k_per_split: usize,
}

impl Tiling {
    /// `sizes` has the size of the batch, and then M, N and K.
    pub(super) fn new(
        class: DeviceClass,
        shared_bytes: usize,
        sizes: [usize; 4],
        arithmetic: Arithmetic,
    ) -> Self {
        let [batch, rows, columns, k] = sizes;
        let groups =
            |Tile(lengths)| batch * rows.div_ceil(lengths[0]) * columns.div_ceil(lengths[1]);
        let computed = |tile: Tile| groups(tile) * tile.0[0] * tile.0[1];
        let (smallest, filling) = (Tile([SMALL_TILE; 2]), groups_to_fill_device(class));
        let fits = |tile: Tile| match arithmetic {
            Arithmetic::F32 => true,
            Arithmetic::F64 => false,
            Arithmetic::MatrixUnits => {
                fragments::shared_bytes(tile, tile.step(arithmetic)) <= shared_bytes
            }
        };
        // Large tiles must still fill the GPU, and must not compute much more padding than small
        // tiles would.
        let larger =
            [[LARGE_TILE; 2], [SMALL_TILE, LARGE_TILE], [LARGE_TILE, SMALL_TILE]].map(Tile);
        let suits = |&tile: &Tile| {
            fits(tile) && groups(tile) >= filling && computed(tile) / 5 <= computed(smallest) / 4
        };
        let tile = larger.into_iter().find(suits).unwrap_or(smallest);
        let step = tile.step(arithmetic);
        let wanted = (2 * filling / groups(tile)).clamp(1, k.div_ceil(MIN_SPLIT_STEPS * step));
        let wanted = if tile == smallest { wanted } else { 1 };
        Self::with_splits(tile, wanted, k, arithmetic)
    }

    /// Divides `k` into up to `wanted` splits, each of whole steps.
    pub(super) fn with_splits(tile: Tile, wanted: usize, k: usize, arithmetic: Arithmetic) -> Self {
        let k_per_split = k.div_ceil(wanted).next_multiple_of(tile.step(arithmetic));
        Self { tile, splits: k.div_ceil(k_per_split), k_per_split }
    }
}

#[cfg(test)]
mod tests {
    use super::Arithmetic::{F32, F64};
    use super::*;

    fn on_a_large_gpu([rows, columns]: [usize; 2], k: usize, arithmetic: Arithmetic) -> Tiling {
        Tiling::new(DeviceClass::DiscreteGpu, 48 << 10, [1, rows, columns, k], arithmetic)
    }

    #[test]
    fn large_tiles_are_for_matmuls_that_fill_both_them_and_the_gpu() {
        assert_eq!(on_a_large_gpu([4096, 4096], 100, F32).tile, Tile([LARGE_TILE; 2]));
        assert_eq!(on_a_large_gpu([64, 1 << 20], 100, F32).tile, Tile([SMALL_TILE, LARGE_TILE]));
        assert_eq!(on_a_large_gpu([512, 512], 100, F32).tile, Tile([SMALL_TILE; 2]));
        assert_eq!(on_a_large_gpu([4096, 4096], 100, F64).tile, Tile([SMALL_TILE; 2]));
    }

    #[test]
    fn the_splits_are_whole_steps_and_cover_k_with_none_empty() {
        let sizes = [[1, 1], [65, 130], [700, 64], [3000, 2000]];
        for ([rows, columns], k) in (1..3000).flat_map(|k| sizes.map(|size| (size, k))) {
            let Tiling { tile, splits, k_per_split } = on_a_large_gpu([rows, columns], k, F32);
            assert!(k_per_split.is_multiple_of(tile.step(F32)));
            assert!((splits - 1) * k_per_split < k && k <= splits * k_per_split);
        }
        assert!(on_a_large_gpu([64, 64], 10_000, F32).splits > 100);
        assert_eq!(on_a_large_gpu([4096, 4096], 10_000, F32).splits, 1);
    }
}
