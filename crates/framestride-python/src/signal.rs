//! Signal processing that is built on FFTs. `signal.py` and `fft.py` have the public functions.

use core_fft::{
    ConvolutionMode, DctType, MelFilters, MelScale, MelSpectrogram, Norm, Result, Stft,
};
use core_tensor::Tensor as Core;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Count, GivenDType, GivenTensor, choose};
use crate::calls::without_gil;
use crate::device::GivenDevice;
use crate::fft::{GivenCallback, norm_named};
use crate::tensor::Tensor;

type Trigonometric = fn(&Core, DctType, isize, Norm) -> Result<Core>;

const TRIGONOMETRIC: [(&str, Trigonometric); 4] = [
    ("dct", core_fft::dct),
    ("idct", core_fft::idct),
    ("dst", core_fft::dst),
    ("idst", core_fft::idst),
];
const MODES: [(&str, ConvolutionMode); 3] = [
    ("full", ConvolutionMode::Full),
    ("same", ConvolutionMode::Same),
    ("valid", ConvolutionMode::Valid),
];

#[pyfunction]
pub(crate) fn trigonometric(
    kind: &str,
    x: GivenTensor<'_>,
    variant: i64,
    axis: isize,
    norm: Option<&str>,
) -> PyResult<Tensor> {
    let variant = match variant {
        2 => DctType::Two,
        3 => DctType::Three,
        _ => return Err(PyValueError::new_err(format!("type must be 2 or 3, not {variant}"))),
    };
    let (transform, norm, input) = (choose("kind", kind, &TRIGONOMETRIC)?, norm_named(norm)?, &*x);
    without_gil(x.object.py(), || transform(input, variant, axis, norm)).map(Tensor)
}

#[pyfunction]
pub(crate) fn convolve(
    a: GivenTensor<'_>,
    b: GivenTensor<'_>,
    axes: Vec<isize>,
    mode: &str,
    is_correlation: bool,
) -> PyResult<Tensor> {
    let combine = if is_correlation { core_fft::correlate } else { core_fft::convolve };
    let (mode, first, second) = (choose("mode", mode, &MODES)?, &*a, &*b);
    without_gil(a.object.py(), || combine(first, second, &axes, mode)).map(Tensor)
}

#[pyfunction]
pub(crate) fn hann_window(
    py: Python<'_>,
    length: Count,
    dtype: GivenDType,
    device: GivenDevice,
) -> PyResult<Tensor> {
    without_gil(py, || core_fft::hann_window(length.0, dtype.0, &device.0)).map(Tensor)
}

/// The settings of a short-time Fourier transform.
#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Framing(Stft);

#[pymethods]
impl Framing {
    #[new]
    fn new(
        length: Count,
        hop: Count,
        window: &Tensor,
        is_centred: bool,
        is_normalised: bool,
    ) -> Self {
        let norm = if is_normalised { Norm::Ortho } else { Norm::Backward };
        Self(Stft::new(length.0).hop(hop.0).window(&window.0).centred(is_centred).norm(norm))
    }

    #[pyo3(signature = (x, store: "Sequence[Callback]"))]
    fn forward(&self, x: GivenTensor<'_>, store: Vec<GivenCallback<'_>>) -> PyResult<Tensor> {
        let (mut stft, signal) = (self.0.clone(), &*x);
        for callback in &store {
            stft = stft.store(callback.step()?);
        }
        without_gil(x.object.py(), || stft.forward(signal)).map(Tensor)
    }

    fn inverse(&self, x: GivenTensor<'_>, samples: Option<Count>) -> PyResult<Tensor> {
        let (spectra, samples) = (&*x, samples.map(|count| count.0));
        without_gil(x.object.py(), || self.0.inverse(spectra, samples)).map(Tensor)
    }
}

/// A bank of mel filters.
#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct Mel(MelFilters);

impl Mel {
    fn compute(
        &self,
        framing: &Framing,
        x: &GivenTensor<'_>,
        feature: impl FnOnce(MelSpectrogram, &Core) -> Result<Core> + Send,
    ) -> PyResult<Tensor> {
        let (mel, signal) = (MelSpectrogram::new(framing.0.clone(), self.0), &**x);
        without_gil(x.object.py(), || feature(mel, signal)).map(Tensor)
    }
}

#[pymethods]
impl Mel {
    #[new]
    fn new(
        bands: Count,
        sample_rate: f64,
        lowest: f64,
        highest: f64,
        scale: &str,
        norm: Option<&str>,
    ) -> PyResult<Self> {
        let scale =
            choose("mel_scale", scale, &[("htk", MelScale::Htk), ("slaney", MelScale::Slaney)])?;
        let has_unit_area =
            norm.map_or(Ok(false), |norm| choose("norm", norm, &[("slaney", true)]))?;
        let filters = MelFilters::new(bands.0, sample_rate).range(lowest, highest);
        Ok(Self(filters.scale(scale).unit_area(has_unit_area)))
    }

    fn weights(
        &self,
        py: Python<'_>,
        length: Count,
        dtype: GivenDType,
        device: GivenDevice,
    ) -> PyResult<Tensor> {
        without_gil(py, || self.0.weights(length.0, dtype.0, &device.0)).map(Tensor)
    }

    fn power(&self, framing: &Framing, x: GivenTensor<'_>) -> PyResult<Tensor> {
        self.compute(framing, &x, |mel, signal| mel.power(signal))
    }

    fn decibels(
        &self,
        framing: &Framing,
        x: GivenTensor<'_>,
        range: Option<f64>,
    ) -> PyResult<Tensor> {
        self.compute(framing, &x, |mel, signal| mel.decibels(signal, range))
    }

    fn mfcc(&self, framing: &Framing, x: GivenTensor<'_>, count: Count) -> PyResult<Tensor> {
        self.compute(framing, &x, |mel, signal| mel.mfcc(signal, count.0))
    }
}

#[pyfunction]
pub(crate) fn whisper_features(x: GivenTensor<'_>, bands: Count) -> PyResult<Tensor> {
    let signal = &*x;
    without_gil(x.object.py(), || core_fft::whisper_features(signal, bands.0)).map(Tensor)
}
