//! The short-time transform of a real signal, and its inverse.

use core_tensor::Padding;
use std::f64::consts::TAU;

use core_tensor::Layout;

use super::overlap_add::OverlapAdd;
use super::{expect_real, real_table};
use crate::problem::precision_of;
use crate::{Callback, DType, Error, Execution, Norm, Queue, Result, Tensor, Transform};

/// The periodic Hann window of `length` points.
///
/// # Errors
/// If `dtype` is not a float, or memory runs out.
pub fn hann_window(length: usize, dtype: DType, queue: &Queue) -> Result<Tensor> {
    precision_of("hann_window", dtype)?;
    let value =
        |n| if length == 1 { 1.0 } else { 0.5 - 0.5 * (TAU * n as f64 / length as f64).cos() };
    real_table(length, dtype, queue, value)
}

/// The spectra of overlapping frames of a real signal, with the defaults and layout of `torch.stft`.
///
/// ```
/// use core_fft::{DType, Queue, Stft, Tensor, hann_window};
///
/// let signal = Tensor::zeros(&[2, 16_000], DType::F32, &Queue::cpu())?;
/// let stft = Stft::new(400).hop(160).window(&hann_window(400, DType::F32, signal.queue())?);
/// let spectra = stft.forward(&signal)?;
/// assert_eq!(spectra.shape(), [2, 201, 101]);
/// assert_eq!(stft.inverse(&spectra, Some(16_000))?.shape(), signal.shape());
/// # Ok::<(), core_fft::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Stft {
    length: usize,
    hop: usize,
    window: Option<Tensor>,
    is_centred: bool,
    norm: Norm,
    stores: Vec<Callback>,
}

impl Stft {
    /// Frames of `length` samples, a quarter of that apart, centred, and with no window.
    pub fn new(length: usize) -> Self {
        Self {
            length,
            hop: (length / 4).max(1),
            window: None,
            is_centred: true,
            norm: Norm::Backward,
            stores: Vec::new(),
        }
    }

    /// Sets the number of samples from the start of one frame to the next.
    pub fn hop(self, hop: usize) -> Self {
        Self { hop, ..self }
    }

    /// Multiplies each frame by a real tensor of one axis. A window that is shorter than a frame is
    /// centred, and padded with zeros.
    pub fn window(self, window: &Tensor) -> Self {
        Self { window: Some(window.clone()), ..self }
    }

    /// Whether frame `n` is centred on sample `n * hop`, with the signal mirrored at its ends, rather
    /// than starting there.
    pub fn centred(self, is_centred: bool) -> Self {
        Self { is_centred, ..self }
    }

    /// Sets the normalisation.
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }

    /// Fuses a step that takes no tensor, such as [`Callback::log_power`], into [`forward`](Self::forward).
    pub fn store(mut self, callback: Callback) -> Self {
        self.stores.push(callback);
        self
    }

    /// From `[…, samples]` to `[…, length / 2 + 1, frames]`. Each frame's spectrum is contiguous.
    ///
    /// # Errors
    /// If the signal is not real or is too short, the length or the hop is 0, or the window is longer
    /// than a frame.
    pub fn forward(&self, signal: &Tensor) -> Result<Tensor> {
        expect_real("stft", signal)?;
        let window = self.whole_window("stft", signal)?;
        let (samples, margin) = (signal.shape().last().copied().unwrap_or(0), self.margin());
        let least = if self.is_centred { margin + 1 } else { self.length };
        if samples < least {
            let reason = format!(
                "frames of {} need {least} samples, and shape {:?} has fewer",
                self.length,
                signal.shape()
            );
            return Err(Error::invalid("stft", reason));
        }
        let signal =
            if margin > 0 { signal.pad(&[[margin; 2]], Padding::Reflect)? } else { signal.clone() };
        let (mut shape, mut strides) = (signal.shape().to_vec(), signal.strides().to_vec());
        let (last, frames) = (shape.len() - 1, (samples + 2 * margin - self.length) / self.hop + 1);
        shape.splice(last.., [frames, self.length]);
        strides.insert(last, if frames > 1 { strides[last] * self.hop as isize } else { 0 });
        let layout = Layout::new(&shape, &strides, signal.layout().offset())?;
        let framed = Tensor::from_buffer(signal.buffer().clone(), signal.dtype(), layout)?;

        let transform = Transform { name: "stft", ..Transform::rfft(&[-1]) }
            .norm(self.norm)
            .load(Callback::window(-1));
        let transform = self.stores.iter().cloned().fold(transform, Transform::store);
        transform.apply_with(&framed, &Execution::new().load_data(&[&window]))?.transpose(-2, -1)
    }

    /// The least-squares inverse of [`forward`](Self::forward). It has `samples` samples, or by
    /// default as many as the frames cover.
    ///
    /// # Errors
    /// If the shape is not that of [`forward`](Self::forward), or the windows leave a sample that is
    /// wanted with no weight.
    pub fn inverse(&self, spectra: &Tensor, samples: Option<usize>) -> Result<Tensor> {
        let (window, points) = (self.whole_window("istft", spectra)?, self.length / 2 + 1);
        let (batch, frames) = match *spectra.shape() {
            [ref batch @ .., size, frames @ 1..=usize::MAX] if size == points => (batch, frames),
            ref shape => {
                return Err(Error::invalid(
                    "istft",
                    format!("expected shape [.., {points}, frames], got {shape:?}"),
                ));
            }
        };
        let covered =
            (self.hop.checked_mul(frames - 1)).and_then(|starts| starts.checked_add(self.length));
        let covered =
            covered.filter(|&covered| covered <= isize::MAX as usize / 2).ok_or_else(|| {
                Error::invalid(
                    "istft",
                    format!("{frames} frames with a hop of {} reach too far", self.hop),
                )
            })?;
        let samples = samples.unwrap_or(covered - 2 * self.margin());
        let sum = OverlapAdd {
            length: self.length,
            hop: self.hop,
            frames,
            skipped: self.margin(),
            samples,
        };
        let output = Tensor::empty(&[batch, &[samples]].concat(), window.dtype(), spectra.queue())?;
        let framed = Tensor::empty(
            &[batch, &[frames, self.length]].concat(),
            window.dtype(),
            spectra.queue(),
        )?;
        if !output.layout().is_empty() {
            sum.check_weights(&window)?;
        }
        let transform = Transform { name: "istft", ..Transform::irfft(&[-1]) }
            .length(self.length)
            .norm(self.norm);
        transform.apply_into(&spectra.transpose(-2, -1)?, &framed)?;
        sum.run(&framed, &window, &output)?;
        Ok(output)
    }

    pub(super) fn length(&self) -> usize {
        self.length
    }

    fn margin(&self) -> usize {
        if self.is_centred { self.length / 2 } else { 0 }
    }

    /// The window as a contiguous tensor that is as long as a frame, in the precision of `operand`.
    fn whole_window(&self, operation: &'static str, operand: &Tensor) -> Result<Tensor> {
        let (precision, &Self { length, hop, .. }) =
            (precision_of(operation, operand.dtype())?, self);
        let invalid = |reason| Err(Error::invalid(operation, reason));
        if length == 0 || hop == 0 {
            return invalid(format!(
                "the length is {length} and the hop {hop}, and neither may be 0"
            ));
        }
        let Some(window) = &self.window else {
            return real_table(length, precision, operand.queue(), |_| 1.0);
        };
        operand.device().expect_same(operation, window.device())?;
        match *window.shape() {
            [size] if size == length && window.dtype() == precision => {
                window.contiguous()?.trimmed()
            }
            [size] if size <= length && !window.dtype().is_complex() => {
                let (whole, start) =
                    (Tensor::zeros(&[length], precision, operand.queue())?, (length - size) / 2);
                window.cast_into(&whole.slice(0, start..start + size, 1)?).map(|()| whole)
            }
            _ => invalid(format!("the window must be at most {length} reals, and is {window:?}")),
        }
    }
}
