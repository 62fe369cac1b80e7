//! A transform of a divided tensor, validated.

use core_tensor::{DType, Error, Result};

use crate::divided::options::Output;
use crate::divided::{DividedOptions, Division};
use crate::problem::{complex_of, precision_of};
use crate::transform::Kind;
use crate::{Norm, Transform};

/// The number of copies grows with the square of this.
const MAX_CHUNKS: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) name: &'static str,
    pub(super) kind: Kind,
    pub(super) is_inverse: bool,
    /// In a real transform, the axis whose spectrum is halved is last.
    pub(super) axes: Vec<usize>,
    /// The shape of the whole signal, after padding.
    pub(super) signal: Vec<usize>,
    /// This and `dtypes` have an entry for the input, and one for the output.
    pub(crate) shapes: [Vec<usize>; 2],
    pub(crate) dtypes: [DType; 2],
    /// The dtype between the first local transform and the last.
    pub(crate) complex: DType,
    pub(crate) input: Division,
    /// `None` if the planner may choose.
    pub(super) output: Option<Division>,
    pub(super) chunks: Option<usize>,
    scale: f64,
}

impl Request {
    pub(super) fn new(
        transform: &Transform,
        shape: &[usize],
        dtype: DType,
        input: &Division,
        options: &DividedOptions,
    ) -> Result<Self> {
        let Transform { name, kind, is_inverse, norm, scale, .. } = *transform;
        let precision = precision_of(name, dtype)?;
        let (axes, signal) = transform.geometry(shape, None)?;
        let output = match &options.output {
            Output::LikeInput => Some(input.clone()),
            Output::Transposed => None,
            Output::Chosen(division) => Some(division.resolved(name, shape.len())?),
        };
        let invalid = |reason| Err(Error::invalid(name, reason));
        if transform.callbacks.iter().any(|steps| !steps.is_empty()) {
            return invalid("a transform of a divided tensor cannot have callbacks".into());
        }
        if axes.is_empty() {
            return invalid("the list of axes is empty".into());
        }
        if let Some(axis) = axes.iter().find(|&&axis| shape[axis] == 0) {
            return invalid(format!("the length along axis {axis} of shape {shape:?} is 0"));
        }
        if kind == Kind::FromReal && dtype.is_complex() {
            return invalid(format!("the input must be real, and is {dtype}"));
        }
        let parts = input.part_count();
        if let Some(count) = output.iter().map(Division::part_count).find(|&count| count != parts) {
            return invalid(format!("the input has {parts} parts, and the output {count}"));
        }
        if let Some(count) = options.chunks.filter(|count| !(1..=MAX_CHUNKS).contains(count)) {
            return invalid(format!("{count} chunks are not from 1 to {MAX_CHUNKS}"));
        }
        let (complex, points) =
            (complex_of(precision), axes.iter().map(|&axis| signal[axis] as f64).product());
        Ok(Self {
            name,
            kind,
            is_inverse,
            shapes: [shape.to_vec(), transform.output_shape(&axes, &signal).to_vec()],
            dtypes: [dtype, if kind == Kind::ToReal { precision } else { complex }],
            axes: axes.to_vec(),
            signal: signal.to_vec(),
            complex,
            input: input.clone(),
            output,
            chunks: options.chunks,
            scale: scale * norm.factor(is_inverse, points),
        })
    }

    pub(super) fn real_axis(&self) -> Option<usize> {
        self.axes.last().copied().filter(|_| self.kind != Kind::Complex)
    }

    /// The shape and the dtype of the data once the axes `done` have been transformed.
    pub(super) fn after(&self, done: &[usize]) -> (Vec<usize>, DType) {
        let size = |axis| self.shapes[usize::from(done.contains(&axis))][axis];
        let dtype = match done.len() {
            0 => self.dtypes[0],
            count if count == self.axes.len() => self.dtypes[1],
            _ => self.complex,
        };
        ((0..self.signal.len()).map(size).collect(), dtype)
    }

    /// The local transform along some of the axes.
    pub(super) fn along(&self, axes: &[usize], is_last: bool) -> Transform {
        let kind = if axes.last().copied() == self.real_axis() { self.kind } else { Kind::Complex };
        let lengths = Vec::from_iter(axes.iter().map(|&axis| self.signal[axis]));
        self.local(kind, axes, &lengths, is_last)
    }

    /// A local transform in this one's direction. The last of them applies the whole scale.
    pub(super) fn local(
        &self,
        kind: Kind,
        axes: &[usize],
        lengths: &[usize],
        is_last: bool,
    ) -> Transform {
        let new = match (kind, self.is_inverse) {
            (Kind::Complex, false) => Transform::fft,
            (Kind::Complex, true) => Transform::ifft,
            (Kind::FromReal, false) => Transform::rfft,
            (Kind::FromReal, true) => Transform::ihfft,
            (Kind::ToReal, false) => Transform::hfft,
            (Kind::ToReal, true) => Transform::irfft,
        };
        let axes = Vec::from_iter(axes.iter().map(|&axis| axis as isize));
        new(&axes).lengths(lengths).norm(Norm::None).scale(if is_last { self.scale } else { 1.0 })
    }
}
