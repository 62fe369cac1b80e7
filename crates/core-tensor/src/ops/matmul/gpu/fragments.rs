//! Which products a GPU's matrix units can take, and the definitions that their kernel needs.

use core_types::internal::MatrixUnits;
use core_types::{DType, Device, KernelSource};

use super::tiled::{Patches, Tiled};
use super::tiling::{SMALL_SIDE, Tile};
use crate::gpu::GROUP_THREADS;
use crate::walk::Axis;

/// The elements that a thread moves in one access.
pub(crate) const RUN: usize = 8;

/// The specialisation of a product on matrix units, beside its tile and its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fragments {
    /// The rows, the columns and the depth of one multiplication.
    pub(super) size: [u32; 3],
    pub(super) subgroup_threads: u32,
    /// Whether the runs of the left and of the right matrix lie along the depth.
    pub(super) is_by_depth: [bool; 2],
    /// Of the result.
    pub(super) is_column_major: bool,
}

/// The device's matrix units, if they multiply `dtype`.
pub(crate) fn units_for(device: &Device, dtype: DType) -> Option<MatrixUnits> {
    let units = device.limits().matrix_units?;
    (dtype == DType::F16 || dtype == DType::BF16 && units.multiplies_bf16).then_some(units)
}

impl Fragments {
    /// `None` if the device has no matrix units for the product, or an operand is not aligned runs.
    pub(super) fn of(tiled: &Tiled<'_>) -> Option<Self> {
        let (device, dtype) = (tiled.tensors[0].device(), tiled.tensors[0].dtype());
        let nearest_column = tiled.columns.iter().find(|axis| axis.size > 1);
        let fragments = Self {
            size: units_for(device, dtype)?.fragment,
            subgroup_threads: device.limits().subgroup_threads,
            is_by_depth: tiled.is_by_depth,
            is_column_major: nearest_column
                .is_none_or(|axis| tiled.rows.strides[0].abs() < axis.strides[0].abs()),
        };
        let is_in_runs =
            is_in_runs(tiled, 1, &[tiled.rows]) && is_in_runs(tiled, 2, &tiled.columns);
        fragments.subgroups_down().filter(|_| is_in_runs).map(|_| fragments)
    }

    /// How many subgroups share a tile's rows, if the smallest tile can be divided among them all. The
    /// others share its columns. With more than 32 rows between them, their sums would not fit the
    /// shared memory that they pass through.
    fn subgroups_down(self) -> Option<usize> {
        let ([rows, columns, _], subgroups) =
            (self.size.map(|size| size as usize), GROUP_THREADS / self.subgroup_threads as usize);
        let down = subgroups.min(32 / rows);
        (down > 0 && subgroups / down * columns <= SMALL_SIDE).then_some(down)
    }

    /// For the kernel's name.
    pub(super) fn label(self) -> String {
        let order = |is_column_major| if is_column_major { 'c' } else { 'r' };
        let [left, right] = self.is_by_depth;
        format!("_fragments_{}{}{}", order(!left), order(right), order(self.is_column_major))
    }

    pub(super) fn define(self, source: KernelSource, dtype: DType) -> KernelSource {
        let mut source = (source.define("SUBGROUP_THREADS", self.subgroup_threads))
            .define("SUBGROUPS_DOWN", self.subgroups_down().expect("`of` has checked it"))
            .define("FRAGMENT_ROWS", self.size[0])
            .define("FRAGMENT_COLUMNS", self.size[1])
            .define("FRAGMENT_DEPTH", self.size[2])
            .define("MULTIPLIES_BF16", dtype == DType::BF16)
            .define("LEFT_BY_DEPTH", self.is_by_depth[0])
            .define("RIGHT_BY_DEPTH", self.is_by_depth[1])
            .define("IS_COLUMN_MAJOR", self.is_column_major);
        source.uses_matrices = true;
        source
    }
}

/// The shared memory of a work group: two steps of both operands, with a run of padding in each line.
pub(super) fn shared_bytes(Tile([rows, columns]): Tile, step: usize) -> usize {
    2 * (rows + columns) * (step + RUN) * 2
}

/// Whether operand `side`, whose rows or columns are `lines`, is whole runs at aligned addresses.
fn is_in_runs(tiled: &Tiled<'_>, side: usize, lines: &[Axis<4>]) -> bool {
    let is_by_depth = tiled.is_by_depth[side - 1];
    let (along, across) =
        if is_by_depth { (&tiled.depth[..], lines) } else { (lines, &tiled.depth[..]) };
    let others = along[1..].iter().chain(across).chain(&tiled.batch.axes);
    let steps = others.filter(|axis| axis.size > 1).map(|axis| axis.strides[side]);
    let within_image =
        tiled.patches.iter().filter(|_| side == 2).flat_map(|patches| patches.image_strides);
    let first = tiled.tensors[side].buffer().address() + 2 * tiled.batch.start[side] as u64;
    // A run of a convolution's depth must be channels, since pixels may be in the padding.
    let is_of_channels =
        |patches: &Patches| is_by_depth && patches.taps.iter().all(|moves| moves[0] == 0);
    along[0].strides[side] == 1
        && along[0].size.is_multiple_of(RUN)
        && steps.chain(within_image).all(|step| step % RUN as isize == 0)
        && first.is_multiple_of(2 * RUN as u64)
        && tiled.patches.as_ref().is_none_or(is_of_channels)
}
