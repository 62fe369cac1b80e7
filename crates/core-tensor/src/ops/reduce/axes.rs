//! Which axes a reduction runs over.

use std::ops::RangeFull;

use core_graph::AxisSet;
use core_types::Result;
use core_types::internal::resolve_axes_of;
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

    pub(super) fn resolve(&self, operation: &'static str, shape: &[usize]) -> Result<AxisSet> {
        match &self.listed {
            Some(listed) => Ok(resolve_axes_of(operation, listed, shape)?.into_iter().collect()),
            None => Ok((0..shape.len()).collect()),
        }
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
