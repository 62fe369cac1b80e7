//! A transform and the layouts of its operands, validated.

use core_tensor::internal::{check_destination, origin, overlap};
use core_tensor::{DType, Error, Layout, Limit, Result, Tensor};
use core_types::internal::{resolve_axes, resolve_axis};

use crate::callback::Step;
use crate::operand::{Dims, Pattern, Storage};
use crate::transform::Kind;
use crate::{Operand, Transform};

/// Everything that determines a plan, except the device. It is the key of the plan cache.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Problem {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) is_inverse: bool,
    /// In a real transform, the axis whose spectrum is halved is last.
    pub(crate) axes: Dims<usize>,
    /// The shape of the whole signal, after padding.
    pub(crate) signal: Dims<usize>,
    /// The input and the output.
    pub(crate) operands: [Pattern; 2],
    pub(crate) is_in_place: bool,
    /// The bits of an `f64`.
    pub(crate) scale: u64,
    /// The load and the store callbacks. A window's axis has been resolved, so it is not negative.
    pub(crate) callbacks: [Vec<Step>; 2],
}

const SCALARS: [DType; 3] = [DType::F16, DType::F32, DType::F64];

pub(crate) fn check_length(operation: &'static str, length: usize) -> Result<()> {
    Limit::FftLength.check(length, || format!("{operation}: a length of {length}"))
}

/// `f32` or `f64`: what a dtype is computed in.
pub(crate) fn precision_of(operation: &'static str, dtype: DType) -> Result<DType> {
    if !SCALARS.contains(&dtype.real()) {
        let reason =
            format!("dtype {dtype} is not f16, f32 or f64, real or complex; cast it first");
        return Err(Error::invalid(operation, reason));
    }
    Ok(if dtype.real() == DType::F64 { DType::F64 } else { DType::F32 })
}

pub(crate) fn complex_of(scalar: DType) -> DType {
    scalar.complex().expect("every dtype that is transformed has a complex form")
}

impl Transform {
    /// The axes, and the shape of the signal. `output` settles whether a real length is odd.
    pub(crate) fn geometry(
        &self,
        input: &[usize],
        output: Option<&[usize]>,
    ) -> Result<(Dims<usize>, Dims<usize>)> {
        let invalid = |reason| Err(Error::invalid(self.name, reason));
        let (axes, mut signal) =
            (resolve_axes(self.name, &self.axes, input.len())?, Dims::from(input));
        match axes.last() {
            None if self.kind != Kind::Complex || self.last_length.is_some() => {
                return invalid("the list of axes is empty".into());
            }
            Some(&last) if self.kind == Kind::ToReal => {
                let given =
                    output.and_then(|shape| shape.get(last)).filter(|&n| n / 2 + 1 == input[last]);
                signal[last] = given.copied().unwrap_or(2 * input[last].saturating_sub(1));
            }
            _ => {}
        }
        if let Some(lengths) = &self.lengths {
            if lengths.len() != axes.len() {
                return invalid(format!("lengths {lengths:?} do not match axes {:?}", self.axes));
            }
            axes.iter().zip(lengths).for_each(|(&axis, &length)| signal[axis] = length);
        }
        if let Some((&last, length)) = axes.last().zip(self.last_length) {
            signal[last] = length;
        }
        if let Some(axis) = axes.iter().find(|&&axis| signal[axis] == 0) {
            return invalid(format!("the length along axis {axis} of shape {input:?} is 0"));
        }
        axes.iter().try_for_each(|&axis| check_length(self.name, signal[axis]))?;
        Layout::contiguous(&signal).map(|_| (axes, signal))
    }

    pub(crate) fn output_shape(&self, axes: &[usize], signal: &[usize]) -> Dims<usize> {
        let mut shape = Dims::from(signal);
        if let (Kind::FromReal, Some(&last)) = (self.kind, axes.last()) {
            shape[last] = shape[last] / 2 + 1;
        }
        shape
    }

    fn gives_real(&self) -> bool {
        self.callbacks[1].iter().fold(self.kind == Kind::ToReal, |was_real, step| {
            step.gives_real(was_real) || step.is_user_defined() && self.kind == Kind::ToReal
        })
    }

    /// The shape and the dtype of a new output. It is never `f16`, which a spectrum easily
    /// overflows.
    pub(crate) fn result(&self, input: Operand<'_>) -> Result<(Dims<usize>, DType)> {
        let scalar = precision_of(self.name, input.first.dtype())?;
        let (axes, signal) = self.geometry(input.first.shape(), None)?;
        Ok((
            self.output_shape(&axes, &signal),
            if self.gives_real() { scalar } else { complex_of(scalar) },
        ))
    }
}

impl Problem {
    pub(crate) fn new(
        transform: &Transform,
        input: Operand<'_>,
        output: Operand<'_>,
    ) -> Result<Self> {
        let Transform { name, kind, is_inverse, norm, scale, .. } = *transform;
        let operands = [input.pattern(name)?, output.pattern(name)?];
        let precision = precision_of(name, input.first.dtype())?;
        if kind == Kind::FromReal && operands[0].storage != Storage::Real {
            return Err(Error::invalid(
                name,
                format!("the input must be real, and is {}", operands[0]),
            ));
        }
        // The result of a user-defined callback cannot be known here, so it is assumed to be real.
        let stays_real =
            |was_real, step: &Step| step.gives_real(was_real) || step.is_user_defined();
        if kind == Kind::FromReal && !transform.callbacks[0].iter().fold(true, stays_real) {
            let reason = "the load callbacks make the input complex; use a complex transform, or end \
                          them with real_part";
            return Err(Error::invalid(name, reason));
        }
        let (axes, mut signal) =
            transform.geometry(input.first.shape(), Some(output.first.shape()))?;

        // `f16` and `f32` are both computed in `f32`, so the input and the output may each be
        // either.
        let is_same_precision =
            precision_of(name, output.first.dtype()).is_ok_and(|p| p == precision);
        let scalar = operands[usize::from(is_same_precision)].scalar;
        let is_real = match transform.callbacks[1].last() {
            Some(step) if step.is_user_defined() => operands[1].storage == Storage::Real,
            _ => transform.gives_real(),
        };
        let dtype = match (is_real, operands[1].storage) {
            (true, Storage::Planar) => {
                return Err(Error::invalid(name, "the output is real, not planar"));
            }
            (true, _) | (_, Storage::Planar) => scalar,
            _ => complex_of(scalar),
        };
        check_destination(
            name,
            output.first,
            &transform.output_shape(&axes, &signal),
            dtype,
            input.first.device(),
        )?;

        let mut callbacks = transform.callbacks.clone();
        for step in callbacks.iter_mut().flatten() {
            match step {
                Step::Window { axis } => *axis = resolve_axis(name, *axis, signal.len())? as isize,
                Step::Multiply { dtype, .. } if precision_of(name, *dtype)? != precision => {
                    let reason = format!("a transform in {precision} cannot multiply by {dtype}");
                    return Err(Error::invalid(name, reason));
                }
                _ => {}
            }
        }
        let points = axes.iter().map(|&axis| signal[axis] as f64).product();
        let scale = (scale * norm.factor(is_inverse, points)).to_bits();
        signal.resize(signal.len().max(1), 1);
        let mut problem = Self {
            name,
            kind,
            is_inverse,
            axes,
            signal,
            operands,
            is_in_place: false,
            scale,
            callbacks,
        };
        problem.is_in_place = problem.check_overlap(input, output)?;
        Ok(problem)
    }

    pub(crate) fn precision(&self) -> DType {
        if self.operands[0].scalar == DType::F64 { DType::F64 } else { DType::F32 }
    }

    /// The shape of the complex side.
    pub(crate) fn spectrum(&self) -> Dims<usize> {
        let mut shape = self.signal.clone();
        if let Some(axis) = self.real_axis() {
            shape[axis] = shape[axis] / 2 + 1;
        }
        shape
    }

    pub(crate) fn real_axis(&self) -> Option<usize> {
        self.axes.last().copied().filter(|_| self.kind != Kind::Complex)
    }

    /// The shape that the first pass reads.
    fn loaded_shape(&self) -> Dims<usize> {
        if self.kind == Kind::ToReal { self.spectrum() } else { self.signal.clone() }
    }

    /// The axes along which the input is padded with zeros.
    pub(crate) fn padded_axes(&self) -> Dims<usize> {
        (0..self.signal.len()).filter(|&axis| self.is_padded_along(axis)).collect()
    }

    pub(crate) fn is_padded(&self) -> bool {
        self.axes.iter().any(|&axis| self.is_padded_along(axis))
    }

    fn is_padded_along(&self, axis: usize) -> bool {
        let is_half = self.kind == Kind::ToReal && self.real_axis() == Some(axis);
        let loaded = if is_half { self.signal[axis] / 2 + 1 } else { self.signal[axis] };
        self.operands[0].shape[axis] < loaded
    }

    /// Whether the transform is in place. Any other overlap is an error.
    pub(crate) fn check_overlap(&self, input: Operand<'_>, output: Operand<'_>) -> Result<bool> {
        let refuse = |with| Err(Error::Overlap { operation: self.name, with });
        if let Some(imaginary) = output.imaginary
            && overlap(output.first, imaginary)?
            && !interleave(output.first, imaginary)
        {
            return refuse("its own other part");
        }
        let mut overlaps = overlap(input.first, output.first)?;
        if input.imaginary.or(output.imaginary).is_some() {
            for written in output.tensors() {
                for read in input.tensors() {
                    overlaps |= overlap(read, written)?;
                }
            }
        }
        let starts_alike = || input.tensors().map(origin).eq(output.tensors().map(origin));
        if overlaps && !(starts_alike() && self.lines_coincide()) {
            return refuse("the input, other than exactly in place");
        }
        Ok(overlaps)
    }

    /// Whether each line of the input lies within the same line of the output, or the reverse.
    fn lines_coincide(&self) -> bool {
        let [input, output] = &self.operands;
        let Some(real_axis) = self.real_axis() else { return input == output };
        let (real, complex) =
            if self.kind == Kind::FromReal { (input, output) } else { (output, input) };
        let coincide = |axis: usize| match axis == real_axis {
            true => {
                [real, complex].iter().all(|side| side.shape[axis] == 1 || side.strides[axis] == 1)
            }
            false => real.strides[axis] == 2 * complex.strides[axis],
        };
        (real.storage, complex.storage) == (Storage::Real, Storage::Interleaved)
            && real.scalar == complex.scalar
            && input.shape == self.loaded_shape()
            && !Layout::new(&complex.shape, &complex.strides, complex.offset() as usize)
                .is_ok_and(|layout| layout.may_overlap_itself())
            && (0..real.shape.len()).all(coincide)
    }
}

/// Whether two tensors with the same shape and strides are interleaved in memory without sharing an
/// element.
fn interleave(a: &Tensor, b: &Tensor) -> bool {
    let distance = origin(a).abs_diff(origin(b)) as usize / a.dtype().size();
    let axes = a.shape().iter().zip(a.strides()).filter(|&(&size, _)| size > 1);
    let (shape, strides): (Vec<usize>, Vec<isize>) =
        axes.map(|(&size, stride)| (size, stride.abs())).chain([(2, distance as isize)]).unzip();
    Layout::new(&shape, &strides, 0).is_ok_and(|both| !both.may_overlap_itself())
}
