//! Exported models. `_model.py` has the class that users see.

use std::path::PathBuf;

use core_tensor::{Result, Tensor as Core};
use model_pte::{Model, ValueInfo};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arguments::{GivenTensor, TensorOrNumber};
use crate::calls::without_gil;
use crate::device::GivenDevice;
use crate::errors::OrRaise;
use crate::promotion::check_storable;
use crate::tensor::{Tensor, wrapped};

#[pyclass(frozen, module = "framestride._native")]
pub(crate) struct LoadedModel(Model);

/// The shape and dtype of an input or an output, whether it is dynamic, and whether it is a number.
type Described = (Vec<usize>, &'static str, bool, bool);

fn describe(values: &[ValueInfo]) -> Vec<Described> {
    let fields = |value: &ValueInfo| {
        (value.shape().into(), value.dtype().python_name(), value.is_dynamic(), value.is_number())
    };
    values.iter().map(fields).collect()
}

impl LoadedModel {
    /// Runs `work` without the GIL, on the method's full name and its inputs. A number becomes a
    /// tensor of rank 0, in the dtype that the method declares.
    fn with_inputs<T: Send>(
        &self,
        py: Python<'_>,
        method: Option<&str>,
        given: &[TensorOrNumber<'_>],
        work: impl FnOnce(&str, &[Core]) -> Result<T> + Send,
    ) -> PyResult<T> {
        let method = self.0.info().method(method).or_raise()?;
        let as_tensor = |(at, input): (usize, &TensorOrNumber<'_>)| match *input {
            TensorOrNumber::Tensor(ref tensor) => Ok(Core::clone(tensor)),
            TensorOrNumber::Number(number) => {
                let dtype = method.inputs().get(at).map_or(number.dtype(), ValueInfo::dtype);
                check_storable(&format!("input {at}"), number.dtype(), dtype)?;
                without_gil(py, || Core::full(&[], number, dtype, self.0.queue()))
            }
        };
        let inputs = given.iter().enumerate().map(as_tensor).collect::<PyResult<Vec<_>>>()?;
        without_gil(py, || work(method.name(), &inputs))
    }
}

#[pymethods]
impl LoadedModel {
    #[staticmethod]
    fn load(
        py: Python<'_>,
        path: PathBuf,
        weights: Option<PathBuf>,
        device: GivenDevice,
    ) -> PyResult<Self> {
        without_gil(py, || match weights {
            None => Model::load(path, &device.0).map(Self),
            Some(weights) => Model::load_with_weights(path, weights, &device.0).map(Self),
        })
    }

    #[staticmethod]
    fn from_bytes(
        py: Python<'_>,
        program: &[u8],
        weights: Option<&[u8]>,
        device: GivenDevice,
    ) -> PyResult<Self> {
        without_gil(py, || Model::from_bytes(program.into(), weights.map(Into::into), &device.0))
            .map(Self)
    }

    /// The contents of the program's file, and of the weights' file.
    fn files<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyBytes>, Option<Bound<'py, PyBytes>>)> {
        let (program, weights) = self.0.to_bytes().or_raise()?;
        Ok((PyBytes::new(py, program), weights.map(|bytes| PyBytes::new(py, bytes))))
    }

    fn device(&self) -> String {
        self.0.queue().device().to_string()
    }

    /// The name, the inputs and the outputs of each method.
    fn methods(&self) -> Vec<(&str, Vec<Described>, Vec<Described>)> {
        (self.0.info().methods().iter())
            .map(|method| (method.name(), describe(method.inputs()), describe(method.outputs())))
            .collect()
    }

    /// The name of the method that a call runs if it names none.
    fn default_method(&self) -> PyResult<&str> {
        Ok(self.0.info().method(None).or_raise()?.name())
    }

    fn run(
        &self,
        py: Python<'_>,
        method: Option<&str>,
        inputs: Vec<TensorOrNumber<'_>>,
    ) -> PyResult<Vec<Tensor>> {
        let run = |method: &str, inputs: &[Core]| self.0.run_method(method, inputs);
        Ok(wrapped(&self.with_inputs(py, method, &inputs, run)?))
    }

    /// The name, the description and the seconds of each operation of one call.
    fn profile(
        &self,
        py: Python<'_>,
        method: Option<&str>,
        inputs: Vec<TensorOrNumber<'_>>,
    ) -> PyResult<Vec<(String, String, f64)>> {
        let profile = |method: &str, inputs: &[Core]| self.0.profile(Some(method), inputs);
        let timings = self.with_inputs(py, method, &inputs, profile)?;
        Ok(Vec::from_iter(timings.iter().map(|timing| {
            (timing.operation().into(), timing.description().into(), timing.time().as_secs_f64())
        })))
    }

    fn state(&self, py: Python<'_>) -> PyResult<Vec<Tensor>> {
        Ok(wrapped(&without_gil(py, || self.0.state())?))
    }

    fn set_state(&self, py: Python<'_>, state: Vec<GivenTensor<'_>>) -> PyResult<()> {
        let state = Vec::from_iter(state.iter().map(|tensor| &**tensor));
        without_gil(py, || self.0.set_state(&state))
    }

    fn reset_state(&self, py: Python<'_>) -> PyResult<()> {
        without_gil(py, || self.0.reset_state())
    }
}
