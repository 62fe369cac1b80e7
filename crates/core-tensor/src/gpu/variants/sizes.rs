//! Classes of sizes, so that few trials serve all calls, and none of them takes long.

use core_types::DeviceClass;

/// How many elements an operand of a timed sample may have. That is enough to fill a device of this
/// kind.
pub(crate) fn max_elements(class: DeviceClass) -> usize {
    match class {
        DeviceClass::Emulator => 1 << 13,
        DeviceClass::IntegratedGpu => 1 << 21,
        _ => 1 << 23,
    }
}

pub(crate) fn product(sizes: &[usize]) -> usize {
    sizes.iter().copied().fold(1, usize::saturating_mul)
}

/// Rounds `sizes` up to powers of two, and then halves the largest until the sample `fits`. No size
/// is halved once it is at its floor.
pub(crate) fn class_of<const AXES: usize>(
    sizes: [usize; AXES],
    floors: [usize; AXES],
    fits: impl Fn([usize; AXES]) -> bool,
) -> [usize; AXES] {
    let mut sizes = sizes.map(|size| size.min(isize::MAX as usize).next_power_of_two());
    while !fits(sizes) {
        let above_floor = (0..AXES).filter(|&axis| sizes[axis] > floors[axis]);
        let Some(largest) = above_floor.max_by_key(|&axis| sizes[axis]) else { break };
        sizes[largest] /= 2;
    }
    sizes
}

/// The class of a reduction, a softmax or a norm over contiguous rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowSizes {
    pub(crate) rows: usize,
    /// The length of a row, rounded up to a power of two.
    length: usize,
}

impl RowSizes {
    /// A work group takes half of this at once, so rows of this length use the same kernels as all
    /// longer ones.
    const LONG: usize = 1 << 14;
    /// Below this many elements, the launch takes most of the time.
    const SMALL: usize = 1 << 13;

    pub(crate) fn new(class: DeviceClass, rows: usize, length: usize) -> Self {
        let fits = |sizes: [usize; 2]| product(&sizes) <= max_elements(class);
        let [rows, length] = class_of([rows, length], [1, Self::LONG], fits);
        Self { rows, length }
    }

    pub(crate) fn is_small(self) -> bool {
        self.rows * self.length < Self::SMALL
    }

    /// Enough rows for several work groups, of which the last is not full.
    pub(crate) fn for_check(self) -> Self {
        let length = self.length.min(Self::LONG);
        Self { rows: (Self::SMALL / length).max(8) + 1, length }
    }

    /// The length of the sample's rows. It leaves some threads without an element, as most lengths
    /// do.
    pub(crate) fn sample_length(self) -> usize {
        self.length - self.length / 8
    }
}
