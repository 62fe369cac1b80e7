//! Operations on one to three spatial axes, with the arguments of `torch.nn.functional`.

pub(crate) mod convolution;
pub(crate) mod pooling;
pub(crate) mod resampling;

use core_tensor::{Result, Tensor as Core};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{GivenTensor, Integers};
use crate::operations::{Object, Out, produce};

/// One size for all the spatial axes, or a size for each.
type Sizes = Integers<usize>;

/// Runs an operation's allocating form, or its `_into` form if there is an `out`, on `x` with a
/// batch axis. As in PyTorch, `x` may lack that axis, and then the result does too.
fn on_batch<'py>(
    (name, axes): (&str, usize),
    x: &GivenTensor<'py>,
    out: Out<'py>,
    new: impl FnOnce(&Core) -> Result<Core> + Send,
    into: impl FnOnce(&Core, &Core) -> Result<()> + Send,
) -> PyResult<Object<'py>> {
    let (py, x, shape) = (x.object.py(), &**x, x.shape());
    let is_batch = shape.len() == axes + 2;
    if !is_batch && shape.len() != axes + 1 {
        let (rank, least) = (axes + 2, axes + 1);
        return Err(PyValueError::new_err(format!(
            "{name}: expected rank {rank}, or {least} without a batch, got shape {shape:?}"
        )));
    }
    let batch = |tensor: &Core| if is_batch { Ok(tensor.clone()) } else { tensor.unsqueeze(0) };
    produce(py, out.as_ref(), |out| match out {
        None if is_batch => new(x).map(Some),
        None => new(&batch(x)?)?.squeeze(0).map(Some),
        Some(out) => into(&batch(x)?, &batch(out)?).map(|()| None),
    })
}
