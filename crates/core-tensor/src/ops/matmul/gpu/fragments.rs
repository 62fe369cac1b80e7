//! Which matmuls a GPU's matrix units (tensor cores) can run, and the macros that their kernel
//! needs.

use core_types::internal::MatrixUnits;
use core_types::{DType, Device, KernelSource};

use super::tiled::{Patches, Tiled};
use super::tiling::{SMALL_TILE, Tile};
use crate::gpu::GROUP_THREADS;
use crate::walk::Axis;

/// The elements in one vectorised load of 16 bytes.
pub(crate) const VECTOR_ELEMENTS: usize = 8;

/// How a matmul's kernel is specialised for matrix units, apart from its tile and its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fragments {
    /// M, N and K of one multiply-add of fragments.
    pub(super) size: [u32; 3],
    pub(super) subgroup_threads: u32,
    /// Whether the left and the right matrix are contiguous along K.
    pub(super) is_k_major: [bool; 2],
    /// Whether the result is column-major.
    pub(super) is_column_major: bool,
}

/// The device's matrix units, if they multiply `dtype`.
pub(crate) fn units_for(device: &Device, dtype: DType) -> Option<MatrixUnits> {
    let units = device.limits().matrix_units?;
    (dtype == DType::F16 || dtype == DType::BF16 && units.multiplies_bf16).then_some(units)
}

impl Fragments {
    /// `None` if the device has no matrix units for the dtype, or an operand does not allow
    /// vectorised loads.
    pub(super) fn of(tiled: &Tiled<'_>) -> Option<Self> {
        let (device, dtype) = (tiled.tensors[0].device(), tiled.tensors[0].dtype());
        let fragments = Self {
            size: units_for(device, dtype)?.fragment,
            subgroup_threads: device.limits().subgroup_threads,
            is_k_major: tiled.is_k_major,
            is_column_major: tiled.is_column_major(),
        };
        let has_vector_loads =
            has_vector_loads(tiled, 1, &[tiled.rows]) && has_vector_loads(tiled, 2, &tiled.columns);
        fragments.subgroups_down().filter(|_| has_vector_loads).map(|_| fragments)
    }

    /// The subgroups form a grid over the tile. This is the number of rows in that grid, or `None`
    /// if the smallest tile cannot be divided among all the subgroups. The grid covers at most 32
    /// rows of the tile at once, since more sums would not fit the shared memory that they are
    /// stored through.
    fn subgroups_down(self) -> Option<usize> {
        let ([rows, columns, _], subgroups) =
            (self.size.map(|size| size as usize), GROUP_THREADS / self.subgroup_threads as usize);
        let down = subgroups.min(32 / rows);
        (down > 0 && subgroups / down * columns <= SMALL_TILE).then_some(down)
    }

    /// A suffix for the kernel's name, with the order of each matrix: `r` for row-major, `c` for
    /// column-major.
    pub(super) fn label(self) -> String {
        let order = |is_column_major| if is_column_major { 'c' } else { 'r' };
        let [left, right] = self.is_k_major;
        format!("_fragments_{}{}{}", order(!left), order(right), order(self.is_column_major))
    }

    pub(super) fn define(self, source: KernelSource, dtype: DType) -> KernelSource {
        let mut source = (source.define("SUBGROUP_THREADS", self.subgroup_threads))
            .define("SUBGROUPS_DOWN", self.subgroups_down().expect("`of` has checked it"))
            .define("FRAGMENT_ROWS", self.size[0])
            .define("FRAGMENT_COLUMNS", self.size[1])
            .define("FRAGMENT_DEPTH", self.size[2])
            .define("MULTIPLIES_BF16", dtype == DType::BF16)
            .define("LEFT_K_MAJOR", self.is_k_major[0])
            .define("RIGHT_K_MAJOR", self.is_k_major[1])
            .define("IS_COLUMN_MAJOR", self.is_column_major);
        source.uses_matrices = true;
        source
    }
}

/// The shared memory of a work group: a double buffer of both operands, in which each line is
/// padded by one vector.
pub(super) fn shared_bytes(Tile([rows, columns]): Tile, step: usize) -> usize {
    2 * (rows + columns) * (step + VECTOR_ELEMENTS) * 2
}

/// Whether `operand` can be loaded as whole, aligned vectors. `lines` are its axes other than K:
/// the rows of the left matrix, or the columns of the right one.
fn has_vector_loads(tiled: &Tiled<'_>, operand: usize, lines: &[Axis<4>]) -> bool {
    let is_k_major = tiled.is_k_major[operand - 1];
    let (vector_axes, other_axes) =
        if is_k_major { (&tiled.k[..], lines) } else { (lines, &tiled.k[..]) };
    let others = vector_axes[1..].iter().chain(other_axes).chain(&tiled.batch.axes);
    let steps = others.filter(|axis| axis.size > 1).map(|axis| axis.strides[operand]);
    let within_image =
        tiled.patches.iter().filter(|_| operand == 2).flat_map(|patches| patches.image_strides);
    let first = tiled.tensors[operand].buffer().address() + 2 * tiled.batch.start[operand] as u64;
    // In a convolution a vector must lie along the channels, since some of a row's pixels may be
    // padding.
    let is_of_channels =
        |patches: &Patches| is_k_major && patches.taps.iter().all(|moves| moves[0] == 0);
    vector_axes[0].strides[operand] == 1
        && vector_axes[0].size.is_multiple_of(VECTOR_ELEMENTS)
        && steps.chain(within_image).all(|step| step % VECTOR_ELEMENTS as isize == 0)
        && first.is_multiple_of(2 * VECTOR_ELEMENTS as u64)
        && tiled.patches.as_ref().is_none_or(is_of_channels)
}
