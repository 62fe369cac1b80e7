//! Triangular filters that are evenly spaced on the mel scale.

use super::real_table;
use crate::problem::precision_of;
use crate::{DType, Error, Queue, Result, Tensor};

/// Slaney's scale is linear up to this frequency, where it is 15 mels.
const KNEE_HERTZ: f64 = 1000.0;
const KNEE_MELS: f64 = 15.0;
/// Above the knee, 27 mels multiply the frequency by 6.4.
const STEP: (f64, f64) = (27.0, 6.4);

/// A formula that converts hertz to mels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MelScale {
    /// `2595 log10(1 + f / 700)`, the default of torchaudio.
    #[default]
    Htk,
    /// Linear below 1 kHz and logarithmic above, as in librosa and Whisper.
    Slaney,
}

impl MelScale {
    fn mels(self, hertz: f64) -> f64 {
        match self {
            Self::Htk => 2595.0 * (1.0 + hertz / 700.0).log10(),
            Self::Slaney if hertz < KNEE_HERTZ => KNEE_MELS * hertz / KNEE_HERTZ,
            Self::Slaney => KNEE_MELS + STEP.0 * (hertz / KNEE_HERTZ).log(STEP.1),
        }
    }

    fn hertz(self, mels: f64) -> f64 {
        match self {
            Self::Htk => 700.0 * (10_f64.powf(mels / 2595.0) - 1.0),
            Self::Slaney if mels < KNEE_MELS => KNEE_HERTZ * mels / KNEE_MELS,
            Self::Slaney => KNEE_HERTZ * STEP.1.powf((mels - KNEE_MELS) / STEP.0),
        }
    }
}

/// A bank of mel filters. Each rises from the centre of the one below to its own, and falls to the next.
///
/// ```
/// use core_fft::{DType, MelFilters, MelScale, Queue};
///
/// let filters = MelFilters::new(80, 16_000.0).scale(MelScale::Slaney).unit_area(true);
/// assert_eq!(filters.weights(400, DType::F32, &Queue::cpu())?.shape(), [80, 201]);
/// # Ok::<(), core_fft::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct MelFilters {
    bands: usize,
    sample_rate: f64,
    range: [f64; 2],
    scale: MelScale,
    has_unit_area: bool,
}

impl MelFilters {
    /// This many filters with peaks of 1, on HTK's scale, from 0 Hz to half the sample rate.
    pub fn new(bands: usize, sample_rate: f64) -> Self {
        let range = [0.0, sample_rate / 2.0];
        Self { bands, sample_rate, range, scale: MelScale::Htk, has_unit_area: false }
    }

    /// Sets where the first filter starts and the last ends, in hertz.
    pub fn range(self, lowest: f64, highest: f64) -> Self {
        Self { range: [lowest, highest], ..self }
    }

    /// Sets the scale on which they are evenly spaced.
    pub fn scale(self, scale: MelScale) -> Self {
        Self { scale, ..self }
    }

    /// Whether each filter has an area of 1 rather than a peak of 1, which is Slaney's normalisation.
    pub fn unit_area(self, has_unit_area: bool) -> Self {
        Self { has_unit_area, ..self }
    }

    /// The matrix of `[bands, length / 2 + 1]` for the spectra of frames of `length` samples.
    ///
    /// # Errors
    /// If there are no bands or samples, the range is empty or not from 0 up, `dtype` is not a float, or
    /// memory runs out.
    pub fn weights(&self, length: usize, dtype: DType, queue: &Queue) -> Result<Tensor> {
        let &Self { bands, sample_rate, range: [lowest, highest], scale, .. } = self;
        precision_of("mel_filters", dtype)?;
        let invalid = |reason| Err(Error::invalid("mel_filters", reason));
        if bands == 0 || length == 0 {
            return invalid(format!(
                "there are {bands} bands of {length} samples, and neither may be 0"
            ));
        } else if !(sample_rate > 0.0 && sample_rate.is_finite()) {
            return invalid(format!("the sample rate must be above 0, and is {sample_rate}"));
        } else if !(0.0 <= lowest && lowest < highest && highest.is_finite()) {
            return invalid(format!(
                "the range must rise from 0 Hz or more, and is {lowest} to {highest}"
            ));
        }
        let bins = length / 2 + 1;
        crate::problem::check_length("a table", bands.saturating_mul(bins))?;
        let [first, last] = self.range.map(|hertz| scale.mels(hertz));
        let corner = |number: usize| {
            scale.hertz(first + (last - first) * number as f64 / (bands + 1) as f64)
        };
        // The weights are computed in order, so each filter's corner frequencies are cached while
        // its row is filled.
        let corners = std::cell::Cell::new((usize::MAX, [0.0; 3]));
        let weight = |at: usize| {
            let (band, hertz) = (at / bins, (at % bins) as f64 * sample_rate / length as f64);
            if corners.get().0 != band {
                corners.set((band, [0, 1, 2].map(|next| corner(band + next))));
            }
            let [start, peak, end] = corners.get().1;
            let height = if self.has_unit_area { 2.0 / (end - start) } else { 1.0 };
            height
                * f64::min((hertz - start) / (peak - start), (end - hertz) / (end - peak)).max(0.0)
        };
        real_table(bands * bins, dtype, queue, weight)?.reshape(&[bands, bins])
    }
}
