//! Fourier transforms. `fft.py` gives them NumPy's signatures.

use core_fft::{Callback, Error, Execution, Norm, Transform};
use core_tensor::Tensor as Core;
use core_tensor::internal::overlap;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Count, GivenDType, GivenTensor, choose};
use crate::calls::without_gil;
use crate::device::GivenDevice;
use crate::operations::{Object, either_form, produce};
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

pub(crate) fn norm_named(name: Option<&str>) -> PyResult<Norm> {
    choose("norm", name.unwrap_or("backward"), &NORMS)
}

fn build_transform(
    kind: &str,
    axes: &[isize],
    lengths: Option<Vec<Count>>,
    norm: Option<&str>,
) -> PyResult<Transform> {
    let mut transform = choose("kind", kind, &KINDS)?(axes);
    if let Some(lengths) = lengths {
        transform = transform.lengths(&Vec::from_iter(lengths.iter().map(|length| length.0)));
    }
    Ok(transform.norm(norm_named(norm)?))
}

/// An instance of `Callback` in `_plans.py`.
#[derive(FromPyObject)]
pub(crate) struct GivenCallback<'py> {
    name: String,
    tensor: Option<Bound<'py, Tensor>>,
    number: f64,
}

impl GivenCallback<'_> {
    fn data(&self) -> Option<Core> {
        self.tensor.as_ref().map(|tensor| tensor.get().0.clone())
    }

    pub(crate) fn step(&self) -> PyResult<Callback> {
        Ok(match (self.name.as_str(), self.data()) {
            ("window", Some(_)) => Callback::window(self.number as isize),
            ("multiply", Some(data)) => Callback::multiply(data.dtype()),
            ("multiply_conjugate", Some(data)) => Callback::multiply_conjugate(data.dtype()),
            ("scale", None) => Callback::scale(self.number),
            ("conjugate", None) => Callback::conjugate(),
            ("real_part", None) => Callback::real_part(),
            ("magnitude", None) => Callback::magnitude(),
            ("power", None) => Callback::power(),
            ("log_power", None) => Callback::log_power(self.number),
            _ => {
                return Err(PyValueError::new_err("make a Callback with one of its class methods"));
            }
        })
    }
}

/// A transform that `fft.plan` has prepared. Any number of threads can call it at once.
#[pyclass(frozen, module = "framestride.fft")]
pub(crate) struct Plan {
    transform: Transform,
    /// The plan for an input and an output that do not overlap, and are as `operands` describes.
    prepared: core_fft::Plan,
    /// The dtype and the contiguous layout of the input, and of the output.
    operands: [(core_tensor::DType, core_tensor::Layout); 2],
    /// The tensors of the load callbacks, and of the store callbacks.
    data: [Vec<Core>; 2],
}

/// Calls `run` with an execution that has the callbacks' tensors.
fn with_execution<T>(data: &[Vec<Core>; 2], run: impl FnOnce(&Execution<'_>) -> T) -> T {
    let (loads, stores) = (Vec::from_iter(&data[0]), Vec::from_iter(&data[1]));
    run(&Execution::new().load_data(&loads).store_data(&stores))
}

impl Plan {
    fn run(&self, x: &Core, out: Option<&Core>) -> core_fft::Result<Option<Core>> {
        let ([(dtype, layout), (result_dtype, result)], device) =
            (&self.operands, self.prepared.device());
        if (x.dtype(), x.shape(), x.device()) != (*dtype, layout.shape(), device) {
            let reason = format!(
                "the plan is for {} of {:?} on {device}, and the input is {} of {:?} on {}",
                dtype.python_name(),
                layout.shape(),
                x.dtype().python_name(),
                x.shape(),
                x.device()
            );
            return Err(Error::invalid("plan", reason));
        }
        let new = out
            .is_none()
            .then(|| Core::empty(result.shape(), *result_dtype, x.queue()))
            .transpose()?;
        let out = out.or(new.as_ref()).expect("one of them is there");
        let is_as_planned = x.strides() == layout.strides()
            && (out.dtype(), out.shape(), out.strides())
                == (*result_dtype, result.shape(), result.strides())
            && !overlap(x, out)?;
        with_execution(&self.data, |execution| match is_as_planned {
            true => self.prepared.execute_with(x, out, execution),
            false => self.transform.apply_into_with(x, out, execution),
        })?;
        Ok(new)
    }
}

#[pymethods]
impl Plan {
    #[new]
    #[pyo3(signature = (
        kind, example, axes, lengths, norm, load: "Sequence[Callback]", store: "Sequence[Callback]",
    ))]
    fn new(
        kind: &str,
        example: GivenTensor<'_>,
        axes: Vec<isize>,
        lengths: Option<Vec<Count>>,
        norm: Option<&str>,
        load: Vec<GivenCallback<'_>>,
        store: Vec<GivenCallback<'_>>,
    ) -> PyResult<Self> {
        let mut transform = build_transform(kind, &axes, lengths, norm)?;
        for callback in &load {
            transform = transform.load(callback.step()?);
        }
        for callback in &store {
            transform = transform.store(callback.step()?);
        }
        let data = [load, store]
            .map(|callbacks| callbacks.iter().filter_map(GivenCallback::data).collect());
        let input = &*example;
        without_gil(example.object.py(), || {
            // One run gives the result's shape, and checks the callbacks' tensors.
            let output = with_execution(&data, |execution| transform.apply_with(input, execution))?;
            let operands = [input, &output].map(|tensor| (tensor.dtype(), tensor.layout().clone()));
            core_fft::Result::<_>::Ok(Self {
                prepared: transform.plan(input, &output)?,
                transform,
                operands,
                data,
            })
        })
    }

    /// Transforms `x`, which may have any strides. `out` may be `x` itself.
    #[pyo3(signature = (x, /, *, out = None) -> "Tensor")]
    fn __call__<'py>(
        &self,
        x: GivenTensor<'py>,
        out: Option<GivenTensor<'py>>,
    ) -> PyResult<Object<'py>> {
        let input = &*x;
        produce(x.object.py(), out.as_ref(), |out| self.run(input, out))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.prepared)
    }
}

#[pyfunction]
#[pyo3(signature = (kind, x, axes, lengths, norm, out) -> "Tensor")]
pub(crate) fn transform<'py>(
    kind: &str,
    x: GivenTensor<'py>,
    axes: Vec<isize>,
    lengths: Option<Vec<Count>>,
    norm: Option<&str>,
    out: Option<GivenTensor<'py>>,
) -> PyResult<Object<'py>> {
    let transform = &build_transform(kind, &axes, lengths, norm)?;
    let (py, x) = (x.object.py(), &*x);
    either_form!(py, out, Transform::apply, Transform::apply_into, transform, x)
}

#[pyfunction]
pub(crate) fn shift(x: GivenTensor<'_>, axes: Vec<isize>, is_inverse: bool) -> PyResult<Tensor> {
    let (shift, input) = (if is_inverse { core_fft::ifftshift } else { core_fft::fftshift }, &*x);
    without_gil(x.object.py(), || shift(input, &axes)).map(Tensor)
}

#[pyfunction]
pub(crate) fn frequencies(
    py: Python<'_>,
    length: Count,
    spacing: f64,
    is_real: bool,
    dtype: GivenDType,
    device: GivenDevice,
) -> PyResult<Tensor> {
    let table = if is_real { core_fft::rfftfreq } else { core_fft::fftfreq };
    without_gil(py, || table(length.0, spacing, dtype.0, &device.0)).map(Tensor)
}

/// The smallest length of at least `target` with no prime factor above 7. Such lengths are fastest.
#[pyfunction]
pub(crate) fn next_fast_len(py: Python<'_>, target: Count) -> PyResult<usize> {
    without_gil(py, || core_fft::Result::<_>::Ok(core_fft::next_fast_len(target.0)))
}
