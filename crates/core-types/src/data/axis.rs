//! Resolving axes and indices, which count from the end if they are negative.
//!
//! The functions that take a shape name it in their errors. Those that take a rank are for callers
//! whose operands differ in shape.

use crate::data::layout::Dims;
use crate::{Error, Result};

/// The position of `index` among `len` items, or `None` if it is out of range.
pub fn resolve_index(index: isize, len: usize) -> Option<usize> {
    let from_start = if index < 0 { len.checked_add_signed(index)? } else { index as usize };
    (from_start < len).then_some(from_start)
}

/// Resolves one of `rank` axes.
///
/// # Errors
/// If it is out of range.
pub fn resolve_axis(operation: &'static str, axis: isize, rank: usize) -> Result<usize> {
    resolve_index(axis, rank).ok_or_else(|| {
        Error::invalid(operation, format!("axis {axis} is out of range for rank {rank}"))
    })
}

/// Resolves several of `rank` axes, keeping their order.
///
/// # Errors
/// If one is out of range, or two name the same axis.
pub fn resolve_axes(operation: &'static str, axes: &[isize], rank: usize) -> Result<Dims<usize>> {
    let repeated =
        |axis| Error::invalid(operation, format!("axes {axes:?} name axis {axis} twice"));
    collect_distinct(axes.iter().map(|&axis| resolve_axis(operation, axis, rank)), repeated)
}

/// Resolves an axis of `shape`.
///
/// # Errors
/// If it is out of range.
pub fn resolve_axis_of(operation: &'static str, axis: isize, shape: &[usize]) -> Result<usize> {
    resolve_index(axis, shape.len()).ok_or_else(|| no_such_axis(operation, axis, shape))
}

/// Resolves several axes of `shape`, keeping their order.
///
/// # Errors
/// If one is out of range, or two name the same axis.
pub fn resolve_axes_of(
    operation: &'static str,
    axes: &[isize],
    shape: &[usize],
) -> Result<Dims<usize>> {
    let repeated = |axis| Error::invalid(operation, format!("axis {axis} is repeated in {axes:?}"));
    collect_distinct(axes.iter().map(|&axis| resolve_axis_of(operation, axis, shape)), repeated)
}

pub(crate) fn no_such_axis(operation: &'static str, axis: isize, shape: &[usize]) -> Error {
    Error::invalid(operation, format!("axis {axis} is out of range for shape {shape:?}"))
}

fn collect_distinct(
    axes: impl Iterator<Item = Result<usize>>,
    repeated: impl Fn(usize) -> Error,
) -> Result<Dims<usize>> {
    let mut distinct = Dims::new();
    for axis in axes {
        let axis = axis?;
        if distinct.contains(&axis) {
            return Err(repeated(axis));
        }
        distinct.push(axis);
    }
    Ok(distinct)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_index_counts_from_the_end() {
        let resolved = [isize::MIN, -4, -3, -1, 0, 2, 3, isize::MAX].map(|at| resolve_index(at, 3));
        assert_eq!(resolved, [None, None, Some(0), Some(2), Some(0), Some(2), None, None]);
        assert_eq!([-1, 0].map(|at| resolve_index(at, 0)), [None; 2]);
    }

    #[test]
    fn axes_keep_their_order_and_must_be_distinct() {
        assert_eq!(*resolve_axes("fft", &[-1, 0], 3).unwrap(), [2, 0]);
        assert_eq!(*resolve_axes_of("sum", &[-1, 0], &[4, 5]).unwrap(), [1, 0]);
        for (outcome, expected) in [
            (resolve_axes("fft", &[1, -1], 2), "fft: axes [1, -1] name axis 1 twice"),
            (resolve_axes("fft", &[-3], 2), "fft: axis -3 is out of range for rank 2"),
            (resolve_axes_of("sum", &[1, -1], &[4, 5]), "sum: axis 1 is repeated in [1, -1]"),
            (resolve_axes_of("sum", &[2], &[4, 5]), "sum: axis 2 is out of range for shape [4, 5]"),
        ] {
            assert_eq!(outcome.unwrap_err().to_string(), expected);
        }
    }
}
