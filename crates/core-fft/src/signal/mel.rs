//! Features for audio models: mel spectrograms, log-mel spectrograms and MFCCs.

use std::f64::consts::LN_10;

use core_tensor::{Axes, Padding};

use super::mel_filters::{MelFilters, MelScale};
use super::stft::{Stft, hann_window};
use super::trigonometric::{DctType, dct};
use crate::problem::precision_of;
use crate::{Callback, Error, Norm, Result, Tensor};

/// Powers are clamped to at least this, so that silence has a finite logarithm.
const MIN_POWER: f64 = 1e-10;
/// Whisper's features and torchaudio's MFCCs both clamp values to this range below the loudest.
const USUAL_RANGE_DECIBELS: f64 = 80.0;

/// The power of each frame of a signal in each band of some [`MelFilters`].
///
/// ```
/// use core_fft::{DType, MelFilters, MelSpectrogram, Queue, Stft, Tensor, hann_window};
///
/// let signal = Tensor::zeros(&[2, 16_000], DType::F32, &Queue::cpu())?;
/// let frames = Stft::new(400).hop(160).window(&hann_window(400, DType::F32, signal.queue())?);
/// let mel = MelSpectrogram::new(frames, MelFilters::new(64, 16_000.0));
/// assert_eq!(mel.decibels(&signal, None)?.shape(), [2, 64, 101]);
/// assert_eq!(mel.mfcc(&signal, 13)?.shape(), [2, 13, 101]);
/// # Ok::<(), core_fft::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MelSpectrogram {
    stft: Stft,
    filters: MelFilters,
}

impl MelSpectrogram {
    /// The power is taken as the transform stores its result, so no complex spectrum is kept.
    pub fn new(stft: Stft, filters: MelFilters) -> Self {
        Self { stft: stft.store(Callback::power()), filters }
    }

    /// From `[…, samples]` to `[…, bands, frames]`.
    ///
    /// # Errors
    /// Those of [`Stft::forward`] and [`MelFilters::weights`].
    pub fn power(&self, signal: &Tensor) -> Result<Tensor> {
        let spectra = self.stft.forward(signal)?;
        self.filters.weights(self.stft.length(), spectra.dtype(), spectra.queue())?.matmul(&spectra)
    }

    /// `10 log10` of the [`power`](Self::power), and at least -100. With a `range`, no value is more than
    /// that many decibels below the greatest of its own signal.
    ///
    /// # Errors
    /// Also if the range is negative.
    pub fn decibels(&self, signal: &Tensor, range: Option<f64>) -> Result<Tensor> {
        if let Some(range) = range.filter(|range| range.is_nan() || *range < 0.0) {
            let reason = format!("the range must be 0 decibels or more, and is {range}");
            return Err(Error::invalid("log_mel_spectrogram", reason));
        }
        in_decibels(self.power(signal)?, range)
    }

    /// The first `count` cepstral coefficients of each frame: the orthonormal cosine transform of its
    /// [`decibels`](Self::decibels) in a range of 80.
    ///
    /// # Errors
    /// Also if there are fewer bands than that.
    pub fn mfcc(&self, signal: &Tensor, count: usize) -> Result<Tensor> {
        let decibels = self.decibels(signal, Some(USUAL_RANGE_DECIBELS))?;
        let bands = decibels.shape()[decibels.shape().len() - 2];
        if count > bands {
            let reason = format!("{bands} bands cannot give {count} coefficients");
            return Err(Error::invalid("mfcc", reason));
        }
        dct(&decibels, DctType::Two, -2, Norm::Ortho)?.slice(-2, ..count, 1)?.contiguous()
    }
}

/// Converts powers of shape `[…, bands, frames]` to decibels, in place.
fn in_decibels(values: Tensor, range: Option<f64>) -> Result<Tensor> {
    values.maximum_into(MIN_POWER, &values)?;
    values.log_into(&values)?;
    values.mul_into(10.0 / LN_10, &values)?;
    if let Some(range) = range.filter(|range| range.is_finite() && !values.layout().is_empty()) {
        let floor = values.max(Axes::from([-2, -1]).keep_dims())?.sub(range)?;
        values.maximum_into(&floor, &values)?;
    }
    Ok(values)
}

/// The input of OpenAI's Whisper models, from `[…, samples]` at 16 kHz to `[…, windows, bands, 3000]`.
///
/// The models take 30 seconds at a time. So the sound is cut into windows of that length, and the
/// last is filled with silence. `bands` is 128 for `large-v3` and models derived from it, and 80
/// for the others.
///
/// # Errors
/// If the signal is not real or has no axes, there are no bands, or memory runs out.
pub fn whisper_features(signal: &Tensor, bands: usize) -> Result<Tensor> {
    const FRAMES: usize = 3000;
    const HOP: usize = 160;
    const LENGTH: usize = 400;
    let Some((&samples, batch)) = signal.shape().split_last() else {
        return Err(Error::invalid("whisper_features", "the signal must have an axis of samples"));
    };
    super::expect_real("whisper_features", signal)?;
    let precision = precision_of("whisper_features", signal.dtype())?;
    let windows = samples.div_ceil(FRAMES * HOP).max(1);
    let padded = signal.pad(&[[0, windows * FRAMES * HOP - samples]], Padding::constant(0))?;

    let stft = Stft::new(LENGTH).hop(HOP).window(&hann_window(LENGTH, precision, signal.queue())?);
    let filters = MelFilters::new(bands, 16_000.0).scale(MelScale::Slaney).unit_area(true);
    let power = MelSpectrogram::new(stft, filters)
        .power(&padded.reshape(&[batch, &[windows, FRAMES * HOP]].concat())?)?;
    // The frame that is centred on the window's end is left out.
    let values =
        in_decibels(power.slice(-1, ..FRAMES, 1)?, Some(USUAL_RANGE_DECIBELS))?.add(40.0)?;
    values.mul_into(1.0 / 40.0, &values)?;
    values.contiguous()
}
