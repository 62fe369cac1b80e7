//! Where a tensor's elements lie in its buffer.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::{DimOrder, Error, Result};

/// The largest number of axes that a tensor can have.
pub const MAX_RANK: usize = 16;

/// The bound on element counts and positions. Multiplied by the size of the widest dtype, it still
/// fits an `isize`.
const MAX_ELEMENTS: usize = isize::MAX as usize / 16;

pub(crate) type Dims<T> = SmallVec<[T; 5]>;

/// A shape, signed strides and an offset, all counted in elements.
///
/// Every constructor upholds these invariants:
/// 1. The product of the non-zero sizes, every stride and every element's position fit an
///    `isize`, even when counted in bytes.
/// 2. No element has a negative position.
/// 3. An empty layout has offset 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) shape: Dims<usize>,
    pub(crate) strides: Dims<isize>,
    pub(crate) offset: usize,
}

impl Layout {
    /// A layout with any strides. `offset` is the position of the element at index zero.
    ///
    /// # Errors
    /// If the ranks differ or are too high, or a position is negative or too large.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        check_shape(shape)?;
        let invalid = |problem: &str| {
            let described = format!("shape {shape:?}, strides {strides:?} and offset {offset}");
            Error::invalid("layout", format!("{described} {problem}"))
        };
        if strides.len() != shape.len() {
            return Err(invalid("differ in rank"));
        }
        // An empty layout has no positions to check, but views still compute offsets along its
        // non-empty axes, so each axis is bounded on its own.
        let extent = |(&size, stride): (&usize, &isize)| {
            stride.unsigned_abs().saturating_mul(size.max(2) - 1)
        };
        if shape.iter().zip(strides).map(extent).any(|extent| extent > MAX_ELEMENTS) {
            return Err(invalid("reach too far"));
        }
        let offset = if shape.contains(&0) { 0 } else { offset };
        let layout = Self { shape: shape.into(), strides: strides.into(), offset };
        let reach = layout.reach();
        if reach.start < 0 {
            Err(invalid("reach before the start of the buffer"))
        } else if reach.end > MAX_ELEMENTS as i128 {
            Err(invalid("reach too far"))
        } else {
            Ok(layout)
        }
    }

    /// The row-major layout of `shape`.
    ///
    /// # Errors
    /// If the shape has too many axes or elements.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        Self::with_dim_order(shape, &DimOrder((0..shape.len()).collect()))
    }

    /// The dense layout of `shape` whose axes lie in memory in `order`.
    ///
    /// # Errors
    /// If `order` has another rank, or the shape has too many axes or elements.
    pub fn with_dim_order(shape: &[usize], order: &DimOrder) -> Result<Self> {
        check_shape(shape)?;
        order.check_fits("dim order", shape)?;
        let mut strides: Dims<isize> = smallvec![0; shape.len()];
        let mut stride = 1;
        for &axis in order.axes().iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis].max(1) as isize;
        }
        Ok(Self { shape: shape.into(), strides, offset: 0 })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The distance between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element at index zero.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements; 1 for a scalar.
    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The smallest range of positions that holds every element.
    pub fn span(&self) -> Range<usize> {
        let reach = self.reach();
        reach.start as usize..reach.end as usize
    }

    fn reach(&self) -> Range<i128> {
        if self.is_empty() {
            return 0..0;
        }
        let mut reach = self.offset as i128..self.offset as i128 + 1;
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            let extent = (size as i128 - 1) * stride as i128;
            reach.start += extent.min(0);
            reach.end += extent.max(0);
        }
        reach
    }

    /// The axes sorted by decreasing absolute stride. Axes with equal strides keep their order.
    pub fn dim_order(&self) -> DimOrder {
        let mut axes: Dims<usize> = (0..self.rank()).collect();
        axes.sort_by_key(|&axis| Reverse(self.strides[axis].unsigned_abs()));
        DimOrder(axes)
    }

    /// Whether the elements lie without gaps in `order`.
    ///
    /// The stride of an axis of size 1 is never used, so one layout can have several dim orders.
    pub fn has_dim_order(&self, order: &DimOrder) -> bool {
        order.axes().len() == self.rank() && self.is_dense(order.axes().iter().copied())
    }

    /// Whether the elements lie without gaps in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.is_dense(0..self.rank())
    }

    /// Whether the rank is 4 or 5, and the elements lie without gaps with axis 1 innermost.
    pub fn is_channels_last(&self) -> bool {
        DimOrder::channels_last(self.rank()).is_ok_and(|order| self.has_dim_order(&order))
    }

    fn is_dense(&self, order: impl DoubleEndedIterator<Item = usize>) -> bool {
        let mut expected = 1;
        self.is_empty()
            || order.rev().filter(|&axis| self.shape[axis] > 1).all(|axis| {
                let matches = self.strides[axis] == expected;
                expected *= self.shape[axis] as isize;
                matches
            })
    }

    /// Whether two indices may share a position. The answer is conservative: `false` is always
    /// right, but hand-made strides that interleave two axes give `true` even if no elements
    /// collide.
    pub fn may_overlap_itself(&self) -> bool {
        let mut axes: Dims<(usize, usize)> = (self.strides.iter().zip(&self.shape))
            .filter(|&(_, &size)| size > 1)
            .map(|(stride, &size)| (stride.unsigned_abs(), size))
            .collect();
        axes.sort_unstable();
        let mut inner_extent = 0;
        !self.is_empty()
            && axes.into_iter().any(|(stride, size)| {
                let collides = stride <= inner_extent;
                inner_extent += stride * (size - 1);
                collides
            })
    }
}

pub(crate) fn check_rank(operation: &'static str, rank: usize) -> Result<()> {
    if rank <= MAX_RANK {
        return Ok(());
    }
    Err(Error::invalid(operation, format!("rank {rank} is above the limit of {MAX_RANK}")))
}

fn check_shape(shape: &[usize]) -> Result<()> {
    check_rank("layout", shape.len())?;
    match shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size.max(1))) {
        Some(count) if count <= MAX_ELEMENTS => Ok(()),
        _ => Err(Error::invalid("layout", format!("shape {shape:?} has too many elements"))),
    }
}
