//! What a transform reads or writes.

use core_tensor::{DType, Error, Layout, Result, Tensor};
use smallvec::SmallVec;

pub(crate) type Dims<T> = SmallVec<[T; 5]>;

/// The input or the output of a transform. `&tensor` and `(&real, &imaginary)` both convert to it.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub(crate) first: &'a Tensor,
    pub(crate) imaginary: Option<&'a Tensor>,
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { first: tensor, imaginary: None }
    }
}

/// Planar data: two real tensors of one dtype, shape and strides.
impl<'a> From<(&'a Tensor, &'a Tensor)> for Operand<'a> {
    fn from((real, imaginary): (&'a Tensor, &'a Tensor)) -> Self {
        Self { first: real, imaginary: Some(imaginary) }
    }
}

impl<'a> Operand<'a> {
    pub(crate) fn tensors(self) -> impl Iterator<Item = &'a Tensor> {
        [self.first].into_iter().chain(self.imaginary)
    }

    /// Whether [`pattern`](Self::pattern) would give `planned`. Every run of a plan asks this.
    pub(crate) fn has_pattern(self, planned: &Pattern) -> bool {
        let Self { first, imaginary } = self;
        let is_alike = |tensor: &Tensor| {
            let (dtype, mut axes) = (tensor.dtype(), planned.shape.iter().zip(&planned.strides));
            let has_axis = |(size, stride): (&usize, &isize)| {
                axes.next().is_some_and(|axis| axis.0 == size && (*size <= 1 || axis.1 == stride))
            };
            dtype.real() == planned.scalar
                && dtype.is_complex() == (planned.storage == Storage::Interleaved)
                && tensor.shape().iter().zip(tensor.strides()).all(has_axis)
                && (axes.len() == 0 || tensor.shape().is_empty() && planned.shape[..] == [1])
        };
        is_alike(first)
            && imaginary.is_some() == (planned.storage == Storage::Planar)
            && imaginary.is_none_or(|part| is_alike(part) && part.device() == first.device())
    }

    pub(crate) fn pattern(self, operation: &'static str) -> Result<Pattern> {
        let (first, dtype) = (Pattern::of(self.first), self.first.dtype());
        let Some(imaginary) = self.imaginary else { return Ok(first) };
        self.first.device().expect_same(operation, imaginary.device())?;
        if dtype.is_complex() || Pattern::of(imaginary) != first {
            let parts = format!("{first} and {}", Pattern::of(imaginary));
            let reason = format!("planar parts must be real and alike, and are {parts}");
            return Err(Error::invalid(operation, reason));
        }
        Ok(Pattern { storage: Storage::Planar, ..first })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    Real,
    Interleaved,
    Planar,
}

/// All that a plan knows of an operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pattern {
    /// The dtype of an element's real part.
    pub(crate) scalar: DType,
    pub(crate) storage: Storage,
    /// A tensor of rank 0 has the shape `[1]` here.
    pub(crate) shape: Dims<usize>,
    /// Zero for an axis of size 1, whose stride means nothing.
    pub(crate) strides: Dims<isize>,
}

impl Pattern {
    pub(crate) fn of(tensor: &Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape(), tensor.strides())
    }

    pub(crate) fn new(dtype: DType, shape: &[usize], strides: &[isize]) -> Self {
        let (shape, strides) =
            if shape.is_empty() { (&[1][..], &[0][..]) } else { (shape, strides) };
        Self {
            scalar: dtype.real(),
            storage: if dtype.is_complex() { Storage::Interleaved } else { Storage::Real },
            shape: shape.into(),
            strides: shape
                .iter()
                .zip(strides)
                .map(|(&size, &by)| if size > 1 { by } else { 0 })
                .collect(),
        }
    }

    /// The offset of the element whose indices are all zero, from the element with the lowest
    /// address.
    pub(crate) fn offset(&self) -> isize {
        self.extents().map(|extent| (-extent).max(0)).sum()
    }

    /// The number of elements from the lowest address to the highest, inclusive.
    pub(crate) fn span(&self) -> usize {
        1 + self.extents().map(isize::unsigned_abs).sum::<usize>()
    }

    fn extents(&self) -> impl Iterator<Item = isize> {
        self.shape.iter().zip(&self.strides).map(|(&size, stride)| stride * (size as isize - 1))
    }

    /// The strides that give an element's number in row-major order.
    pub(crate) fn row_major(&self) -> Dims<isize> {
        (1..=self.shape.len())
            .map(|axis| self.shape[axis..].iter().product::<usize>() as isize)
            .collect()
    }

    pub(crate) fn element_bytes(&self) -> usize {
        self.scalar.size() * if self.storage == Storage::Interleaved { 2 } else { 1 }
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { scalar, shape, strides, .. } = self;
        let prefix = match self.storage {
            Storage::Real => "",
            Storage::Interleaved => "c",
            Storage::Planar => "planar ",
        };
        write!(out, "{prefix}{scalar} {shape:?} with strides {strides:?}")
    }
}

/// The real signal that shares the memory of `spectrum`, for a real transform in place: rows of
/// `length`, each padded to `2 * (length / 2 + 1)`.
///
/// # Errors
/// If `spectrum` is not complex, or its last axis is not `length / 2 + 1` neighbouring elements.
pub fn real_rows(spectrum: &Tensor, length: usize) -> Result<Tensor> {
    let (parts, half) = (spectrum.real()?, length / 2 + 1);
    let (mut shape, mut strides) = (parts.shape().to_vec(), parts.strides().to_vec());
    match (shape.last_mut(), strides.last_mut()) {
        (Some(size), Some(stride)) if *size == half && (*stride == 2 || half == 1) => {
            (*size, *stride) = (length, 1);
        }
        _ => {
            let reason = format!(
                "rows of {length} need {half} neighbours last in {}",
                Pattern::of(spectrum)
            );
            return Err(Error::invalid("real_rows", reason));
        }
    }
    let layout = Layout::new(&shape, &strides, parts.layout().offset())?;
    Tensor::from_buffer(parts.buffer().clone(), parts.dtype(), layout)
}
