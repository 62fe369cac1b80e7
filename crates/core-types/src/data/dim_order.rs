//! The order in which a tensor's axes lie in memory.

use crate::data::layout::{Dims, check_rank};
use crate::{Error, Result};

/// A permutation of a tensor's axes, from the outermost in memory to the innermost.
///
/// `[0, 1, 2, 3]` is contiguous, and `[0, 2, 3, 1]` is channels-last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DimOrder(pub(crate) Dims<usize>);

impl DimOrder {
    /// The order of `axes`, which are given from the outermost to the innermost.
    ///
    /// # Errors
    /// If `axes` is not a permutation of `0..axes.len()`, or is longer than
    /// [`MAX_RANK`](crate::MAX_RANK).
    pub fn new(axes: &[usize]) -> Result<Self> {
        check_rank("dim order", axes.len())?;
        match (0..axes.len()).find(|axis| !axes.contains(axis)) {
            None => Ok(Self(axes.into())),
            Some(missing) => Err(Error::invalid(
                "dim order",
                format!("{axes:?} is not a permutation: axis {missing} is missing"),
            )),
        }
    }

    /// The order with axis 1 innermost, for a batch of images (rank 4) or of volumes (rank 5).
    ///
    /// # Errors
    /// For any other rank.
    pub fn channels_last(rank: usize) -> Result<Self> {
        if !(4..=5).contains(&rank) {
            return Err(Error::invalid("channels_last", format!("rank {rank} is not 4 or 5")));
        }
        Ok(Self([0].into_iter().chain(2..rank).chain([1]).collect()))
    }

    /// The axes, outermost first.
    pub fn axes(&self) -> &[usize] {
        &self.0
    }

    pub(crate) fn check_fits(&self, operation: &'static str, shape: &[usize]) -> Result<()> {
        if self.0.len() == shape.len() {
            return Ok(());
        }
        let reason = format!("{:?} does not list the axes of shape {shape:?}", self.axes());
        Err(Error::invalid(operation, reason))
    }
}
