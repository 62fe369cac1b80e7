//! Products of complex numbers. Their parts cannot be reduced apart, as those of a sum can.

use core_graph::{AxisSet, compute_dtype};
use core_types::Result;

use crate::Tensor;

/// Multiplies one half of each axis by the other, until one element is left. The result has the
/// source's rank.
pub(super) fn run(axes: AxisSet, source: &Tensor, result: &Tensor) -> Result<()> {
    if source.layout().is_empty() {
        return result.fill(1);
    }
    let mut factors = source.cast(compute_dtype(source.dtype()))?;
    for axis in (0..source.shape().len()).filter(|&axis| axes.contains(axis)) {
        while let size @ 2.. = factors.shape()[axis] {
            let (axis, pairs) = (axis as isize, size / 2);
            let lower = factors.slice(axis, ..pairs, 1)?;
            // The halves may interleave in memory, so the product cannot be made in place.
            lower.mul(factors.slice(axis, size - pairs.., 1)?)?.copy_into(&lower)?;
            factors = factors.slice(axis, ..size - pairs, 1)?;
        }
    }
    factors.cast_into(result)
}
