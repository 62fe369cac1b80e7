//! Transforms. `fft.py` gives them NumPy's signatures.

use core_fft::{Norm, Transform};
use pyo3::prelude::*;

use crate::arguments::{Count, GivenDType, GivenTensor, choose};
use crate::calls::released;
use crate::device::GivenDevice;
use crate::operations::{Object, either_form};
use crate::tensor::Tensor;

type Constructor = fn(&[isize]) -> Transform;

const KINDS: [(&str, Constructor); 6] = [
    ("fft", Transform::fft),
    ("ifft", Transform::ifft),
    ("rfft", Transform::rfft),
    ("irfft", Transform::irfft),
    ("hfft", Transform::hfft),
    ("ihfft", Transform::ihfft),
];
const NORMS: [(&str, Norm); 3] =
    [("backward", Norm::Backward), ("ortho", Norm::Ortho), ("forward", Norm::Forward)];

#[pyfunction]
fn transform<'py>(
    kind: &str,
    x: GivenTensor<'py>,
    axes: Vec<isize>,
    lengths: Option<Vec<Count>>,
    norm: Option<&str>,
    out: Option<GivenTensor<'py>>,
) -> PyResult<Object<'py>> {
    let mut transform = choose("kind", kind, &KINDS)?(&axes);
    if let Some(lengths) = lengths {
        transform = transform.lengths(&Vec::from_iter(lengths.iter().map(|length| length.0)));
    }
    let transform = &transform.norm(choose("norm", norm.unwrap_or("backward"), &NORMS)?);
    let (py, x) = (x.object.py(), &*x);
    either_form!(py, out, Transform::apply, Transform::apply_into, transform, x)
}

#[pyfunction]
fn shift(x: GivenTensor<'_>, axes: Vec<isize>, is_inverse: bool) -> PyResult<Tensor> {
    let (shift, input) = (if is_inverse { core_fft::ifftshift } else { core_fft::fftshift }, &*x);
    released(x.object.py(), || shift(input, &axes)).map(Tensor)
}

#[pyfunction]
fn frequencies(
    py: Python<'_>,
    length: Count,
    spacing: f64,
    is_real: bool,
    dtype: GivenDType,
    device: GivenDevice,
) -> PyResult<Tensor> {
    let table = if is_real { core_fft::rfftfreq } else { core_fft::fftfreq };
    released(py, || table(length.0, spacing, dtype.0, &device.0)).map(Tensor)
}

/// The least length from `target` on whose prime factors are at most 7. Those are the fastest.
#[pyfunction]
fn next_fast_len(py: Python<'_>, target: Count) -> PyResult<usize> {
    released(py, || core_fft::Result::<_>::Ok(core_fft::next_fast_len(target.0)))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::add_functions!(module, transform, shift, frequencies, next_fast_len)
}
