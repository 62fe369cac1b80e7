//! Which axes a reduction runs over.

use std::ops::RangeFull;

use core_types::{Error, Layout, Result};
use smallvec::SmallVec;

/// The axes of a reduction: one, a list, or `..` for all. A negative one counts from the last.
///
/// ```
/// use core_tensor::{Axes, DType, Queue, Tensor};
///
/// let images = Tensor::zeros(&[8, 3, 20, 30], DType::F32, &Queue::cpu())?;
/// assert_eq!(images.sum(1)?.shape(), [8, 20, 30]);
/// assert_eq!(images.sum(..)?.shape(), [0; 0]);
/// assert_eq!(images.mean(Axes::from([-2, -1]).keep_dims())?.shape(), [8, 3, 1, 1]);
/// # Ok::<(), core_tensor::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    listed: Option<SmallVec<[isize; 4]>>,
    pub(super) keeps_dims: bool,
}

impl Axes {
    /// Leaves each of these axes in the result, with size 1.
    #[must_use]
    pub fn keep_dims(self) -> Self {
        Self { keeps_dims: true, ..self }
    }

    pub(super) fn resolve(&self, operation: &'static str, layout: &Layout) -> Result<AxisSet> {
        let Some(listed) = &self.listed else { return Ok(AxisSet((1 << layout.rank()) - 1)) };
        listed.iter().try_fold(AxisSet(0), |set, &axis| match layout.axis(operation, axis)? {
            axis if set.has(axis) => {
                Err(Error::invalid(operation, format!("axis {axis} is repeated in {listed:?}")))
            }
            axis => Ok(AxisSet(set.0 | 1 << axis)),
        })
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self { listed: Some(axes.into()), keeps_dims: false }
    }
}

impl<const COUNT: usize> From<[isize; COUNT]> for Axes {
    fn from(axes: [isize; COUNT]) -> Self {
        axes.as_slice().into()
    }
}

impl<const COUNT: usize> From<&[isize; COUNT]> for Axes {
    fn from(axes: &[isize; COUNT]) -> Self {
        axes.as_slice().into()
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        axes.as_slice().into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { listed: None, keeps_dims: false }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct AxisSet(u32);

impl AxisSet {
    pub(super) fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}
