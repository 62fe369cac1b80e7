//! How the indices of a tensor are shared among parts.

use std::fmt;
use std::ops::Range;

use core_tensor::{Error, Result};
use core_types::internal::resolve_axis;

/// A box of indices: a range along each axis.
pub(super) type Region = Vec<Range<usize>>;

pub(super) fn shape_of(region: &Region) -> Vec<usize> {
    region.iter().map(Range::len).collect()
}

pub(super) fn element_count(region: &Region) -> usize {
    region.iter().map(Range::len).product()
}

pub(super) fn intersection(a: &Region, b: &Region) -> Region {
    a.iter().zip(b).map(|(a, b)| a.start.max(b.start)..a.end.min(b.end)).collect()
}

/// Cuts `region` along `axis`, in proportion to `shares`, whose sum is not zero.
pub(super) fn cut(region: &Region, axis: usize, shares: &[usize]) -> Vec<Region> {
    let (range, total) = (&region[axis], shares.iter().sum::<usize>() as u128);
    let boundary = |sum: usize| range.start + (range.len() as u128 * sum as u128 / total) as usize;
    let mut sum = 0;
    let piece = |&share: &usize| {
        let mut piece = region.clone();
        piece[axis] = boundary(sum)..boundary(sum + share);
        sum += share;
        piece
    };
    shares.iter().map(piece).collect()
}

/// How a tensor is divided into parts: into slabs along one axis, or into pencils along two.
///
/// An axis is divided in proportion to shares. So `[1, 1, 1]` is as even as the length allows,
/// shares that add up to the length are the exact sizes, and a share of 0 is an empty part.
///
/// ```
/// let pencils = core_fft::Division::along(0, &[1, 1]).and_along(1, &[5, 3]);
/// assert_eq!(pencils.ranges(&[6, 8, 4])?[1], [0..3, 5..8, 0..4]);
/// # Ok::<(), core_fft::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Division {
    /// Each axis, with its shares.
    cuts: Vec<(isize, Vec<usize>)>,
}

impl Division {
    /// Slabs: one part for each share of `axis`.
    pub fn along(axis: isize, shares: &[usize]) -> Self {
        Self { cuts: vec![(axis, shares.to_vec())] }
    }

    /// Pencils: divides each slab again. The parts of the first slab come first.
    pub fn and_along(mut self, axis: isize, shares: &[usize]) -> Self {
        self.cuts.push((axis, shares.to_vec()));
        self
    }

    /// The indices that each part holds of a tensor of `shape`, as a range along each axis.
    ///
    /// # Errors
    /// If there are more than two axes, one is out of range, or its shares add up to 0.
    pub fn ranges(&self, shape: &[usize]) -> Result<Vec<Vec<Range<usize>>>> {
        Ok(self.resolved("division", shape.len())?.regions(shape))
    }

    /// The same division, checked, and with no negative axis. The methods below need that.
    pub(super) fn resolved(&self, operation: &'static str, rank: usize) -> Result<Self> {
        let invalid = |reason| Error::invalid(operation, reason);
        if self.cuts.len() > 2 {
            let count = self.cuts.len();
            return Err(invalid(format!("a division has one or two axes, and this has {count}")));
        }
        let resolve = |(axis, shares): &(isize, Vec<usize>)| match shares
            .iter()
            .try_fold(0_usize, |sum, &share| sum.checked_add(share))
        {
            Some(1..) => Ok((resolve_axis(operation, *axis, rank)? as isize, shares.clone())),
            Some(0) => Err(invalid(format!("the shares {shares:?} add up to 0"))),
            None => Err(invalid(format!("the shares {shares:?} are too large"))),
        };
        Ok(Self { cuts: self.cuts.iter().map(resolve).collect::<Result<_>>()? })
    }

    pub(super) fn part_count(&self) -> usize {
        self.cuts.iter().map(|(_, shares)| shares.len()).product()
    }

    pub(super) fn regions(&self, shape: &[usize]) -> Vec<Region> {
        let whole = shape.iter().map(|&size| 0..size).collect();
        self.cuts.iter().fold(vec![whole], |regions, (axis, shares)| {
            regions.iter().flat_map(|region| cut(region, *axis as usize, shares)).collect()
        })
    }

    /// The fraction of the tensor that each part would hold, if there were no rounding.
    pub(super) fn fractions(&self) -> Vec<f64> {
        self.cuts.iter().fold(vec![1.0], |fractions, (_, shares)| {
            let total = shares.iter().sum::<usize>() as f64;
            let divide = |whole: f64| shares.iter().map(move |&share| whole * share as f64 / total);
            fractions.into_iter().flat_map(divide).collect()
        })
    }

    /// Whether each line along `axis` lies in one part, whatever its length.
    pub(super) fn keeps_whole(&self, axis: usize) -> bool {
        let mut cuts = self.cuts.iter().filter(|(divided, _)| *divided as usize == axis);
        cuts.all(|(_, shares)| shares.iter().filter(|&&share| share > 0).count() == 1)
    }

    /// The same shares, along the axes that `new_axis` gives for the present ones.
    pub(super) fn moved(&self, new_axis: impl Fn(usize) -> usize) -> Self {
        let mut moved = self.clone();
        moved.cuts.iter_mut().for_each(|(axis, _)| *axis = new_axis(*axis as usize) as isize);
        moved
    }

    /// The same shares along every choice of axes, with the outer axes first.
    pub(super) fn along_any_axes(&self, rank: usize) -> Vec<Self> {
        self.cuts.iter().fold(vec![Self { cuts: Vec::new() }], |starts, (_, shares)| {
            let extend = |start: Self| {
                (0..rank).map(move |axis| start.clone().and_along(axis as isize, shares))
            };
            starts.into_iter().flat_map(extend).collect()
        })
    }

    /// The division that gives everything to the part with the largest share.
    pub(super) fn gathered(&self) -> Self {
        let mut gathered = self.clone();
        for (_, shares) in &mut gathered.cuts {
            let largest = (0..shares.len()).rev().max_by_key(|&at| shares[at]);
            *shares = (0..shares.len()).map(|at| usize::from(Some(at) == largest)).collect();
        }
        gathered
    }
}

impl fmt::Display for Division {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cuts = self.cuts.iter().map(|(axis, shares)| format!("axis {axis} as {shares:?}"));
        out.write_str(&Vec::from_iter(cuts).join(" and "))
    }
}
