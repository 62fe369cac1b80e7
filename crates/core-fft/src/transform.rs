//! Describing a transform.

use core_tensor::{Result, Tensor};
use core_types::Event;

use crate::callback::Step;
use crate::operand::Dims;
use crate::problem::Problem;
use crate::{Callback, Execution, Operand, Plan, cache};

/// Which direction is divided by the number of points, as NumPy's `norm` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// Only the inverse transform is divided.
    #[default]
    Backward,
    /// Both directions are divided by the square root of the number of points.
    Ortho,
    /// Only the forward transform is divided.
    Forward,
    /// Neither direction is divided, as in FFTW, cuFFT and rocFFT.
    None,
}

impl Norm {
    pub(crate) fn factor(self, is_inverse: bool, points: f64) -> f64 {
        match (self, is_inverse) {
            (Self::Backward, true) | (Self::Forward, false) => points.recip(),
            (Self::Ortho, _) => points.sqrt().recip(),
            _ => 1.0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Complex,
    FromReal,
    ToReal,
}

/// A transform along some axes of a tensor, batched over the rest, with its options.
///
/// Axes may be negative, and in any order. In a real transform the last one listed is the one whose
/// spectrum is halved. `f32` and `f64` are computed as they are, and `f16` in `f32`. A new result
/// has the precision of the computation; to get `f16`, pass such an output.
///
/// ```
/// use core_fft::{Callback, DType, Execution, Queue, Tensor, Transform};
///
/// let frames = Tensor::zeros(&[100, 400], DType::F32, &Queue::cpu())?;
/// let window = Tensor::from_slice(&[1.0_f32; 400], &[400], frames.queue())?;
/// let power = Transform::rfft(&[-1]).lengths(&[512]).load(Callback::window(-1)).store(Callback::power());
/// let spectra = power.apply_with(&frames, &Execution::new().load_data(&[&window]))?;
/// assert_eq!((spectra.shape(), spectra.dtype()), (&[100, 257][..], DType::F32));
/// # Ok::<(), core_fft::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Transform {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) is_inverse: bool,
    pub(crate) axes: Dims<isize>,
    pub(crate) lengths: Option<Dims<usize>>,
    pub(crate) last_length: Option<usize>,
    pub(crate) norm: Norm,
    pub(crate) scale: f64,
    /// The load callbacks, and the store callbacks.
    pub(crate) callbacks: [Vec<Step>; 2],
}

impl Transform {
    fn new(name: &'static str, kind: Kind, is_inverse: bool, axes: &[isize]) -> Self {
        let (lengths, last_length, norm, callbacks) = Default::default();
        Self {
            name,
            kind,
            is_inverse,
            axes: axes.into(),
            lengths,
            last_length,
            norm,
            scale: 1.0,
            callbacks,
        }
    }

    /// Forward, from complex or real to complex.
    pub fn fft(axes: &[isize]) -> Self {
        Self::new("fft", Kind::Complex, false, axes)
    }

    /// Inverse, from complex or real to complex.
    pub fn ifft(axes: &[isize]) -> Self {
        Self::new("ifft", Kind::Complex, true, axes)
    }

    /// Forward, from `n` reals to the `n / 2 + 1` points that determine their spectrum.
    pub fn rfft(axes: &[isize]) -> Self {
        Self::new("rfft", Kind::FromReal, false, axes)
    }

    /// Inverse, from half a spectrum to reals.
    pub fn irfft(axes: &[isize]) -> Self {
        Self::new("irfft", Kind::ToReal, true, axes)
    }

    /// Forward, from half a Hermitian signal to reals.
    pub fn hfft(axes: &[isize]) -> Self {
        Self::new("hfft", Kind::ToReal, false, axes)
    }

    /// Inverse, from reals to half a Hermitian signal.
    pub fn ihfft(axes: &[isize]) -> Self {
        Self::new("ihfft", Kind::FromReal, true, axes)
    }

    /// The length along each of the axes, as NumPy's `s`. The input is cut to that, or padded with
    /// zeros as it is loaded, after the callbacks.
    pub fn lengths(self, lengths: &[usize]) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }

    /// The length along only the last of the axes, as NumPy's `n`. For `irfft` and `hfft` the
    /// default is the length of the given output, or else `2 * (m - 1)` for an input of `m` points.
    pub fn length(self, length: usize) -> Self {
        Self { last_length: Some(length), ..self }
    }

    /// Sets the normalisation.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// Multiplies the result by `scale` as well, at no cost.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Adds a step for each element of the input that is used. A transform from reals keeps only
    /// the real part of what the steps give.
    pub fn load(mut self, callback: Callback) -> Self {
        self.callbacks[0].push(callback.0);
        self
    }

    /// Adds a step for each element of the output, after the normalisation. If the last step is a
    /// closure or in the dialect, the output may be real, and then gets the real part.
    pub fn store(mut self, callback: Callback) -> Self {
        self.callbacks[1].push(callback.0);
        self
    }

    /// Plans for operands like these: of the same device, dtypes, shapes and strides, and in place if
    /// these are. Their values are not touched.
    ///
    /// # Errors
    /// If an axis, a length, a dtype, a shape or the overlap of the operands is not valid, the device
    /// cannot run a callback or the precision, or memory runs out.
    pub fn plan<'a>(
        &self,
        input: impl Into<Operand<'a>>,
        output: impl Into<Operand<'a>>,
    ) -> Result<Plan> {
        let (input, output) = (input.into(), output.into());
        Plan::new(Problem::new(self, input, output)?, output.first.queue())
    }

    /// Transforms `input` to a new contiguous tensor, with a cached plan.
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan).
    pub fn apply<'a>(&self, input: impl Into<Operand<'a>>) -> Result<Tensor> {
        self.apply_with(input, &Execution::new())
    }

    /// As [`apply`](Self::apply), with options and the callbacks' tensors.
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan) and [`Plan::execute_with`].
    pub fn apply_with<'a>(
        &self,
        input: impl Into<Operand<'a>>,
        execution: &Execution<'_>,
    ) -> Result<Tensor> {
        let input = input.into();
        let (shape, dtype) = self.result(input)?;
        let output = Tensor::empty(&shape, dtype, execution.queue.unwrap_or(input.first.queue()))?;
        self.apply_into_with(input, &output, execution)?;
        Ok(output)
    }

    /// Transforms `input` into `output`, with a cached plan. They may be the same tensor, or
    /// [`real_rows`](crate::real_rows) of each other.
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan). Nothing is written then.
    pub fn apply_into<'a>(
        &self,
        input: impl Into<Operand<'a>>,
        output: impl Into<Operand<'a>>,
    ) -> Result<Event> {
        self.apply_into_with(input, output, &Execution::new())
    }

    /// As [`apply_into`](Self::apply_into), with options and the callbacks' tensors.
    ///
    /// # Errors
    /// Those of [`plan`](Self::plan) and [`Plan::execute_with`].
    pub fn apply_into_with<'a>(
        &self,
        input: impl Into<Operand<'a>>,
        output: impl Into<Operand<'a>>,
        execution: &Execution<'_>,
    ) -> Result<Event> {
        let (input, output) = (input.into(), output.into());
        let plan = cache::plan(Problem::new(self, input, output)?, output.first.queue())?;
        plan.run(input, output, execution)
    }
}
