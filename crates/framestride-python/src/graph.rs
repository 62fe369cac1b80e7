//! Recorded graphs. `_graph.py` has the class that users see.

use pyo3::prelude::*;

use crate::arguments::GivenTensor;
use crate::calls::without_gil;
use crate::shutdown::{self, Owned};
use crate::tensor::{Tensor, wrapped};

#[pyclass(module = "framestride._native")]
pub(crate) struct Recording(core_tensor::Graph);

#[pymethods]
impl Recording {
    /// Records `body`, which takes a list of tensors and returns a list of tensors.
    #[new]
    #[pyo3(signature = (body: "Callable[[list[Tensor]], list[Tensor]]", examples))]
    fn new(
        py: Python<'_>,
        body: Bound<'_, PyAny>,
        examples: Vec<GivenTensor<'_>>,
    ) -> PyResult<Self> {
        let (body, mut raised) = (Owned::new(body), None);
        let examples = Vec::from_iter(examples.iter().map(|example| &**example));
        let call = |py: Python<'_>, inputs| -> PyResult<_> {
            let outputs: Vec<Py<Tensor>> = shutdown::call(body.bind(py), (inputs,))?.extract()?;
            Ok(outputs.iter().map(|output| output.get().0.clone()).collect())
        };
        // Recording is per thread, and the body's operations run on this thread too.
        let graph = without_gil(py, || {
            core_tensor::Graph::record(&examples, |inputs| {
                Python::attach(|py| call(py, wrapped(inputs))).map_err(|exception| {
                    raised = Some(exception);
                    core_tensor::Error::invalid("record", "the function raised an exception")
                })
            })
        });
        raised.map_or(graph, Err).map(Self)
    }

    fn run(&mut self, py: Python<'_>, inputs: Vec<GivenTensor<'_>>) -> PyResult<()> {
        let inputs = Vec::from_iter(inputs.iter().map(|input| &**input));
        without_gil(py, || self.0.run(&inputs).map(drop))
    }

    fn inputs(&self) -> Vec<Tensor> {
        wrapped(self.0.inputs())
    }

    fn outputs(&self) -> Vec<Tensor> {
        wrapped(self.0.outputs())
    }

    fn command_count(&self) -> usize {
        self.0.command_count()
    }

    fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }
}
